"""SARSA (Rummery and Niranjan, 1994)."""

import jax.numpy as jnp
from jax import Array

from jaxrl.agents.tabular.base import TemporalDifference
from jaxrl.agents.tabular.control import TableControl, TableState
from jaxrl.core import keys, short_axis
from jaxrl.envs.base import Env
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics

UNDECIDED = -1  # the action at the start of an episode


class Sarsa(TableControl, TemporalDifference):
    """Bootstraps from the action that it takes next, and so learns the values of its own exploring."""

    def init(self, env: Env, key: Array) -> TableState:
        return super().init(env, key)._replace(action=jnp.full(self.num_envs, UNDECIDED, jnp.int32))

    def iterate(self, env: Env, state: TableState, key: Array, clock: Clock) -> tuple[TableState, Metrics]:
        assert state.action is not None
        first_key, step_key, next_key = keys.split(key, 3)
        first_action = self.explore(first_key, state, state.envs.obs, clock)
        envs, step = state.envs.step(env, step_key, jnp.where(state.action == UNDECIDED, first_action, state.action))

        next_action = self.explore(next_key, state, step.next_obs, clock)
        next_q = short_axis.pick(self.values(state, step.next_obs), next_action)
        state = state._replace(action=jnp.where(step.done, UNDECIDED, next_action))
        return self.learn(state, envs, step, next_q, clock)

    def learned(self, state: TableState) -> TableState:
        return super().learned(state._replace(action=None))
