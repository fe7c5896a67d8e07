"""Expected SARSA (van Seijen et al., 2009)."""

from jax import Array

from jaxrl.agents.tabular.base import TemporalDifference
from jaxrl.agents.tabular.control import TableControl, TableState
from jaxrl.envs.base import Env
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics


class ExpectedSarsa(TableControl, TemporalDifference):
    """SARSA without the noise of the next action: it bootstraps from the mean over all that it might take."""

    def iterate(self, env: Env, state: TableState, key: Array, clock: Clock) -> tuple[TableState, Metrics]:
        envs, step = self.act(env, state, key, clock)
        return self.learn(state, envs, step, self.expected_value(state, step.next_obs, clock), clock)
