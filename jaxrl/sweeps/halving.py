"""Successive halving (Jamieson and Talwalkar, 2016)."""

import math

import numpy as np

from jaxrl.core.compiling import on_cpu
from jaxrl.core.settings import Range, require, static
from jaxrl.engine.placement import Machine
from jaxrl.engine.plan import Plan
from jaxrl.results import ranking
from jaxrl.sweeps.cohorts import Cohort
from jaxrl.sweeps.runner import Runner
from jaxrl.sweeps.strategy import Strategy

ACCELERATOR_COPIES = 4_096  # with fewer environments than this in a tile, a narrower one is taken to save no time


class Halving(Strategy):
    """Scores every configuration early, and lets only the best of each task go on from where they stand.

    Schedules always span the whole budget, so a survivor ends just as it would have in a full sweep.
    """

    factor: float = static(
        3.0, "Each rung keeps one in this many, and trains them this many times as far.", Range(1.5, 100)
    )
    rungs: int = static(3, "Stages of training, the last of which reaches the whole budget.", Range(2, 20))

    def check(self, plan: Plan, cohorts: list[Cohort], machine: Machine) -> None:
        require(np.bincount(plan.task).max() > 1, "Halving needs configurations to choose among; give a search space.")
        needed = self.factor ** (self.rungs - 1)
        require(
            plan.iterations.min() >= needed,
            f"{self.rungs} rungs at a factor of {self.factor:g} need {needed:,.0f} iterations, and the budget has "
            f"{plan.iterations.min():,}; raise steps or lower rungs.",
        )

    def runs_at_once(self, plan: Plan, runs: int, hosts: int, num_envs: int) -> int:
        """Those of the last rung: then one compiled width serves every rung, and none is filled out with padding."""
        share = super().runs_at_once(plan, runs, hosts, num_envs)
        last = math.ceil(share / self.factor ** (self.rungs - 1))
        return last if on_cpu() else max(last, min(share, ACCELERATOR_COPIES // num_envs))

    def total_steps(self, plan: Plan) -> int:
        """Exact where all configurations have one budget."""
        alive, before, share = np.bincount(plan.task), np.zeros_like(plan.iterations), 0.0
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
                goes_on = ranked.rank <= self._survivors(np.bincount(ranked.task, is_alive))[ranked.task]
                stopped, is_alive = np.flatnonzero((is_alive & ~goes_on)[plan.configuration]), goes_on
                runner.ledger.stop(stopped, rung + 1, write=runner.hosts.is_first)
                runner.checkpoints.release(stopped.tolist())

    def _until(self, plan: Plan, rung: int) -> np.ndarray:
        return np.ceil(plan.iterations / self.factor ** (self.rungs - 1 - rung)).astype(np.int64)

    def _survivors(self, alive: np.ndarray) -> np.ndarray:
        return np.ceil(alive / self.factor)
