"""A sweep's tables, rankings and policies: all of `jaxrl.Result` that draws nothing."""

import functools
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxrl.agents.base import Agent
from jaxrl.agents.policies import Policy
from jaxrl.core import keys
from jaxrl.core.compiling import jit
from jaxrl.core.errors import InputError, unknown, whole_number
from jaxrl.engine.plan import ENV_PREFIX, Plan
from jaxrl.envs.base import Env
from jaxrl.results import comparisons, ranking, tables
from jaxrl.results.ledger import Ledger
from jaxrl.results.timing import Timing
from jaxrl.storage.files import read_arrays
from jaxrl.storage.states import from_arrays

Where = Mapping[str, Any]


class BaseResult:
    """A sweep's runs, curves and policies. `where` arguments select by column, as in `{"env.length": 0.5}`."""

    def __init__(self, plan: Plan, ledger: Ledger, init: Any = None) -> None:
        self.plan, self.ledger, self._init = plan, ledger, init
        self.timing = Timing()
        self._summaries: dict[str, pd.DataFrame] = {}

    @property
    def folder(self) -> Path | None:
        return None if self.ledger.folder is None else self.ledger.folder.path

    @property
    def init(self) -> Any:
        """The state that every run began from, if the sweep was given one."""
        if self._init is None and self.plan.init_checksum is not None and self.ledger.folder is not None:
            stored = read_arrays(self.ledger.folder.init, "init")[1]
            self._init = from_arrays(stored, _learned.eval_shape(*self.plan.build(0)))
        return self._init

    @functools.cached_property
    def configurations(self) -> pd.DataFrame:
        """A row for each configuration, with its swept settings."""
        return tables.configuration_table(self.plan)

    @functools.cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run. Its status is finished, diverged, stopped (by halving) or unfinished."""
        return tables.run_table(self.plan, self.ledger, self.configurations)

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each run and log point, with each metric's mean since the point before."""
        return tables.all_curves(self.plan, self.ledger)

    @functools.cached_property
    def lineage(self) -> pd.DataFrame:
        """For a population: a row for each member and generation, with its parent, settings and score."""
        return tables.lineage_table(self.plan, self.ledger)

    @property
    def task_columns(self) -> list[str]:
        """The columns that tell tasks apart."""
        return [name for name in self.configurations if name == "env" or name.startswith(ENV_PREFIX)]

    def summary(self, by: str = "score") -> pd.DataFrame:
        """A row for each configuration, best first within each task, by final "score" or by "auc".

        `iqm` is the interquartile mean over seeds, with its 95% bootstrap interval. `tied` marks a leader and those
        whose intervals reach its own, and `at_edge` names a leader's settings that lie at an end of their range.
        """
        ranking.require_measure(by)
        if by not in self._summaries:
            self._summaries[by] = tables.summary_table(self.plan, self.ledger, self.configurations, self.runs, by)
        return self._summaries[by].copy()

    def notes(self, by: str = "score") -> list[str]:
        """In sentences, what a reader of the ranking should know before trusting it."""
        return comparisons.notes(self.summary(by), self.runs, self.task_columns)

    def select(self, where: Where | None = None) -> np.ndarray:
        """The numbers of the configurations that match."""
        matches = np.ones(len(self.configurations), bool)
        for name, wanted in (where or {}).items():
            if name not in self.configurations:
                raise unknown("swept setting", name, map(str, self.configurations))
            wanted = tables.label(tuple(wanted) if isinstance(wanted, list) else wanted)
            matches &= np.array([value == wanted for value in self.configurations[name]], bool)
        if not matches.any():
            raise InputError(f"No configuration has {dict(where or {})}.")
        return np.flatnonzero(matches)

    def best_run(self, where: Where | None = None, by: str = "score") -> int:
        """The best run of the best configuration. Where a sweep holds several tasks, `where` must choose one."""
        chosen, summary = self.select(where), self.summary(by)
        if len(set(self.plan.task[chosen])) > 1:
            example = {name: self.configurations[name].tolist()[0] for name in self.task_columns}
            advice = f"choose one with where={example}, or --where NAME=VALUE on the command line"
            raise InputError(f"This sweep holds several tasks, so no run is the best; {advice}.")
        if not self.ledger.has_lineage:  # a population's members have left their first settings behind
            chosen = summary.configuration[summary.configuration.isin(chosen)].to_numpy()[:1]
        runs = self.runs[self.runs.configuration.isin(chosen) & self.runs.score.notna()]
        if runs.empty:
            raise InputError("No run has a score: they diverged or have not finished; name one with run=.")
        return int(runs.sort_values([by, "auc"], ascending=False, kind="stable").run.iloc[0])

    def agent(self, run: int | None = None, where: Where | None = None) -> Agent:
        """The agent of a run, with its swept settings (in a population, its last); that of the best run by default."""
        run = self._run(run, where)
        agent = self.plan.build(self.plan.configuration[run])[0]
        last = self.ledger.settings() if self.ledger.has_lineage else {}
        return agent.replace(**{name: values[run] for name, values in last.items() if not np.isnan(values[run])})

    def env(self, run: int | None = None, where: Where | None = None) -> Env:
        """The environment of a run, with its swept physics; that of the best run by default."""
        return self.plan.build(self.plan.configuration[self._run(run, where)])[1]

    def state(self, run: int | None = None, where: Where | None = None) -> Any:
        """What a run learned: its table or parameters, and its statistics. `train(..., init=)` starts from it."""
        run = self._run(run, where)
        agent, env = self.plan.build(self.plan.configuration[run])
        return from_arrays(self.ledger.state(run), _learned.eval_shape(agent, env))

    def policy(self, run: int | None = None, where: Where | None = None) -> Policy:
        """The policy of a run; without one, that of the best run of the best configuration."""
        run = self._run(run, where)
        policy: Policy = jax.device_put(self.agent(run).policy(self.state(run)))
        return policy

    def probability_better(self, first: Where | int, second: Where | int, by: str = "score") -> float:
        """The probability that a run of one configuration beats a run of another, averaged over their tasks.

        Each is a configuration's number, or a `where` that matches one configuration in each task.
        """
        sides = [
            self.select(side) if isinstance(side, Mapping) else self._configuration(side) for side in (first, second)
        ]
        return comparisons.probability_better(self.runs, self.plan.task, sides[0], sides[1], by)

    def aggregate(self, by: str = "score", baselines: Mapping[str, tuple[float, float]] | None = None) -> pd.DataFrame:
        """A row for each choice of agent and settings, best first, over all tasks, with a stratified interval.

        Each task's scores are scaled to run from 0 to 1: between its `baselines[env]`, or else its worst and best run.
        """
        return comparisons.aggregate(
            self.plan, self.runs, self.configurations.drop(columns=self.task_columns), by, baselines
        )

    def write_tables(self, folder: str | os.PathLike[str]) -> None:
        """Write runs.csv, curves.csv and, for a population, lineage.csv."""
        for name in ("runs", "curves", *(["lineage"] if self.ledger.has_lineage else [])):
            tables.write_csv(getattr(self, name), Path(folder).expanduser() / f"{name}.csv")

    def __repr__(self) -> str:
        head = f"Result of {len(self.plan.seed):,} runs in {len(self.plan.configurations):,} configurations"
        return "\n".join([head, self.summary().to_string(index=False, max_rows=20), *self.notes()])

    def _run(self, run: int | None, where: Where | None) -> int:
        if run is not None and where is not None:
            raise InputError("Give run or where, not both.")
        return self.best_run(where) if run is None else whole_number("run", run, 0, len(self.plan.seed) - 1)

    def _configuration(self, number: int) -> np.ndarray:
        return np.array([whole_number("configuration", number, 0, len(self.plan.configurations) - 1)])


@jit
def _learned(agent: Agent, env: Env) -> Any:
    return agent.learned(agent.init(env.for_training(agent.gamma), keys.seed_key(0)))
