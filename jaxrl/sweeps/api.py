"""`train`, `sweep` and `dry_run`."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar, Unpack

import pandas as pd

from jaxrl.core.errors import unknown
from jaxrl.core.settings import require
from jaxrl.engine.plan import Options
from jaxrl.envs.registry import EnvLike
from jaxrl.search.space import SearchSpace, expand, spans, stated_spans
from jaxrl.storage.folder import Folder
from jaxrl.sweeps import execution, requests
from jaxrl.sweeps.cohorts import Estimate
from jaxrl.sweeps.halving import Halving
from jaxrl.sweeps.population import Population
from jaxrl.sweeps.requests import AgentLike
from jaxrl.sweeps.result import Result
from jaxrl.sweeps.strategy import Strategy

STRATEGIES: dict[str, type[Strategy]] = {"halving": Halving, "population": Population}
SAVE_SECONDS = 30.0

Agents = AgentLike | Sequence[AgentLike] | Mapping[str, AgentLike]
Envs = EnvLike | Sequence[EnvLike] | Mapping[str, EnvLike]
Out = str | os.PathLike[str] | None
Callback = Callable[[pd.DataFrame], None]
Retrain = str | Iterable[str] | bool | None
Function = TypeVar("Function", bound=Callable[..., Any])


class Arguments(TypedDict, total=False):
    """What `train`, `sweep` and `dry_run` all take. `sweep` explains them."""

    steps: float | None
    seeds: int | Iterable[int]
    samples: int | None
    sampler: Literal["sobol", "random"]
    search_seed: int
    strategy: Strategy | Literal["halving", "population"] | None
    init: Any
    retrain: Retrain
    log_points: int
    eval_episodes: int
    eval_max_steps: int
    evaluations: int
    keep: int | None
    tile_width: int | None
    spread_envs: bool


class Request:
    """The arguments that decide a sweep's results, as a plan."""

    def __init__(
        self,
        agent: Agents,
        env: Envs,
        space: SearchSpace,
        *,
        steps: float | None = None,
        seeds: int | Iterable[int] = 1,
        samples: int | None = None,
        sampler: str = "sobol",
        search_seed: int = 0,
        strategy: Strategy | str | None = None,
        init: Any = None,
        retrain: Retrain = None,
        command: str | None = None,
        **options: Any,
    ) -> None:
        if stray := options.keys() - Options.fields.keys():
            name = min(stray)
            is_setting = any(hasattr(base.agent, name) for base in requests.read_bases(agent, env, steps or 1))
            require(not is_setting, f"{name} is a setting of the agent; give it to the agent, or in sweep's space.")
            raise unknown("argument", name, inspect.signature(sweep).parameters)
        if not isinstance(strategy, Strategy | None):
            if not isinstance(strategy, str) or strategy not in STRATEGIES:
                raise unknown("strategy", strategy, STRATEGIES)
            strategy = STRATEGIES[strategy]()
        bases, seed_list = requests.read_bases(agent, env, steps), requests.read_seeds(seeds)
        listed = expand(space, samples, sampler, search_seed, copies=len(bases) * len(seed_list))
        configurations = requests.configure(bases, listed)
        self.init = requests.read_init(bases[0].agent, init)
        self.retrain = requests.read_retrain(retrain, bases)
        self.plan = requests.new_plan(
            bases,
            configurations,
            seed_list,
            Options(**options),
            strategy=strategy,
            spans=spans(space, (settings for _, settings in configurations)),
            drawn=list(stated_spans(space)),
            presets=sorted(requests.preset_names(agent)),
            has_preset_steps=steps is None,
            init_checksum=requests.state_checksum(self.init),
            command=command,
        )

    def execute(self, out: Out, **options: Any) -> Result:
        folder = None if out is None else Folder(out)
        return execution.execute(self.plan, folder, init=self.init, retrain=self.retrain, **options)


def _spelled_out(function: Function) -> Function:
    """Have `help` and a notebook's completion show each of `**arguments`, with its default."""
    defaults = {name: given.default for name, given in (inspect.signature(Request).parameters | Options.fields).items()}
    signature, kind = inspect.signature(function), inspect.Parameter.KEYWORD_ONLY
    own = [given for given in signature.parameters.values() if given.kind != given.VAR_KEYWORD]
    shared = [
        inspect.Parameter(name, kind, default=defaults[name], annotation=annotation)
        for name, annotation in Arguments.__annotations__.items()
    ]
    vars(function)["__signature__"] = signature.replace(parameters=sorted(shared + own, key=lambda one: one.kind))
    return function


@_spelled_out
def train(
    agent: Agents,
    env: Envs,
    *,
    out: Out = None,
    progress: bool = True,
    callback: Callback | None = None,
    save_seconds: float = SAVE_SECONDS,
    **arguments: Unpack[Arguments],
) -> Result:
    """Train one configuration over some seeds. The arguments are those of `sweep`."""
    return sweep(agent, env, out=out, progress=progress, callback=callback, save_seconds=save_seconds, **arguments)


@_spelled_out
def sweep(
    agent: Agents,
    env: Envs,
    space: SearchSpace = None,
    *,
    out: Out = None,
    progress: bool = True,
    callback: Callback | None = None,
    save_seconds: float = SAVE_SECONDS,
    **arguments: Unpack[Arguments],
) -> Result:
    """Train every configuration in `space` with every seed, on all the cores, devices and hosts there are.

    Args:
        agent: An agent, used as given, or a name, which takes the preset for the environment. A list, or a
            dictionary by name, compares several.
        env: An environment, its name or a map file; or several of those.
        space: Values for any agent setting or `env.` setting: lists are crossed, and distributions are drawn
            `samples` times. Or a list of configurations.
        steps: Transitions for each run; a preset's budget if left out.
        seeds: A count, for seeds from 0, or a list.
        samples: Draws from the distributions in `space`, by `sampler` ("sobol" or "random") from `search_seed`.
        strategy: "halving", "population", or a `Halving` or `Population` with its settings.
        init: A state to start every run from, such as `result.state(0)`.
        out: A folder to save in. The same call resumes it, and more seeds or values extend it.
        retrain: Names of agents or environments, or True for all. Where one has changed since its runs were saved in
            `out`, they are deleted and trained again. Without this, such a call is refused.
        save_seconds: The time between saves to `out`.
        log_points: Points on each run's curves.
        eval_episodes: Episodes behind each score, each cut at `eval_max_steps` if there is no time limit.
        evaluations: Evaluations during training, which become the curve `eval_return`.
        keep: Keep only the policies of this many leading configurations in each task.
        tile_width: Runs that are vmapped together; chosen for the machine if left out.
        spread_envs: Share each run's environments among the devices, instead of the runs.
        progress: Whether to show a progress bar on a terminal or in a notebook, and to say when runs are reused.
        callback: Called between chunks of training with the new rows of `result.curves`.
    """
    is_time = isinstance(save_seconds, int | float) and save_seconds > 0
    require(is_time, f"save_seconds must be above 0, not {save_seconds!r}.")
    require(callback is None or callable(callback), f"callback must be a function of new rows, not {callback!r}.")
    request = Request(agent, env, space, **arguments)
    require(out is not None or not request.retrain, "retrain has no effect without out, the folder of the old runs.")
    result = request.execute(out, show_progress=progress, callback=callback, save_seconds=save_seconds)
    if progress and result.timing.reused_runs and request.plan.command is None:  # a command prints its result
        print(*result.timing.notes(), file=sys.stderr)
    return result


@_spelled_out
def dry_run(
    agent: Agents, env: Envs, space: SearchSpace = None, *, out: Out = None, **arguments: Unpack[Arguments]
) -> Estimate:
    """Check a sweep and say what it would take, without compiling or writing anything."""
    request = Request(agent, env, space, **arguments)
    return execution.estimate(request.plan, request.init, has_folder=out is not None)
