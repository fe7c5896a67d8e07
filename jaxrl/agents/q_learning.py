"""Tabular Q-learning (Watkins, 1989)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl.agents.base import Agent, require_space
from jaxrl.agents.policies import TablePolicy
from jaxrl.blocks import returns, tables
from jaxrl.blocks.clock import Clock
from jaxrl.blocks.exploration import epsilon_greedy
from jaxrl.blocks.metrics import Metrics, episode_metrics
from jaxrl.core import keys, short_axis
from jaxrl.core.settings import FRACTION, setting
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch
from jaxrl.envs.spaces import Discrete


class TableState(NamedTuple):
    q: Array  # [state, action]
    envs: EnvBatch


class QLearning(Agent):
    """Moves each visited entry of a table toward its reward plus the best value of the next state."""

    learning_rate: float = setting(0.1, "Share of the way that an entry moves to its target.", FRACTION)
    epsilon: float = setting(0.1, "Final probability of a random action.", FRACTION)
    epsilon_start: float = setting(1.0, "First probability of a random action.", FRACTION)
    exploration_fraction: float = setting(0.0, "Share of the run over which ε falls; 0 keeps it at epsilon.", FRACTION)

    def check(self, env: Env) -> None:
        require_space(self, env, "observation", Discrete, "DQN and PPO take continuous ones")
        require_space(self, env, "action", Discrete, "PPO takes continuous ones")

    def init(self, env: Env, key: Array) -> TableState:
        q = jnp.zeros((env.observation_space.n, env.action_space.n), jnp.float32)
        return TableState(q, EnvBatch.start(env, key, self.num_envs))

    def iterate(self, env: Env, state: TableState, key: Array, clock: Clock) -> tuple[TableState, Metrics]:
        action_key, step_key = keys.split(key)
        values = tables.rows(state.q, state.envs.obs)
        action = epsilon_greedy(
            action_key, values, clock.decay(self.epsilon_start, self.epsilon, self.exploration_fraction)
        )
        envs, step = state.envs.step(env, step_key, action)

        value = short_axis.pick(values, action)
        best_next = short_axis.maximum(tables.rows(state.q, step.next_obs))
        error = returns.td_target(step.reward, best_next, step.terminated, self.gamma) - value
        q = tables.add_mean(state.q, (step.obs, action), self.learning_rate * error)
        return TableState(q, envs), episode_metrics(step) | {"td_error": jnp.abs(error).mean(), "mean_q": value.mean()}

    def policy(self, state: TableState) -> TablePolicy:
        states, actions = state.q.shape
        return TablePolicy(
            observation_space=Discrete(states), action_space=Discrete(actions), q=state.q, epsilon=self.epsilon
        )
