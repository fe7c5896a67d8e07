"""`train`, `sweep` and `dry_run`."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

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


def train(agent: Agents, env: Envs, **arguments: Any) -> Result:
    """Train one configuration over some seeds. The arguments are those of `sweep`."""
    return sweep(agent, env, None, **arguments)


def sweep(
    agent: Agents,
    env: Envs,
    space: SearchSpace = None,
    *,
    out: Out = None,
    progress: bool = True,
    callback: Callable[[pd.DataFrame], None] | None = None,
    save_seconds: float = SAVE_SECONDS,
    **arguments: Any,
) -> Result:
    """Train every configuration in `space` with every seed, on all the cores, devices and hosts there are.

    Args:
        agent: An agent, used as given, or a name, which takes the preset for the environment. A list, or a
            dictionary by name, compares several.
        env: An environment, its name or a map file; or several of those.
        space: Values for any agent setting or `env.` setting: lists are crossed, and distributions are drawn
            `samples` times. Or a list of configurations.
        out: A folder to save in. The same call resumes it, and more seeds or values extend it.
        progress: Whether to show a progress bar on a terminal or in a notebook.
        callback: Called between chunks of training with the new rows of `result.curves`.
        save_seconds: The time between saves to `out`.
        steps: Transitions for each run; a preset's budget if left out.
        seeds: A count, for seeds from 0, or a list.
        samples: Draws from the distributions in `space`, by `sampler` ("sobol" or "random") from `search_seed`.
        strategy: "halving", "population", or a `Halving` or `Population` with its settings.
        init: A state to start every run from, such as `result.state(0)`.
        log_points, eval_episodes, eval_max_steps, evaluations, keep, tile_width, spread_envs: See `Options`.
    """
    is_time = isinstance(save_seconds, int | float) and save_seconds > 0
    require(is_time, f"save_seconds must be above 0, not {save_seconds!r}.")
    require(callback is None or callable(callback), f"callback must be a function of new rows, not {callback!r}.")
    request = Request(agent, env, space, **arguments)
    return request.execute(out, show_progress=progress, callback=callback, save_seconds=save_seconds)


def dry_run(agent: Agents, env: Envs, space: SearchSpace = None, *, out: Out = None, **arguments: Any) -> Estimate:
    """Check a sweep and say what it would take, without compiling or writing anything."""
    request = Request(agent, env, space, **arguments)
    return execution.estimate(request.plan, request.init, has_folder=out is not None)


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
        command: str | None = None,
        **options: Any,
    ) -> None:
        if stray := options.keys() - Options.fields.keys():
            name = min(stray)
            is_setting = any(hasattr(base.agent, name) for base in requests.read_bases(agent, env, steps or 1))
            require(not is_setting, f"{name} is a setting of the agent; give it to the agent, or in sweep's space.")
            known = inspect.signature(sweep).parameters | inspect.signature(Request).parameters
            raise unknown("argument", name, [*Options.fields, *sorted(known.keys() - {"arguments", "options"})])
        if not isinstance(strategy, Strategy | None):
            if not isinstance(strategy, str) or strategy not in STRATEGIES:
                raise unknown("strategy", strategy, STRATEGIES)
            strategy = STRATEGIES[strategy]()
        bases, seed_list = requests.read_bases(agent, env, steps), requests.read_seeds(seeds)
        listed = expand(space, samples, sampler, search_seed, copies=len(bases) * len(seed_list))
        configurations = requests.configure(bases, listed)
        self.init = requests.read_init(bases[0].agent, init)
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
        return execution.execute(self.plan, None if out is None else Folder(out), init=self.init, **options)
