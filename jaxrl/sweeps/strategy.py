"""How a sweep spends its budget."""

from jaxrl.core.settings import Settings
from jaxrl.results.plan import Plan
from jaxrl.sweeps.cohorts import Cohort
from jaxrl.sweeps.runner import Runner


class Strategy(Settings):
    """The plain way: every run gets its whole budget."""

    def check(self, plan: Plan, cohorts: list[Cohort]) -> None:
        """Raise an `InputError` if this strategy cannot carry out the plan."""

    def total_steps(self, plan: Plan) -> int:
        return int((plan.iterations * plan.steps_per_iteration)[plan.configuration].sum(dtype=object))

    def run(self, runner: Runner) -> None:
        runner.train_until(runner.plan.iterations[runner.plan.configuration])
