"""Tabular Q-learning (Watkins, 1989)."""

from jax import Array

from jaxrl.agents.tabular.base import TemporalDifference
from jaxrl.agents.tabular.control import TableControl, TableState
from jaxrl.core import short_axis
from jaxrl.envs.base import Env
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics


class QLearning(TableControl, TemporalDifference):
    """Moves each visited entry of a table toward its reward plus the best value of the next state.

    With `n_step` or `td_lambda`, a return stops at the first action that is not greedy, as in Watkins's Q(λ).
    """

    def iterate(self, env: Env, state: TableState, key: Array, clock: Clock) -> tuple[TableState, Metrics]:
        envs, step = self.act(env, state, key, clock)
        next_q = short_axis.maximum(self.values(state, step.next_obs))
        return self.learn(state, envs, step, next_q, clock, greedy=True)
