"""Learning the state values of a given policy: TD(0), n-step TD, TD(λ) and Monte Carlo (Sutton, 1988)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.agents.policies import Policy
from jaxrl.agents.tabular.base import TabularAgent, TemporalDifference, WholeReturns
from jaxrl.core import keys, short_axis
from jaxrl.core.settings import require, setting
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch
from jaxrl.envs.spaces import Discrete
from jaxrl.envs.tabular.finite import as_array, checked_policy
from jaxrl.rl import exploration, returns, tables
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics
from jaxrl.rl.traces import Experience, Trace


class PredictionState(NamedTuple):
    values: Array  # [state]
    envs: EnvBatch
    trace: Trace
    updates: Array | None
    action_space: Discrete


class GivenPolicy(Policy):
    """Draws actions with the probabilities in a table of shape [state, action]; without a key, takes the likeliest."""

    probabilities: Array

    def act(self, carry: Any, obs: Array, key: Array | None) -> tuple[Any, Array]:
        weights = jnp.asarray(self.probabilities)[obs]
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
            states: Any = value.observation_space
            require(isinstance(states, Discrete), "target_policy must take Discrete observations.")
            value = value(np.arange(states.n))
        table = as_array(name, value)
        return table.astype(np.int32 if table.ndim == 1 and table.dtype.kind in "iu" else np.float32)

    def check(self, env: Env) -> None:
        super().check(env)
        if self.target_policy is not None:
            checked_policy(self.target_policy, env.observation_space.n, env.action_space.n)

    def init(self, env: Env, key: Array) -> PredictionState:
        values, updates = self.new_table(env.observation_space.n)
        envs = EnvBatch.start(env, key, self.num_envs)
        return PredictionState(values, envs, self.new_trace(values.size), updates, Discrete(env.action_space.n))

    def iterate(self, env: Env, state: PredictionState, key: Array, clock: Clock) -> tuple[PredictionState, Metrics]:
        action_key, step_key = keys.split(key)
        action = exploration.draw(action_key, self._probabilities(state.envs.obs, env.action_space.n))
        envs, step = state.envs.step(env, step_key, action)

        target = returns.td_target(step.reward, tables.rows(state.values, step.next_obs), step.terminated, self.gamma)
        now = Experience(
            step.obs, tables.rows(state.values, step.obs), step.reward, target.astype("float32"), step.done
        )
        values, state = self.update(state.values, state, now, clock)
        return state._replace(values=values, envs=envs), self.metrics(step, now, "mean_value")

    def policy(self, state: PredictionState) -> GivenPolicy:
        states = len(state.values)
        return GivenPolicy(
            observation_space=Discrete(states),
            action_space=state.action_space,
            probabilities=self._probabilities(jnp.arange(states), state.action_space.n),
        )

    def _probabilities(self, obs: Array, actions: int) -> Array:
        if self.target_policy is None:
            return jnp.full((len(obs), actions), 1 / actions, jnp.float32)
        rows = tables.rows(jnp.asarray(self.target_policy), obs)
        return rows if rows.ndim == 2 else jax.nn.one_hot(rows, actions, dtype=jnp.float32)


class TDPrediction(Prediction, TemporalDifference):
    """Learns a policy's state values by TD(0); by n-step TD with `n_step`; or by TD(λ) with `td_lambda`."""


class MonteCarloPrediction(Prediction, WholeReturns):
    """Learns a policy's state values from the whole return after every visit."""
