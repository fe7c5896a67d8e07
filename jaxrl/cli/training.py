"""`jaxrl train`, `sweep` and `confirm`."""

import contextlib
import hashlib
import inspect
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import jaxrl
from jaxrl.cli import parsing, printing, runtime
from jaxrl.cli.parsing import Json, Like
from jaxrl.core.errors import InputError
from jaxrl.core.text import parse_value

STRATEGY_PREFIX = "strategy."
NUMBERS = (
    *("steps", "samples", "search_seed", "log_points", "eval_episodes", "eval_max_steps", "evaluations", "keep"),
    *("tile_width", "save_seconds", "batch"),
)
By = Annotated[
    str | None, Option(metavar="MEASURE", help="What to rank by: score, auc, greedy_score or sampled_score.")
]
Out = Annotated[str | None, Option(metavar="DIR", help="Folder to save in and resume from; one under runs/ if unset.")]
Retrain = Annotated[str | None, Option(metavar="NAME,NAME", help="Agents or environments to train again, if edited.")]


def _number(text: str) -> Any:
    return Option(metavar="N", help=text)


def sweep(
    context: typer.Context,
    agent: Annotated[str, Argument(help="Names such as ppo,dqn; your own file.py:Class; or an experiment file.")],
    env: Annotated[str | None, Argument(help="Names such as CartPole-v1; a map file; or file.py:Class.")] = None,
    settings: Annotated[
        list[str] | None, Argument(help="Such as gamma=0.9,0.99 env.length=1 'learning_rate=log_uniform(1e-4,1e-2)'.")
    ] = None,
    steps: Annotated[str | None, _number("Transitions for each run; the preset's budget if unset.")] = None,
    seeds: Annotated[str | None, _number("A count (1 if unset), a list such as 3,5, or a stretch: 100-115.")] = None,
    out: Out = None,
    save: Annotated[bool, Option(help="Whether to save at all.")] = True,
    retrain: Retrain = None,
    samples: Annotated[str | None, _number("Draws from the distributions among the settings.")] = None,
    sampler: Annotated[str | None, Option(metavar="sobol|random|optuna", help="How they are drawn.")] = None,
    batch: Annotated[str | None, _number("With optuna: the trials that are trained together.")] = None,
    search_seed: Annotated[str | None, _number("Seed of those draws.")] = None,
    strategy: Annotated[
        str | None, Option(metavar="halving|population", help="Its settings are given as in strategy.rungs=4.")
    ] = None,
    init: Annotated[str | None, Option(metavar="DIR", help="Start from the best run of a saved sweep.")] = None,
    by: By = None,
    exact: Annotated[bool, Option("--exact", help="Show the exact gap to the optimum, in a finite world.")] = False,
    evaluations: Annotated[str | None, _number("Greedy evaluations during training.")] = None,
    eval_episodes: Annotated[str | None, _number("Greedy episodes behind each score.")] = None,
    eval_max_steps: Annotated[str | None, _number("Where a scoring episode with no time limit is cut.")] = None,
    log_points: Annotated[str | None, _number("Points on each run's curves.")] = None,
    keep: Annotated[str | None, _number("Keep only the policies of this many leading configurations.")] = None,
    save_seconds: Annotated[str | None, _number("Time between saves.")] = None,
    tile_width: Annotated[str | None, _number("Runs vmapped together.")] = None,
    spread_envs: Annotated[bool, Option("--spread-envs", help="Share each run's envs among the devices.")] = False,
    distributed: Annotated[bool, Option("--distributed", help="Join the hosts of a cluster such as SLURM.")] = False,
    coordinator: Annotated[str | None, Option(metavar="HOST:PORT", help="Or join them at this address,")] = None,
    processes: Annotated[int | None, _number("with this many processes in all,")] = None,
    process_id: Annotated[int | None, _number("as this one of them, from 0.")] = None,
    like: Like = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print runs, compiles, memory and steps.")] = False,
    as_json: Json = False,
) -> None:
    """Train every combination of the settings, and rank them. The same command resumes."""
    runtime.keep_compiled_programs()
    is_first = runtime.join_hosts(distributed, coordinator, processes, process_id)
    from jaxrl.cli import optimizing
    from jaxrl.sweeps.edits import folder_for_this_code
    from jaxrl.sweeps.requests import read_bases

    typed = {name: parse_value(text) for name in NUMBERS if (text := context.params[name]) is not None}
    typed |= {name: text for name in ("out", "sampler", "strategy", "init", "by") if (text := context.params[name])}
    typed |= {"seeds": parsing.seeds(seeds)} if seeds is not None else {}
    typed |= {"retrain": parsing.names(retrain)} if retrain is not None else {}
    typed |= {"spread_envs": True} if spread_envs else {}
    arguments = _arguments(agent, env, settings or [], typed, like or [], is_single=context.info_name == "train")

    by, out = _measure(arguments.pop("by", None)), arguments.pop("out", None)
    if "out" in typed and not save:
        raise InputError("Give --out or --no-save, not both.")
    exact, save = arguments.pop("exact", False) or exact, (arguments.pop("save", True) or "out" in typed) and save
    if not (is_optuna := arguments.get("sampler") == "optuna") and "batch" in arguments:
        raise InputError("batch needs --sampler optuna.")
    if exact:
        _require_finite(arguments["env"])
    if "init" in arguments:
        arguments["init"] = jaxrl.load(arguments["init"], parsing.own_objects(like)).state()
    if save and not out:
        first = _default_folder(arguments | ({"by": by} if is_optuna else {}))
        asked = arguments["agent"], arguments["env"]
        out = str(folder_for_this_code(first, asked, read_bases(*asked, arguments.get("steps"))))
    out = str(out) if save else None
    if dry_run:
        arguments.pop("save_seconds", None)
        estimate = jaxrl.dry_run(**optimizing.drawn_instead(arguments) if is_optuna else arguments, out=out)
        printing.print_json(**estimate._asdict()) if as_json else print(estimate)
        return
    command = shlex.join(["jaxrl", *context.obj])
    with _exiting_on_interrupt():
        if is_optuna:
            result = optimizing.optimize(arguments, by, out, command)
        else:
            arguments["command"] = command
            result = jaxrl.sweep(**arguments, out=out)
    if is_first:
        _show(result, by, as_json, exact)


def train(**arguments: Any) -> None:
    """Train one configuration over some seeds. The same command resumes."""
    sweep(**arguments)


train.__signature__ = inspect.signature(sweep)  # type: ignore[attr-defined]
train.__annotations__ = sweep.__annotations__


def confirm(
    folder: Annotated[Path, Argument(help="A saved sweep.")],
    seeds: Annotated[int, _number("Unused seeds to train each leader on.")] = 16,
    top: Annotated[int, _number("Leaders of each task.")] = 3,
    by: By = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Where to save; beside the sweep if unset.")] = None,
    retrain: Retrain = None,
    like: Like = None,
    as_json: Json = False,
) -> None:
    """Retrain a sweep's leaders on unused seeds, for scores without the winner's luck."""
    runtime.keep_compiled_programs()
    from jaxrl.sweeps.edits import folder_for_this_code

    by, own = _measure(by), parsing.own_objects(like)
    searched = jaxrl.load(folder, own)
    place = out or folder_for_this_code(Path(f"{folder.resolve()}-confirmed"), own)
    with _exiting_on_interrupt():
        result = jaxrl.confirm(
            searched, seeds, top=top, by=by, out=place, retrain=parsing.names(retrain) if retrain else None
        )
    _show(result, by, as_json)


def _arguments(
    agent: str, env: str | None, words: list[str], typed: dict[str, Any], like: list[str], is_single: bool
) -> dict[str, Any]:
    """The arguments of `jaxrl.sweep`. What was typed overrides an experiment file."""
    from jaxrl.sweeps import experiment_file

    if agent.lower().endswith(".toml"):
        arguments, words = experiment_file.read_experiment(agent) | typed, [env, *words] if env else words
        for name in (*arguments["agent"], *arguments["env"]):
            if parsing.OWN_CODE.fullmatch(name) and name not in like:
                raise InputError(f"{agent} names code to run; if you trust it, add --like {name}.")
    elif env is None or ("=" in env and not Path(env).is_file()):
        raise InputError(f"Name an environment after {agent}; `jaxrl list` shows them.")
    else:
        envs = {name: name for name in parsing.names(env)}
        arguments = {"agent": parsing.names(agent), "env": envs, "space": {}} | typed
    arguments["agent"] = {name: parsing.resolve(name) for name in arguments["agent"]}
    arguments["env"] = {name: parsing.resolve(source) for name, source in arguments["env"].items()}

    for name in (word.partition("=")[0] for word in words):
        if name in ("steps", "seeds", "out"):
            raise InputError(f"{name} is an option, not a setting; write --{name}.")

    own = parsing.single_values(w.removeprefix(STRATEGY_PREFIX) for w in words if w.startswith(STRATEGY_PREFIX))
    if isinstance(chosen := arguments.get("strategy"), str):
        arguments["strategy"] = experiment_file.strategy(chosen, own)
    elif chosen is not None:
        arguments["strategy"] = chosen.replace(**own)
    elif own:
        raise InputError(f"{STRATEGY_PREFIX}{min(own)} needs --strategy.")

    words, space = [word for word in words if not word.startswith(STRATEGY_PREFIX)], arguments["space"]
    if isinstance(space, list):
        arguments["space"] = [one | parsing.single_values(words, ", beside listed configurations") for one in space]
    else:
        if is_single:
            parsing.single_values(words, "; write layers as 64x32, or try several values with `jaxrl sweep`")
        arguments["space"] = space | parsing.assignments(words)
    return arguments


def _measure(by: str | None) -> str:
    from jaxrl.results.ranking import MEASURES, require_measure

    measure = MEASURES[0] if by is None else by
    require_measure(measure)
    return measure


def _require_finite(envs: dict[str, Any]) -> None:
    from jaxrl.envs.wrappers.grid_views import GridView

    for name, env in envs.items():
        if not isinstance(world := jaxrl.make(env).for_scoring(), GridView) and not hasattr(world, "tables"):
            raise InputError(f"--exact needs a finite environment, and {name} is not one.")


def _default_folder(arguments: dict[str, Any]) -> Path:
    """A folder that the same command finds again, and that any other command or map does not."""
    from jaxrl.storage.descriptions import fingerprint

    agents, envs = arguments["agent"], {name: jaxrl.make(env) for name, env in arguments["env"].items()}
    # Agents go by their fingerprints, since the repr of a function in one holds an address that differs every time.
    apart = ("save_seconds", "retrain", "init", "env", "agent")
    deciding = {name: value for name, value in arguments.items() if name not in apart}
    parts = fingerprint([[*agents.items()], [*envs.items()], arguments.get("init")])
    identity = repr(sorted(deciding.items())), parts, list[str]()  # the names of saved folders depend on this form
    label = "-".join(Path(name.split(":")[-1]).stem for name in (*agents, *envs))
    return Path(
        "runs", re.sub(r"[^\w-]+", "_", label)[:60] + "-" + hashlib.sha256(repr(identity).encode()).hexdigest()[:6]
    )


@contextlib.contextmanager
def _exiting_on_interrupt() -> Iterator[None]:
    try:
        yield
    except jaxrl.Interrupted as stop:
        saved = f"Saved in {stop.result.folder}; the same command resumes" if stop.result.folder else "Nothing is saved"
        print(f"Stopped early. {saved}.", file=sys.stderr)
        raise typer.Exit(128 + stop.signal_number) from None


def _show(result: "jaxrl.Result", by: str, as_json: bool, exact: bool = False) -> None:
    printing.print_result(result, by, as_json, exact)
    if result.folder is not None and not as_json:
        print(f"Saved in {result.folder}")
