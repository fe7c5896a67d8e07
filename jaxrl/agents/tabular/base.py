"""What all agents with a table share: a step size, and a trace that carries each target back in time."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxrl.agents.base import Agent, require_space
from jaxrl.core.settings import FRACTION, INT32_MAX, Range, require, setting, static
from jaxrl.envs.base import Env
from jaxrl.envs.batch import Transition
from jaxrl.envs.spaces import Discrete
from jaxrl.rl.clock import Clock
from jaxrl.rl.metrics import Metrics, episode_metrics
from jaxrl.rl.tables import Table
from jaxrl.rl.traces import Eligibility, Episodes, Experience, Trace, Window


class TabularAgent(Agent):
    """Learns a table from one-step targets. Its state has the fields `envs`, `trace` and `updates`."""

    learning_rate: float = setting(0.1, "Share of the way that an entry moves to its target.", FRACTION)
    visit_decay: float | None = setting(
        None, "An entry's n-th step is learning_rate / n ** visit_decay; none keeps it constant.", FRACTION
    )
    initial_value: float = setting(0.0, "Every entry's first value. An optimistic one makes all actions be tried.")

    def check(self, env: Env) -> None:
        require_space(self, env, "observation", Discrete, "use jaxrl.Discretize, or an agent such as DQN or PPO")
        require_space(self, env, "action", Discrete, "PPO takes continuous ones")
        states, actions = env.observation_space.n, env.action_space.n
        require(2 * states * actions <= INT32_MAX, f"A table of {states:,} x {actions:,} is past the limit of 2**30.")

    def learned(self, state: Any) -> Any:
        return super().learned(state._replace(trace=None))

    def new_table(self, *shape: int) -> tuple[Array, Array | None]:
        """The first values, and their counts of updates if the step size needs them."""
        updates = None if self.visit_decay is None else jnp.zeros(shape, jnp.float32)
        return jnp.full(shape, self.initial_value, jnp.float32), updates

    def new_trace(self, cells: int) -> Trace:
        return None

    def assign_credit(self, trace: Any, table: Table, now: Experience, clock: Clock) -> tuple[Trace, Table]:
        """Learn from one step."""
        return None, table.moved(now.cell, now.target - now.value)

    def update(self, values: Array, state: Any, now: Experience, clock: Clock) -> tuple[Array, Any]:
        """The values after one step's learning, and `state` with its trace and counts brought up to date."""
        table = Table(values, state.updates, self.learning_rate, self.visit_decay)
        trace, table = self.assign_credit(state.trace, table, now, clock)
        return table.values, state._replace(trace=trace, updates=table.updates)

    def metrics(self, step: Transition, now: Experience, value_name: str) -> Metrics:
        return episode_metrics(step) | {
            "td_error": jnp.abs(now.target - now.value).mean(),
            value_name: now.value.mean(),
        }


class TemporalDifference(TabularAgent):
    """Learns from one-step returns, from n-step returns, or from λ-returns."""

    n_step: int = static(1, "Rewards in a target before it bootstraps.", Range(1, 10_000))
    td_lambda: float | None = setting(None, "Decay of the eligibility traces, λ; none for no traces.", FRACTION)
    replacing_traces: bool = static(True, "A visit sets its trace to 1, rather than adding 1.")

    def validate(self) -> None:
        super().validate()
        self.require_effect(self.td_lambda is not None, "without td_lambda", "replacing_traces")
        require(self.n_step == 1 or self.td_lambda is None, "Give n_step or td_lambda, not both.")

    def new_trace(self, cells: int) -> Trace:
        if self.td_lambda is not None:
            return Eligibility.empty(cells, self.num_envs)
        return Window.empty(self.n_step, self.num_envs) if self.n_step > 1 else None

    def assign_credit(self, trace: Any, table: Table, now: Experience, clock: Clock) -> tuple[Trace, Table]:
        if self.td_lambda is not None:
            return trace.learn(table, now, self.gamma * self.td_lambda, self.replacing_traces)
        if self.n_step > 1:
            return trace.learn(table, now, self.gamma)
        return super().assign_credit(trace, table, now, clock)


class WholeReturns(TabularAgent):
    """Learns from the whole return after every visit. Only an episode that is cut short bootstraps."""

    horizon: int = static(1000, "Steps after which a return is cut short, and bootstraps.", Range(1, 1_000_000))

    def validate(self) -> None:
        super().validate()
        require(self.horizon * self.num_envs <= 2**28, "horizon times num_envs is past the limit of 2**28.")

    def new_trace(self, cells: int) -> Trace:
        return Episodes.empty(self.horizon, self.num_envs)

    def assign_credit(self, trace: Any, table: Table, now: Experience, clock: Clock) -> tuple[Trace, Table]:
        return trace.learn(table, now, self.gamma, clock.iteration)
