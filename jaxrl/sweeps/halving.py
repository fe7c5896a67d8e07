"""Successive halving (Jamieson and Talwalkar, 2016)."""

import numpy as np

from jaxrl.core.settings import Range, require, static
from jaxrl.results import ranking
from jaxrl.results.plan import Plan
from jaxrl.sweeps.cohorts import Cohort
from jaxrl.sweeps.runner import Runner
from jaxrl.sweeps.strategy import Strategy


class Halving(Strategy):
    """Scores every configuration early, and lets only the best of each task go on from where they stand.

    Schedules always span the whole budget, so a survivor ends just as it would have in a full sweep.
    """

    factor: float = static(
        3.0, "Each rung keeps one in this many, and trains them this many times as far.", Range(1.5, 100)
    )
    rungs: int = static(3, "Stages of training, the last of which reaches the whole budget.", Range(2, 20))

    def check(self, plan: Plan, cohorts: list[Cohort]) -> None:
        needed = self.factor ** (self.rungs - 1)
        require(
            plan.iterations.min() >= needed,
            f"{self.rungs} rungs at a factor of {self.factor:g} need {needed:,.0f} iterations, and the budget has "
            f"{plan.iterations.min():,}; raise steps or lower rungs.",
        )

    def total_steps(self, plan: Plan) -> int:
        """Exact where all configurations have one budget."""
        alive, before, share = np.bincount(ranking.tasks(plan)), np.zeros_like(plan.iterations), 0.0
        for rung in range(self.rungs):
            until = self._until(plan, rung)
            share += alive.sum() * np.mean((until - before) * plan.steps_per_iteration)
            alive, before = self._survivors(alive), until
        return round(share * len(plan.seed) / len(plan.configurations))

    def run(self, runner: Runner) -> None:
        plan = runner.plan
        is_alive = np.ones(len(plan.configurations), bool)
        for rung in range(self.rungs):
            outcomes = runner.train_until((self._until(plan, rung) * is_alive)[plan.configuration])
            if rung < self.rungs - 1:
                ranked = ranking.rank(plan, outcomes, among=is_alive)
                is_alive &= ranked.rank <= self._survivors(np.bincount(ranked.task, is_alive))[ranked.task]
                stopped = np.flatnonzero(~is_alive[plan.configuration])
                runner.ledger.stop(stopped, write=runner.hosts.is_first)
                runner.checkpoints.release(stopped.tolist())

    def _until(self, plan: Plan, rung: int) -> np.ndarray:
        return np.ceil(plan.iterations / self.factor ** (self.rungs - 1 - rung)).astype(np.int64)

    def _survivors(self, alive: np.ndarray) -> np.ndarray:
        return np.ceil(alive / self.factor)
