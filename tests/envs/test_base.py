import functools

import jax
import jax.numpy as jnp
import pytest

import jaxrl
from tests import probes

KEY = jax.random.key(0)


def play(env, steps):
    state, _ = env.reset(KEY)
    for _ in range(steps):
        state, step = env.step(KEY, state, 0)
        yield step


def truncations(env, steps=4):
    return [bool(step.truncated) for step in play(env, steps)]


def test_a_time_limit_truncates_without_terminating_or_resetting():
    steps = [(int(step.obs), bool(step.terminated), bool(step.truncated)) for step in play(probes.Counter(), 3)]
    assert steps == [(1, False, False), (2, False, False), (3, False, True)]
    assert not any(truncations(probes.Counter(max_steps=None)))


def test_a_time_limit_can_be_swept():
    first = jax.vmap(lambda limit: next(play(probes.Counter(max_steps=limit), 1)).truncated)(jnp.array([1, 2]))
    assert first.tolist() == [True, False]


def test_an_environment_may_truncate_by_itself():
    class GivesUp(probes.Counter):
        def step(self, key, state, action):
            return state + 1, jaxrl.Step(state, 0, truncated=state == 0)

    assert truncations(GivesUp()) == [True, False, True, True]


def test_super_works_on_the_own_state_and_time_is_kept_once():
    class Doubled(probes.Counter):
        def step(self, key, state, action):
            return super().step(key, super().step(key, state, action)[0], action)

    class Heir(Doubled):
        pass

    for env in (Doubled(), Heir()):
        assert [int(step.obs) for step in play(env, 3)] == [2, 4, 6]
        assert truncations(env, 3) == [False, False, True]


def test_a_decorator_on_step_takes_effect():
    def pays_double(step):
        @functools.wraps(step)
        def decorated(*arguments):
            state, outcome = step(*arguments)
            return state, outcome._replace(reward=2 * outcome.reward)

        return decorated

    class Decorated(probes.Counter):
        @pays_double
        def step(self, key, state, action):
            return state, jaxrl.Step(state, 1.0)

    assert next(play(Decorated(), 1)).reward == 2


def test_steps_and_new_values_cost_one_trace():
    traces = []

    @jax.jit
    def step(env, state):
        traces.append(env)
        return env.step(KEY, state, 0)[0]

    for env in (probes.Counter(), probes.Counter(max_steps=1e2)):
        step(env, step(env, env.reset(KEY)[0]))
    assert len(traces) == 1


def test_a_step_without_its_state_is_refused():
    env = probes.Counter()
    with pytest.raises(jaxrl.InputError, match="takes a key, a state from reset or step, and an action"):
        env.step(KEY, env.reset(KEY), 0)


def test_a_wrapper_passes_settings_on():
    stacked = jaxrl.FrameStack(jaxrl.Wrapper(jaxrl.make("CartPole-v1"))).replace(length=0.7, frames=2, max_steps=900)
    assert stacked.unwrapped == jaxrl.make("CartPole-v1", length=0.7, max_steps=900)
    assert (stacked.frames, stacked.time_limit) == (2, 900)
    with pytest.raises(jaxrl.InputError, match="did you mean 'length'"):
        stacked.replace(lenght=1)
    with pytest.raises(jaxrl.InputError, match="wraps an environment"):
        jaxrl.Wrapper("CartPole-v1")


def test_the_shorter_of_two_time_limits_holds():
    for limit, expected in ((2, 2), (9, 3)):
        env = jaxrl.Wrapper(probes.Counter(), max_steps=limit)
        assert truncations(env).index(True) + 1 == env.time_limit == expected
    assert truncations(jaxrl.Wrapper(probes.Counter(), max_steps=2).replace(max_steps=4)).index(True) == 3
