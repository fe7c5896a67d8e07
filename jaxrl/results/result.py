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
from jaxrl.core.showing import counted
from jaxrl.engine.plan import Plan
from jaxrl.envs.base import Env
from jaxrl.results import comparisons, curves, labels, notes, ranking, summary, tables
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
        self._rankings: dict[str, ranking.Ranking] = {}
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
        return labels.configuration_table(self.plan)

    @functools.cached_property
    def runs(self) -> pd.DataFrame:
        """A row for each run. Its status is finished, diverged, invalid, stopped (by halving) or unfinished."""
        return tables.run_table(self.plan, self.ledger, self.configurations)

    @functools.cached_property
    def curves(self) -> pd.DataFrame:
        """A row for each run and log point, with each metric's mean since the point before."""
        return curves.all_curves(self.plan, self.ledger)

    @functools.cached_property
    def lineage(self) -> pd.DataFrame:
        """For a population: a row for each member and generation, with its parent, settings and score."""
        return tables.lineage_table(self.plan, self.ledger)

    @property
    def task_columns(self) -> list[str]:
        """The columns that tell tasks apart."""
        return [name for name in self.configurations if name == "env" or name in self.plan.task_settings]

    def summary(self, by: str = "score") -> pd.DataFrame:
        """A row for each configuration, best first within each task. Equal configurations share a `rank`.

        `iqm` is the interquartile mean over seeds, with its 95% interval, of the figure that `ranked_by` names.
        `tied` marks a leader and those that the seeds do not tell from it, and `at_edge` names a leader's settings
        that lie at an end of their range.

        Args:
            by: "score" is the greedy score, but the sampled score on a task where that is clearly better, and the
                value error for agents that predict. "greedy_score", "sampled_score" and "auc" ask for that figure.
        """
        ranked = self._ranking(by)
        if by not in self._summaries:
            self._summaries[by] = summary.summary_table(self.plan, self.ledger, ranked, self.configurations, self.runs)
        return self._summaries[by].copy()

    def notes(self, by: str = "score") -> list[str]:
        """In sentences, what a reader of the ranking should know before trusting it."""
        found = notes.notes(self.plan, self.ledger, self._ranking(by), self.summary(by), self.task_columns)
        return [*found, *self.plan.notes, *self.timing.notes()]

    def select(self, where: Where | None = None) -> np.ndarray:
        """The numbers of the configurations that match. A function or a network is found by itself or by its label."""
        matches = np.ones(len(self.configurations), bool)
        for name, wanted in (where or {}).items():
            if name not in self.configurations:
                raise unknown("swept setting", name, map(str, self.configurations))
            matches &= labels.matches(self.plan, self.configurations[name], wanted)
        if not matches.any():
            raise InputError(f"No configuration has {dict(where or {})}.")
        return np.flatnonzero(matches)

    def best_run(self, where: Where | None = None, by: str = "score") -> int:
        """The best run of the best configuration. Where a sweep holds several tasks, `where` must choose one.

        Among equals it takes one by lot, which falls alike however the settings and seeds were listed.
        """
        chosen, ranked = self.select(where), self._ranking(by)
        if len(set(self.plan.task[chosen])) > 1:
            example = {name: self.configurations[name].tolist()[0] for name in self.task_columns}
            advice = f"choose one with where={example}, or --where NAME=VALUE on the command line"
            raise InputError(f"This sweep holds several tasks, so no run is the best; {advice}.")
        if not self.ledger.has_lineage:  # a population's members have left their first settings behind
            chosen = chosen[[ranked.place[chosen].argmin()]]
        runs = np.flatnonzero(np.isin(self.plan.configuration, chosen) & ~np.isnan(self.ledger.score))
        if not len(runs):
            raise InputError("No run has a score: they diverged, are invalid or have not finished; name one with run=.")
        return int(runs[ranking.run_places(self.plan, ranked, runs, np.zeros_like(runs)).argmin()])

    def agent(self, run: int | None = None, where: Where | None = None) -> Agent:
        """The agent of a run, with its swept settings (in a population, its last); that of the best run by default."""
        run = self._run(run, where)
        agent = self.plan.build(self.plan.configuration[run])[0]
        last = self.ledger.settings() if self.ledger.has_lineage else {}
        trained = {name: np.float32(values[run]) for name, values in last.items()}  # so that 0.7 reads as 0.7
        return agent.replace(**{name: value for name, value in trained.items() if not np.isnan(value)})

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
        return comparisons.probability_better(self.plan, self._ranking(by), sides[0], sides[1])

    def aggregate(self, by: str = "score", baselines: Mapping[str, tuple[float, float]] | None = None) -> pd.DataFrame:
        """A row for each choice of agent and settings that finished on every task, best first, with an interval.

        Each task's scores are scaled to run from 0 to 1: between its `baselines[env]`, or else its worst and best run.
        Where halving or `confirm` left an agent no such choice, a row holds an agent's best settings on each task.
        """
        choices = self.configurations.drop(columns=self.task_columns)
        return comparisons.aggregate(self.plan, self.ledger, self._ranking(by), choices, baselines)

    def write_tables(self, folder: str | os.PathLike[str]) -> None:
        """Write runs.csv, curves.csv and, for a population, lineage.csv."""
        for name in ("runs", "curves", *(["lineage"] if self.ledger.has_lineage else [])):
            tables.write_csv(getattr(self, name), Path(folder).expanduser() / f"{name}.csv")

    def __repr__(self) -> str:
        size = f"{counted(len(self.plan.seed), 'run')} in {counted(len(self.configurations), 'configuration')}"
        table = summary.ranking_text(self.plan, self.configurations, self.summary())
        return "\n".join([f"Result of {size}", table, *self.notes()])

    def _ranking(self, by: str) -> ranking.Ranking:
        ranking.require_measure(by)
        if by not in self._rankings:
            self._rankings[by] = ranking.rank(self.plan, self.ledger, by)
        return self._rankings[by]

    def _run(self, run: int | None, where: Where | None) -> int:
        if run is not None and where is not None:
            raise InputError("Give run or where, not both.")
        return self.best_run(where) if run is None else whole_number("run", run, 0, len(self.plan.seed) - 1)

    def _configuration(self, number: int) -> np.ndarray:
        return np.array([whole_number("configuration", number, 0, len(self.plan.configurations) - 1)])


@jit
def _learned(agent: Agent, env: Env) -> Any:
    return agent.learned(agent.init(env.for_training(agent.gamma), keys.seed_key(0)))
