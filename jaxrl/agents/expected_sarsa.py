"""Expected SARSA (van Seijen et al., 2009)."""

from jax import Array

from jaxrl.agents.table_control import TableControl, TableState
from jaxrl.agents.tabular import TemporalDifference
from jaxrl.blocks.clock import Clock
from jaxrl.blocks.metrics import Metrics
from jaxrl.envs.base import Env


class ExpectedSarsa(TableControl, TemporalDifference):
    """SARSA without the noise of the next action: it bootstraps from the mean over all that it might take."""

    def iterate(self, env: Env, state: TableState, key: Array, clock: Clock) -> tuple[TableState, Metrics]:
        envs, step = self.act(env, state, key, clock)
        return self.learn(state, envs, step, self.expected_value(state, step.next_obs, clock), clock)
