"""Double Q-learning (van Hasselt, 2010)."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl.agents.tabular.control import TableControl
from jaxrl.core import keys, short_axis
from jaxrl.core.compiling import materialize
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch
from jaxrl.envs.masks import action_mask, without_mask
from jaxrl.envs.spaces import Space
from jaxrl.envs.tabular.finite import table_shape
from jaxrl.rl import exploration, returns, tables
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics
from jaxrl.rl.traces import TDStep


class DoubleState(NamedTuple):
    pair: Array  # [state, 2, action]: side by side, so that one read fetches both
    envs: EnvBatch
    trace: None
    updates: Array | None
    visits: Array | None
    novelty: Array | None
    observation_space: Space | None = None  # where it has an action mask

    @property
    def q(self) -> Array:
        return _mean(self.pair)


class DoubleQLearning(TableControl):
    """Keeps two tables, and lets one choose the best next action and the other value it.

    The largest of several noisy estimates is too large. A second opinion does not share their noise.
    """

    def init(self, env: Env, key: Array) -> DoubleState:
        single = super().init(env, key)
        states, actions = table_shape(env)
        pair, updates = self.init_table(states, 2, actions)
        return DoubleState(pair, single.envs, None, updates, single.visits, single.novelty, single.observation_space)

    def values(self, state: DoubleState, obs: Any) -> Array:
        return exploration.mask_values(_mean(tables.rows(state.pair, without_mask(obs))), action_mask(obs))

    def iterate(self, env: Env, state: DoubleState, key: Array, clock: Clock) -> tuple[DoubleState, Metrics]:
        act_key, coin_key = keys.split(key)
        envs, step = self.act(env, state, act_key, clock)
        learner = materialize(keys.index_below(coin_key, 2, (self.num_envs,)))

        def side(obs: Any, index: Array) -> Array:
            both = tables.rows(state.pair, without_mask(obs))
            return jnp.where(index[:, None] == 0, both[:, 0], both[:, 1])

        # Equal choices share the target, or what is learned would depend on the order of the actions.
        mask = action_mask(step.next_obs)
        offered = exploration.mask_values(side(step.next_obs, learner), mask)
        choices = exploration.epsilon_greedy_weights(offered, 0.0, masked=False)  # only the best have any weight
        next_q = exploration.mean_value(choices, side(step.next_obs, 1 - learner), masked=False)
        td = TDStep(
            cell=(2 * without_mask(step.obs) + learner) * state.pair.shape[-1] + step.action,
            value=short_axis.pick(side(step.obs, learner), step.action),
            reward=step.reward,
            target=returns.td_target(step.reward, next_q, step.terminated, self.gamma),
            done=step.done,
        )
        pair, state = self.update(state.pair, state, td, clock)
        return self.visit(state._replace(pair=pair), envs, step), self.metrics(step, td, "mean_q")


def _mean(pair: Array) -> Array:
    return (pair[..., 0, :] + pair[..., 1, :]) / 2
