"""How a sweep spends its budget."""

import numpy as np

from jaxrl.agents.base import Agent
from jaxrl.core.settings import Settings
from jaxrl.engine.placement import Machine
from jaxrl.engine.plan import Plan
from jaxrl.sweeps.cohorts import Cohort
from jaxrl.sweeps.runner import Runner


class Strategy(Settings):
    """The plain way: every run gets its whole budget."""

    def check(self, plan: Plan, cohorts: list[Cohort], machine: Machine) -> None:
        """Raise an `InputError` if this strategy cannot carry out the plan."""

    def runs_at_once(self, plan: Plan, runs: int, hosts: int, num_envs: int) -> int:
        """Of `runs` of one shape, how many a host has to train at a time. Tiles are sized for that many."""
        return -(-runs // hosts)

    def total_steps(self, plan: Plan) -> int:
        return int((plan.iterations * plan.steps_per_iteration)[plan.configuration].sum(dtype=object))

    def run(self, runner: Runner) -> None:
        runner.train_until(runner.plan.iterations[runner.plan.configuration])


def warmup_iterations(plan: Plan) -> np.ndarray:
    """For each configuration, the iterations before its first update. Its score tells nothing until they are over."""
    found = np.zeros(len(plan.configurations), np.int64)
    # A sweep of tables can hold a million configurations, and none of them needs building to be asked.
    may_wait = np.array(
        [getattr(type(base.agent), "warmup_iterations", 0) is not Agent.warmup_iterations for base in plan.bases]
    )
    for number in np.flatnonzero(may_wait[plan.base]).tolist():
        found[number] = plan.build(number)[0].warmup_iterations
    return np.minimum(found, plan.iterations)
