"""SARSA (Rummery and Niranjan, 1994)."""

import jax.numpy as jnp
from jax import Array

from jaxrl.agents.table_control import TableControl, TableState
from jaxrl.agents.tabular import TemporalDifference
from jaxrl.blocks.clock import Clock
from jaxrl.blocks.metrics import Metrics
from jaxrl.core import keys, short_axis
from jaxrl.envs.base import Env


class Sarsa(TableControl, TemporalDifference):
    """Bootstraps from the action that it takes next, and so learns the values of its own exploring."""

    def init(self, env: Env, key: Array) -> TableState:
        start_key, action_key = keys.split(key)
        state = super().init(env, start_key)
        return state._replace(action=self.explore(action_key, state, state.envs.obs, Clock(jnp.int32(0), jnp.int32(1))))

    def iterate(self, env: Env, state: TableState, key: Array, clock: Clock) -> tuple[TableState, Metrics]:
        next_key, step_key, start_key = keys.split(key, 3)
        envs, step = state.envs.step(env, step_key, state.action)
        next_action = self.explore(next_key, state, step.next_obs, clock)
        next_value = short_axis.pick(self.values(state, step.next_obs), next_action)
        state, metrics = self.learn(state, envs, step, next_value, clock)
        first_action = self.explore(start_key, state, envs.obs, clock)
        return state._replace(action=jnp.where(step.done, first_action, next_action)), metrics

    def learned(self, state: TableState) -> TableState:
        return super().learned(state._replace(action=None))
