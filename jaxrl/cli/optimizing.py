"""`jaxrl sweep --sampler optuna`: the arguments of a sweep as those of `jaxrl.optimize`."""

from typing import Any

import jaxrl
from jaxrl.core.errors import InputError
from jaxrl.core.settings import require
from jaxrl.engine.plan import ENV_PREFIX
from jaxrl.results.timing import Timing
from jaxrl.search.space import Choice, as_distributions
from jaxrl.storage.folder import Folder


def drawn_instead(arguments: dict[str, Any]) -> dict[str, Any]:
    """For a dry run: a sweep that draws as many configurations from the same space."""
    rest = {name: value for name, value in arguments.items() if name not in ("sampler", "batch")}
    return rest | {"space": _space(arguments)}


def optimize(arguments: dict[str, Any], by: str, out: Any, command: str) -> "jaxrl.Result":
    """Search, and return the one sweep that holds every trial."""
    require(out is not None, "A search with Optuna gathers its trials in a folder, so --no-save cannot be given.")
    space, physics = _space(arguments), {}
    for name, values in list(space.items()):
        if name.startswith(ENV_PREFIX) and isinstance(values, Choice) and len(values.values) == 1:
            (physics[name.removeprefix(ENV_PREFIX)],) = values.values
            del space[name]
    envs = {name: jaxrl.make(env, **physics) if physics else env for name, env in arguments["env"].items()}
    rest = {name: value for name, value in arguments.items() if name not in ("sampler", "samples")}
    rest |= {"env": envs, "space": space, "trials": arguments["samples"]}
    is_saved = Folder(out).specification.exists()
    stored = jaxrl.load(out).ledger.records if is_saved else []
    try:
        jaxrl.optimize(**rest, by=by, out=out, command=command)
    except ModuleNotFoundError as error:
        raise InputError(f"Cannot search: {error}") from None
    result = jaxrl.load(out, like=[arguments["agent"], envs])
    paths = {record.path for record in stored}
    reused = sum(int(is_last.sum()) for record, is_last in result.ledger.furthest() if record.path in paths)
    result.timing = Timing(trained_runs=len(result.plan.seed) - reused, reused_runs=reused)
    return result


def _space(arguments: dict[str, Any]) -> dict[str, Any]:
    require("samples" in arguments, "Say how many trials Optuna gets, with samples.")
    require(isinstance(arguments["space"], dict), "Optuna chooses the configurations, so they cannot be listed.")
    return as_distributions(arguments["space"])
