"""Learning the state values of a given policy: TD(0), n-step TD, TD(λ) and Monte Carlo (Sutton, 1988)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.agents.policies import Policy
from jaxrl.agents.tabular.base import TabularAgent, TemporalDifference, WholeReturns, masked_space
from jaxrl.core import keys, short_axis
from jaxrl.core.settings import require, setting
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch
from jaxrl.envs.masks import action_mask, has_action_mask, without_mask
from jaxrl.envs.spaces import Discrete, Space, narrow
from jaxrl.envs.tabular.finite import (
    FiniteEnv,
    as_array,
    checked_policy,
    legal_probabilities,
    require_legal_policy,
    table_shape,
)
from jaxrl.rl import exploration, returns, tables
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics
from jaxrl.rl.traces import TDStep, Trace


class PredictionState(NamedTuple):
    values: Array  # [state]
    envs: EnvBatch
    trace: Trace
    updates: Array | None
    action_space: Discrete
    observation_space: Space | None = None  # where it has an action mask


class GivenPolicy(Policy):
    """Draws actions with the probabilities in a table of shape [state, action]; without a key, takes the likeliest."""

    probabilities: Array | None
    followed: Policy | None = None  # in place of the table: one whose greedy action depends on a mask

    def weights(self, obs: Any) -> Array:
        """The probability of each action for a batch of observations, with none for those that they forbid."""
        if self.followed is not None:
            return _probabilities(self.followed, obs, narrow(self.action_space, Discrete).n)
        return legal_probabilities(jnp.asarray(self.probabilities)[without_mask(obs)], action_mask(obs))

    def act(self, carry: Any, obs: Any, key: Array | None) -> tuple[Any, Array]:
        weights = self.weights(obs)
        return carry, short_axis.argmax(weights) if key is None else exploration.draw(key, weights)


class Prediction(TabularAgent):
    """Follows `target_policy`, and moves the value of each state that it visits toward the return from there."""

    target_policy: Any = setting(
        None, "An action for each state, [state, action] probabilities, or a trained policy; none acts at random."
    )

    def convert(self, name: str, value: Any) -> Any:
        if name != "target_policy" or value is None:
            return super().convert(name, value)
        if isinstance(value, Policy):
            require(not jax.tree.leaves(value.init()), "target_policy must be a policy without memory.")
            if has_action_mask(space := value.observation_space):
                return value  # its actions depend on the masks, which only the environment knows
            require(isinstance(space, Discrete), "target_policy must take Discrete observations.")
            value = value(np.arange(narrow(space, Discrete).n))
        table = as_array(name, value)
        return table.astype(np.int32 if table.ndim == 1 and table.dtype.kind in "iu" else np.float32)

    def check(self, env: Env) -> None:
        super().check(env)
        if isinstance(self.target_policy, Policy):
            self.target_policy.check(env)
        elif self.target_policy is not None:
            table = checked_policy(self.target_policy, *table_shape(env))
            if isinstance(finite := env.unwrapped, FiniteEnv) and table_shape(finite) == table_shape(env):
                require_legal_policy(table, finite)

    def init(self, env: Env, key: Array) -> PredictionState:
        states, actions = table_shape(env)
        values, updates = self.init_table(states)
        envs = EnvBatch.start(env, key, self.num_envs)
        return PredictionState(values, envs, self.init_trace(states), updates, Discrete(actions), masked_space(env))

    def iterate(self, env: Env, state: PredictionState, key: Array, clock: Clock) -> tuple[PredictionState, Metrics]:
        action_key, step_key = keys.split(key)
        action = exploration.draw(action_key, _probabilities(self.target_policy, state.envs.obs, state.action_space.n))
        envs, step = state.envs.step(env, step_key, action)

        cell, next_value = without_mask(step.obs), tables.rows(state.values, without_mask(step.next_obs))
        target = returns.td_target(step.reward, next_value, step.terminated, self.gamma)
        td = TDStep(cell, tables.rows(state.values, cell), step.reward, target.astype("float32"), step.done)
        values, state = self.update(state.values, state, td, clock)
        return state._replace(values=values, envs=envs), self.metrics(step, td, "mean_value")

    def policy(self, state: PredictionState) -> GivenPolicy:
        states, target = len(state.values), self.target_policy
        is_policy = isinstance(target, Policy)
        return GivenPolicy(
            observation_space=state.observation_space or Discrete(states),
            action_space=state.action_space,
            probabilities=None if is_policy else _probabilities(target, jnp.arange(states), state.action_space.n),
            followed=target if is_policy else None,
        )


class TDPrediction(Prediction, TemporalDifference):
    """Learns a policy's state values by TD(0); by n-step TD with `n_step`; or by TD(λ) with `td_lambda`."""


class MonteCarloPrediction(Prediction, WholeReturns):
    """Learns a policy's state values from the whole return after every visit."""


def _probabilities(target_policy: Any, obs: Any, actions: int) -> Array:
    """Those of every action, as [copy, action], for each form of `target_policy`."""
    states = without_mask(obs)
    if target_policy is None:
        rows = jnp.full((len(states), actions), 1 / actions, jnp.float32)
    elif isinstance(target_policy, Policy):
        _, rows = target_policy.act(target_policy.init(), obs, None)
    else:
        rows = tables.rows(jnp.asarray(target_policy), states)
    rows = rows if rows.ndim == 2 else jax.nn.one_hot(rows, actions, dtype=jnp.float32)
    return legal_probabilities(rows, action_mask(obs))
