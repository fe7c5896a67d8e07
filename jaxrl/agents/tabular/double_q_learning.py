"""Double Q-learning (van Hasselt, 2010)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl.agents.tabular.control import TableControl
from jaxrl.core import keys, short_axis
from jaxrl.core.compiling import materialize
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch
from jaxrl.rl import exploration, returns, tables
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics
from jaxrl.rl.traces import Experience


class DoubleState(NamedTuple):
    pair: Array  # [state, 2, action]: side by side, so that one read fetches both
    envs: EnvBatch
    trace: None
    updates: Array | None
    visits: Array | None
    novelty: Array | None

    @property
    def q(self) -> Array:
        return _mean(self.pair)


class DoubleQLearning(TableControl):
    """Keeps two tables, and lets one choose the best next action and the other value it.

    The largest of several noisy estimates is too large. A second opinion does not share their noise.
    """

    def init(self, env: Env, key: Array) -> DoubleState:
        single = super().init(env, key)
        pair, updates = self.new_table(env.observation_space.n, 2, env.action_space.n)
        return DoubleState(pair, single.envs, None, updates, single.visits, single.novelty)

    def values(self, state: DoubleState, obs: Array) -> Array:
        return _mean(tables.rows(state.pair, obs))

    def iterate(self, env: Env, state: DoubleState, key: Array, clock: Clock) -> tuple[DoubleState, Metrics]:
        act_key, coin_key = keys.split(key)
        envs, step = self.act(env, state, act_key, clock)
        learner = materialize(keys.index_below(coin_key, 2, (self.num_envs,)))

        def side(obs: Array, index: Array) -> Array:
            both = tables.rows(state.pair, obs)
            return jnp.where(index[:, None] == 0, both[:, 0], both[:, 1])

        # Equal choices share the target, or what is learned would depend on the order of the actions.
        choices = exploration.epsilon_greedy_weights(side(step.next_obs, learner), 0.0)
        next_value = exploration.mean_value(choices, side(step.next_obs, 1 - learner))
        now = Experience(
            cell=(2 * step.obs + learner) * env.action_space.n + step.action,
            value=short_axis.pick(side(step.obs, learner), step.action),
            reward=step.reward,
            target=returns.td_target(step.reward, next_value, step.terminated, self.gamma),
            done=step.done,
        )
        pair, state = self.update(state.pair, state, now, clock)
        return self.visit(state._replace(pair=pair), envs, step), self.metrics(step, now, "mean_q")


def _mean(pair: Array) -> Array:
    return (pair[..., 0, :] + pair[..., 1, :]) / 2
