"""On-policy, every-visit Monte Carlo control (Sutton and Barto, 2018, section 5.4)."""

from jax import Array

from jaxrl.agents.tabular.base import WholeReturns
from jaxrl.agents.tabular.control import TableControl, TableState
from jaxrl.envs.base import Env
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics


class MonteCarlo(TableControl, WholeReturns):
    """Moves each visited entry toward the whole return that followed it, once its episode has ended."""

    def iterate(self, env: Env, state: TableState, key: Array, clock: Clock) -> tuple[TableState, Metrics]:
        envs, step = self.act(env, state, key, clock)
        next_q = self.expected_value(state, step.next_obs, clock)  # it counts only where an episode is cut short
        return self.learn(state, envs, step, next_q, clock)
