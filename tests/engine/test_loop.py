"""The training loop's own promises, shown on an agent that only counts."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl.core.compiling import peak_bytes
from jaxrl.engine import loop
from tests import probes

KEY, ENV = jax.random.key(0), probes.OneReward()
traces = []


class Tally(jaxrl.Agent):
    def init(self, env, key):
        return {"iterations": jnp.int32(0), "noise": jnp.float32(0)}

    def iterate(self, env, state, key, clock):
        traces.append(self)
        noise = state["noise"] + self.learning_rate * jax.random.uniform(key)
        late = jaxrl.Mean(2.0 * (clock.progress >= 0.5), clock.progress >= 0.5)
        metrics = {"progress": clock.progress, "late": late, "one": 1.0}
        return {"iterations": state["iterations"] + 1, "noise": noise}, metrics

    def policy(self, state):
        spaces = {"observation_space": jaxrl.Discrete(2), "action_space": jaxrl.Discrete(2)}
        return jaxrl.TablePolicy(**spaces, q=jnp.zeros((2, 2)))


def test_the_budget_is_rounded_up_to_one_iteration_and_no_more():
    state, curve = jaxrl.fit(Tally(num_envs=64), ENV, KEY, steps=10_000, log_points=40)
    assert state["iterations"] == 157
    assert curve["step"][-1] == 157 * 64
    assert len(curve["step"]) == len(curve["one"]) == 40


def test_logging_changes_neither_randomness_nor_schedules():
    states, curves = zip(*(jaxrl.fit(Tally(), ENV, KEY, steps=10_000, log_points=points) for points in (1, 4)))
    assert states[0] == states[1]
    np.testing.assert_allclose(curves[1]["progress"], [0.125, 0.375, 0.625, 0.875], atol=1e-3)
    np.testing.assert_array_equal(curves[1]["late"], [np.nan, np.nan, 2, 2])


def test_cutting_a_run_into_chunks_changes_no_bit():
    edges, advance = loop.log_edges(10_000, 4), jax.jit(loop.advance)

    def run_through(*stops):
        run = loop.start(Tally(), ENV, KEY, 4)
        for first, last in zip((0, *stops), stops):
            run = advance(Tally(), ENV, KEY, run, edges, first, last)
        return jax.tree.leaves(run)

    assert all(map(np.array_equal, run_through(10_000), run_through(1, 2500, 4097, 9999, 10_000)))


def test_sums_do_not_stall_on_long_runs():
    _, curve = jaxrl.fit(Tally(), ENV, KEY, steps=2**25, log_points=1)
    assert curve["progress"][0] == pytest.approx(0.5, abs=1e-3)


def test_step_counts_pass_32_bits():
    result = jaxrl.train(Tally(num_envs=4096), ENV, steps=2**31 - 10 + 4096)
    assert result.runs.steps[0] == result.curves.step.iloc[-1] == 2**31 + 4096
    assert result.curves.progress.is_monotonic_increasing
    assert result.curves.progress.iloc[-1] == pytest.approx(0.99, abs=1e-3)
    assert jaxrl.train(Tally(num_envs=2**31 - 10), ENV, steps=2**31).runs.steps[0] == 2 * (2**31 - 10)
    with pytest.raises(jaxrl.InputError, match="raise num_envs"):
        jaxrl.fit(Tally(), ENV, KEY, steps=2**31)


def test_chunks_and_new_values_cost_one_trace_a_call_and_no_second_compile(caplog, monkeypatch):
    monkeypatch.setattr("jaxrl.core.tracing.TRACES_BETWEEN_CLEANUPS", 10**9)
    traces.clear()
    jaxrl.sweep(Tally(num_envs=3), ENV, {"learning_rate": [0.5, 0.25]}, steps=30_000, evaluations=3)
    with jax.log_compiles():
        jaxrl.sweep(Tally(num_envs=3), ENV, {"learning_rate": [1, 2]}, steps=90_000, seeds=[5], evaluations=3)
    assert len(traces) == 2
    assert [message for message in caplog.messages if "Compiling" in message] == []


def test_fit_works_under_jit_and_vmap():
    def final_noise(rate, key):
        return jaxrl.fit(Tally(learning_rate=rate), ENV, key, steps=100)[0]["noise"]

    noise = jax.jit(jax.vmap(final_noise, (0, None)))(jnp.array([1.0, 2.0]), KEY)
    assert noise[1] == 2 * noise[0] == pytest.approx(100, abs=20)


def test_fit_with_a_seeds_key_is_that_seeds_run():
    state, _ = jaxrl.fit(Tally(), ENV, jax.random.key(3), steps=100)
    assert jaxrl.train(Tally(), ENV, steps=100, seeds=[3]).state(0)["noise"] == state["noise"]


def test_compiled_memory_does_not_grow_with_steps():
    def memory(steps):
        program = jax.jit(lambda key: jaxrl.fit(jaxrl.QLearning(), "Pits-v0", key, steps=steps))
        return peak_bytes(program.lower(KEY).compile())

    assert memory(1e6) == memory(1e9)


def test_a_state_that_changes_its_type_is_named():
    class Drifting(Tally):
        def iterate(self, env, state, key, clock):
            return state | {"iterations": state["iterations"] + 0.5}, {}

    with pytest.raises(jaxrl.InputError, match=r"iterations.*from int32\[\] to float32"):
        jaxrl.train(Drifting(), ENV, steps=10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: jaxrl.fit(jaxrl.PPO(), env, 0, steps=1), r"jax.random.key\(0\)"),
        (lambda env: env.reset(3), r"jax.random.key\(3\)"),
        (lambda env: env.step(KEY, env.reset(KEY)[0], 2), "from 0 to 1, not 2"),
        (lambda env: jaxrl.rollout(env, jaxrl.PPO(), KEY, num_envs=1, num_steps=1), "not a PPO"),
        (lambda env: jaxrl.train("ppo", env, learning_rate=0.1), "learning_rate is a setting of the agent"),
    ],
)
def test_common_slips_are_named(call, message):
    with pytest.raises(jaxrl.InputError, match=message):
        call(jaxrl.make("CartPole-v1"))
