"""What the agents that learn a table of action values share: their state, their exploring and their policy."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxrl.agents.policies import TablePolicy
from jaxrl.agents.tabular.base import TabularAgent, masked_space
from jaxrl.core import keys, short_axis, trees
from jaxrl.core.settings import FRACTION, NON_NEGATIVE, Range, setting, static
from jaxrl.envs.base import Env
from jaxrl.envs.batch import EnvBatch, Transition
from jaxrl.envs.masks import action_mask, without_mask
from jaxrl.envs.spaces import Discrete, Space
from jaxrl.envs.tabular.finite import table_shape
from jaxrl.rl import exploration, returns, tables
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics
from jaxrl.rl.traces import TDStep, Trace

# Each rule's own settings.
RULES = {
    "epsilon-greedy": ("epsilon", "epsilon_start", "exploration_fraction"),
    "softmax": ("temperature",),
    "ucb": ("bonus",),
    "novelty": ("bonus",),
}


class TableState(NamedTuple):
    """Tables are [state, action]. What the agent's settings do not call for is None."""

    q: Array
    envs: EnvBatch
    trace: Trace = None
    updates: Array | None = None
    visits: Array | None = None
    novelty: Array | None = None
    action: Array | None = None  # SARSA's next one, which its last target counted on
    observation_space: Space | None = None  # where it has an action mask


class SoftmaxPolicy(TablePolicy):
    """Greedy without a key, and a softmax over the values with one."""

    temperature: float = 1.0

    def act(self, carry: Any, obs: Any, key: Array | None) -> tuple[Any, Array]:
        if key is None:
            return super().act(carry, obs, None)
        return carry, exploration.draw(key, exploration.softmax_weights(self.values(obs), self.temperature))


class TableControl(TabularAgent):
    """A subclass gives `iterate`: `explore`, take a step, work out the next state's value, and `learn`."""

    exploration: str = static("epsilon-greedy", "How actions are chosen while learning.", tuple(RULES))
    epsilon: float = setting(0.1, "Final probability of a random action.", FRACTION)
    epsilon_start: float = setting(1.0, "First probability of a random action.", FRACTION)
    exploration_fraction: float = setting(0.0, "Share of the run over which ε falls; 0 keeps it at epsilon.", FRACTION)
    temperature: float = setting(1.0, "For softmax: the gap in value that makes an action e times rarer.", Range(1e-30))
    bonus: float = setting(1.0, "For ucb and novelty: the weight of the bonus, in units of value.", NON_NEGATIVE)

    def validate(self) -> None:
        super().validate()
        unused = (name for names in RULES.values() for name in names if name not in RULES[self.exploration])
        self.require_effect(False, f"with exploration={self.exploration!r}", *unused)
        self.require_effect(self.exploration_fraction > 0, "with exploration_fraction=0", "epsilon_start")

    def init(self, env: Env, key: Array) -> Any:
        q, updates = self.init_table(*table_shape(env))
        visits = jnp.zeros_like(q) if self.exploration in ("ucb", "novelty") else None
        novelty = jnp.ones_like(q) if self.exploration == "novelty" else None
        envs, trace = EnvBatch.start(env, key, self.num_envs), self.init_trace(q.size)
        return TableState(q, envs, trace, updates, visits, novelty, observation_space=masked_space(env))

    def values(self, state: Any, obs: Any) -> Array:
        """The value of every action in each copy, as [copy, action]; -inf for a forbidden one."""
        return legal_rows(state.q, obs)

    def weights(self, state: Any, obs: Any, clock: Clock) -> Array:
        """For each copy, weights in proportion to the probabilities with which it explores."""
        values, epsilon, masked = self.values(state, obs), 0.0, state.observation_space is not None
        match self.exploration:
            case "softmax":
                return exploration.softmax_weights(values, self.temperature)
            case "ucb":
                values = exploration.upper_bounds(
                    values, tables.rows(state.visits, without_mask(obs)), self.bonus, masked
                )
            case "novelty":
                values += self.bonus * tables.rows(state.novelty, without_mask(obs))
            case _:
                epsilon = clock.decay(self.epsilon_start, self.epsilon, self.exploration_fraction)  # type: ignore[assignment]
        return exploration.epsilon_greedy_weights(values, epsilon, masked)

    def explore(self, key: Array, state: Any, obs: Any, clock: Clock) -> Array:
        return exploration.draw(key, self.weights(state, obs, clock))

    def expected_value(self, state: Any, obs: Any, clock: Clock) -> Array:
        """The mean value of the actions that `explore` takes."""
        masked = state.observation_space is not None
        return exploration.mean_value(self.weights(state, obs, clock), self.values(state, obs), masked)

    def act(self, env: Env, state: Any, key: Array, clock: Clock) -> tuple[EnvBatch, Transition]:
        """Take one exploring step in each copy."""
        action_key, step_key = keys.split(key)
        return state.envs.step(env, step_key, self.explore(action_key, state, state.envs.obs, clock))

    def learn(
        self, state: TableState, envs: EnvBatch, step: Transition, next_q: Array, clock: Clock, greedy: bool = False
    ) -> tuple[TableState, Metrics]:
        """Learn from `step`, after which the copies are `envs`. `greedy` learns of a policy that never explores."""
        values = self.values(state, step.obs)
        td = TDStep(
            cell=without_mask(step.obs) * values.shape[-1] + step.action,
            value=short_axis.pick(values, step.action),
            reward=step.reward,
            target=returns.td_target(step.reward, next_q, step.terminated, self.gamma).astype(jnp.float32),
            done=step.done,
            best=short_axis.maximum(values) if greedy else None,
        )
        q, state = self.update(state.q, state, td, clock)
        return self.visit(state._replace(q=q), envs, step), self.metrics(step, td, "mean_q")

    def visit(self, state: Any, envs: EnvBatch, step: Transition) -> Any:
        """`state` moved on to `envs`, with `step` counted if the exploration rule counts."""
        if state.visits is not None:
            cell = without_mask(step.obs) * state.visits.shape[-1] + step.action
            state = state._replace(visits=tables.count(state.visits, cell))
        if state.novelty is not None:
            # Novelty runs on into the next episode, or the agent would shun every ending, its goal included.
            ahead = legal_rows(state.novelty, trees.select(step.terminated, envs.obs, step.next_obs))
            target = exploration.novelty_target(tables.entries(state.visits, cell), short_axis.maximum(ahead))
            change = target - tables.entries(state.novelty, cell)
            state = state._replace(novelty=tables.add_mean(state.novelty, cell, change))
        return state._replace(envs=envs)

    def policy(self, state: Any) -> TablePolicy:
        states, actions = state.q.shape
        observations = state.observation_space or Discrete(states)
        table: dict[str, Any] = {"observation_space": observations, "action_space": Discrete(actions), "q": state.q}
        if self.exploration == "softmax":
            return SoftmaxPolicy(**table, temperature=self.temperature)
        return TablePolicy(**table, epsilon=self.epsilon if self.exploration == "epsilon-greedy" else 0.0)


def legal_rows(table: Array, obs: Any) -> Array:
    """The rows of a [state, action] table for a batch of observations, with -inf for the actions that they forbid."""
    return exploration.mask_values(tables.rows(table, without_mask(obs)), action_mask(obs))
