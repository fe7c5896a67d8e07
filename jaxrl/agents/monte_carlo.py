"""On-policy, every-visit Monte Carlo control (Sutton and Barto, 2018, section 5.4)."""

from jax import Array

from jaxrl.agents.table_control import TableControl, TableState
from jaxrl.agents.tabular import WholeReturns
from jaxrl.blocks.clock import Clock
from jaxrl.blocks.metrics import Metrics
from jaxrl.envs.base import Env


class MonteCarlo(TableControl, WholeReturns):
    """Moves each visited entry toward the whole return that followed it, once its episode has ended."""

    def iterate(self, env: Env, state: TableState, key: Array, clock: Clock) -> tuple[TableState, Metrics]:
        envs, step = self.act(env, state, key, clock)
        if_cut_short = self.expected_value(state, step.next_obs, clock)
        return self.learn(state, envs, step, if_cut_short, clock)
