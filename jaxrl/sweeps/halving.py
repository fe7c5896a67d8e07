"""Successive halving (Jamieson and Talwalkar, 2016)."""

import math

import numpy as np

from jaxrl.core.compiling import on_cpu
from jaxrl.core.settings import Range, require, static
from jaxrl.engine.placement import Machine
from jaxrl.engine.plan import Plan, number_rows
from jaxrl.results import measures, ranking
from jaxrl.results.ledger import Ledger
from jaxrl.sweeps.cohorts import Cohort
from jaxrl.sweeps.runner import Runner
from jaxrl.sweeps.strategy import Strategy, warmup_iterations

ACCELERATOR_COPIES = 4_096  # with fewer environments than this in a tile, a narrower one is taken to save no time
LEAST_GAIN = 0.01  # over untrained play, as a share of the spread of a rung's scores, that shows learning has begun


class Halving(Strategy):
    """Scores every configuration early, and lets only the best of each task go on from where they stand.

    The rungs share out what is left of the budget once every agent has begun to learn. Those that tie go on together.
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
        """Exact where all configurations have one budget, and no tie takes more of them on."""
        alive, before, share = np.bincount(plan.task), np.zeros_like(plan.iterations), 0.0
        for until in self._ends(plan, warmup_iterations(plan)):
            share += alive.sum() * np.mean((until - before) * plan.steps_per_iteration)
            alive, before = self._survivors(alive), until
        return round(share * len(plan.seed) / len(plan.configurations))

    def run(self, runner: Runner) -> None:
        plan, ledger, warmup = runner.plan, runner.ledger, warmup_iterations(runner.plan)
        is_alive, places = np.ones(len(plan.configurations), bool), np.bincount(plan.task)
        decided, untrained = ledger.last_rung.max(), None

        def train_until(iteration: np.ndarray) -> Ledger:
            return runner.train_until((iteration * is_alive)[plan.configuration])

        ends = zip(self._ends(plan, warmup)[:-1], self._ends(plan, 0 * warmup))
        for rung, (until, without_warmup) in enumerate(ends, start=1):
            places = self._survivors(places)
            if rung <= decided:  # what an earlier process decided stands
                stopped = np.flatnonzero(ledger.last_rung == rung)
                # Format 1 set its rungs with no regard to warm-up.
                is_early = (ledger.iteration == without_warmup[plan.configuration])[stopped].any()
                if len(stopped):
                    train_until(without_warmup if is_early else until)
            elif (np.bincount(plan.task, is_alive) > places).any() and (until < plan.iterations).all():
                if untrained is None and warmup.any():
                    untrained = train_until(_same_share(plan, warmup, earliest=True))
                ranked = ranking.rank(plan, train_until(until), among=is_alive)
                goes_on = _standing(plan, ranked) <= places[plan.task]
                if untrained is not None:
                    goes_on |= ~_has_learned(plan, ranked, untrained, is_alive, warmup > 0)
                stopped = np.flatnonzero((is_alive & ~(goes_on & (ranked.failed < 1)))[plan.configuration])
                ledger.stop(stopped, rung, write=runner.hosts.is_first)
            else:
                continue
            is_alive[plan.configuration[stopped]] = False
            runner.checkpoints.release(stopped.tolist())
        train_until(plan.iterations)

    def _ends(self, plan: Plan, warmup: np.ndarray) -> list[np.ndarray]:
        """For each rung, the iteration at which each configuration is scored."""
        start = _same_share(plan, warmup)
        parts = (np.ceil((plan.iterations - start) / self.factor**later) for later in reversed(range(self.rungs)))
        return [start + part.astype(np.int64) for part in parts]

    def _survivors(self, alive: np.ndarray) -> np.ndarray:
        return np.ceil(alive / self.factor)


def _same_share(plan: Plan, warmup: np.ndarray, earliest: bool = False) -> np.ndarray:
    """For each configuration, the iteration at the share of its budget where the last warm-up ends, or the first."""
    share = warmup / plan.iterations
    if earliest:
        first = np.where(warmup > 0, share, np.inf).argmin()
        return np.asarray(np.maximum(plan.iterations * warmup[first] // plan.iterations[first], 1))
    return np.asarray(-(-plan.iterations * warmup[share.argmax()] // plan.iterations[share.argmax()]))


def _standing(plan: Plan, ranked: ranking.Ranking) -> np.ndarray:
    """Each configuration's rank, in which the area parts equal scores only if they are above all their training.

    Then it shows which learned sooner. Among those that have learned nothing, it shows only how they explore.
    """
    equals = number_rows([plan.task, ranked.tier])
    area = measures.highest(ranked.scores.typical(ranked.second, plan.task), equals, len(equals))[equals]
    return np.where(ranked.typical - area > measures.ROUNDING * abs(area), ranked.rank, ranked.tier)


def _has_learned(
    plan: Plan, ranked: ranking.Ranking, untrained: Ledger, is_alive: np.ndarray, has_warmup: np.ndarray
) -> np.ndarray:
    """For each configuration, whether the best of its task plays better than an untrained policy did.

    Play often gets worse before it gets better, and until then the settings that learn least would lead.
    """

    def best(values: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
        return measures.highest(np.where(is_counted, values, np.nan), plan.task, len(plan.task))[plan.task]

    before = measures.Scores.of(untrained, plan.configuration)
    start = -best(-before.typical(before.merit(ranked.measure), plan.task), is_alive & has_warmup)
    top, bottom = best(ranked.typical, is_alive), -best(-ranked.typical, is_alive)
    return np.asarray(np.isnan(start) | (top - start > LEAST_GAIN * (top - bottom)))
