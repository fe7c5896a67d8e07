"""What all agents with a table share: a step size, and a trace that carries each target back in time."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl.agents.base import Agent, require_space
from jaxrl.core.settings import FRACTION, INT32_MAX, Range, require, setting, static
from jaxrl.envs.base import Env
from jaxrl.envs.batch import Transition
from jaxrl.envs.masks import check_mask_space, has_action_mask, space_without_mask
from jaxrl.envs.spaces import Discrete, Space
from jaxrl.envs.tabular.finite import table_shape
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics, episode_metrics
from jaxrl.rl.tables import Table
from jaxrl.rl.traces import EligibilityTrace, MonteCarloTrace, NStepTrace, TDStep, Trace


class TabularAgent(Agent):
    """Learns a table from one-step targets. Its state has the fields `envs`, `trace` and `updates`.

    An observation is `Discrete`, or a `Dict` of one `Discrete` entry and an `action_mask`.
    """

    learning_rate: float = setting(0.1, "Share of the way that an entry moves to its target.", FRACTION)
    visit_decay: float | None = setting(
        None, "An entry's n-th step is learning_rate / n ** visit_decay; none keeps it constant.", FRACTION
    )
    initial_value: float = setting(0.0, "Every entry's first value. An optimistic one makes all actions be tried.")

    def check(self, env: Env) -> None:
        if not isinstance(space_without_mask(env.observation_space), Discrete):
            advice = "use jaxrl.Discretize, or an agent such as DQN or PPO"
            if has_action_mask(env.observation_space):
                advice = f"beside action_mask there must be one Discrete entry, so {advice}"
            require_space(self, env, "observation", Discrete, advice)
        require_space(self, env, "action", Discrete, "PPO takes other kinds")
        check_mask_space(env.observation_space, env.action_space)
        states, actions = table_shape(env)
        require(2 * states * actions <= INT32_MAX, f"A table of {states:,} x {actions:,} is past the limit of 2**30.")

    def learned(self, state: Any) -> Any:
        return super().learned(state._replace(trace=None))

    def init_table(self, *shape: int) -> tuple[Array, Array | None]:
        """The first values, and their counts of updates if the step size needs them."""
        updates = None if self.visit_decay is None else jnp.zeros(shape, jnp.float32)
        return jnp.full(shape, self.initial_value, jnp.float32), updates

    def init_trace(self, cells: int) -> Trace:
        return None

    def update_trace(self, trace: Any, table: Table, td: TDStep, clock: Clock) -> tuple[Trace, Table]:
        """Learn from one step."""
        return None, table.update(td.cell, td.target - td.value)

    def update(self, values: Array, state: Any, td: TDStep, clock: Clock) -> tuple[Array, Any]:
        """The values after one step's learning, and `state` with its trace and counts brought up to date."""
        table = Table(values, state.updates, self.learning_rate, self.visit_decay)
        trace, table = self.update_trace(state.trace, table, td, clock)
        return table.values, state._replace(trace=trace, updates=table.updates)

    def metrics(self, step: Transition, td: TDStep, value_name: str) -> Metrics:
        return episode_metrics(step) | {
            "td_error": jnp.abs(td.target - td.value).mean(),
            value_name: td.value.mean(),
        }


def masked_space(env: Env) -> Space | None:
    """The observation space if it has a mask, for a state to keep. Any other follows from the table's shape."""
    return env.observation_space if has_action_mask(env.observation_space) else None


class TemporalDifference(TabularAgent):
    """Learns from one-step returns, from n-step returns, or from λ-returns."""

    n_step: int = static(1, "Rewards in a target before it bootstraps.", Range(1, 10_000))
    td_lambda: float | None = setting(None, "Decay of the eligibility traces, λ; none for no traces.", FRACTION)
    replacing_traces: bool = static(True, "A visit sets its trace to 1, rather than adding 1.")

    def validate(self) -> None:
        super().validate()
        self.require_effect(self.td_lambda is not None, "without td_lambda", "replacing_traces")
        require(self.n_step == 1 or self.td_lambda is None, "Give n_step or td_lambda, not both.")

    def init_trace(self, cells: int) -> Trace:
        if self.td_lambda is not None:
            return EligibilityTrace.init(cells, self.num_envs)
        return NStepTrace.init(self.n_step, self.num_envs) if self.n_step > 1 else None

    def update_trace(self, trace: Any, table: Table, td: TDStep, clock: Clock) -> tuple[Trace, Table]:
        if self.td_lambda is not None:
            return trace.update(table, td, self.gamma * self.td_lambda, self.replacing_traces)
        if self.n_step > 1:
            return trace.update(table, td, self.gamma)
        return super().update_trace(trace, table, td, clock)


class WholeReturns(TabularAgent):
    """Learns from the whole return after every visit. Only an episode that is cut short bootstraps."""

    horizon: int = static(1000, "Steps after which a return is cut short, and bootstraps.", Range(1, 1_000_000))

    def validate(self) -> None:
        super().validate()
        require(self.horizon * self.num_envs <= 2**28, "horizon times num_envs is past the limit of 2**28.")

    def init_trace(self, cells: int) -> Trace:
        return MonteCarloTrace.init(self.horizon, self.num_envs)

    def update_trace(self, trace: Any, table: Table, td: TDStep, clock: Clock) -> tuple[Trace, Table]:
        return trace.update(table, td, self.gamma, clock.iteration)
