"""How a sweep spends its budget."""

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
