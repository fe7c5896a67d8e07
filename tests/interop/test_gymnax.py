from importlib.metadata import version

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax.wrappers.purerl import FlattenObservationWrapper

import jaxrl
from jaxrl.core import trees

KEY = jax.random.key(0)
QUICK = ["Breakout-MinAtar", "DiscountingChain-bsuite"]
# MNISTBandit downloads its data, and gymnax 0.0.9 cannot step its own SimpleBandit.
LEFT_OUT = ["MNISTBandit-bsuite", *(["SimpleBandit-bsuite"] if version("gymnax") == "0.0.9" else [])]
OTHERS = [name for name in gymnax.registered_envs if name not in QUICK + LEFT_OUT]


def rollout(env, action, steps):
    return jax.device_get(jaxrl.rollout(env, lambda obs, key: jnp.asarray(action), KEY, num_envs=1, num_steps=steps))


@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.slow) for name in OTHERS)])
def test_steps_as_gymnax_does(name):
    source, params = gymnax.make(name)
    params = params.replace(max_steps_in_episode=type(params.max_steps_in_episode)(12))
    env = jaxrl.from_gymnax(source, params)

    def both(state, key):
        action = env.action_space.sample(jax.random.fold_in(key, 7))
        obs, _, reward, *flags, _ = source.step(key, state.inner, action, params)
        after, step = env.step(jax.random.split(key)[0], state, action)  # the half that gymnax steps with
        state = trees.select(step.terminated | step.truncated, env.reset(key)[0], after)
        return state, (step, env.observation_space.contains(step.obs), obs, reward, flags)

    walk = jax.jit(lambda key: jax.lax.scan(both, env.reset(key)[0], jax.random.split(key, 60))[1])
    step, is_inside, obs, reward, flags = jax.device_get(walk(KEY))
    done = step.terminated | step.truncated
    assert done.any() and is_inside.all()
    np.testing.assert_array_equal(done, np.any(flags, axis=0))
    np.testing.assert_allclose(step.reward, reward.ravel(), rtol=1e-5)
    np.testing.assert_allclose(step.obs[~done], obs[~done], rtol=1e-5, atol=1e-6)
    if len(flags) == 2:  # gymnax 1.x tells the two endings apart itself, but takes every horizon for a time limit
        np.testing.assert_array_equal(
            [step.terminated, step.truncated], [flags[0] | flags[1] & env.finite_horizon, flags[1]]
        )


@pytest.mark.slow
@pytest.mark.parametrize("name", [*QUICK, "Acrobot-v1", "DeepSea-bsuite", "MemoryChain-bsuite"])
def test_conforms(name):
    jaxrl.check_env(jaxrl.from_gymnax(name), num_envs=4, num_steps=60)


def test_a_time_limit_truncates_and_shows_the_last_observation():
    steps = rollout(jaxrl.from_gymnax("DiscountingChain-bsuite", max_steps=4, finite_horizon=False), 0, 5)
    assert not steps.terminated.any()
    assert steps.truncated.ravel().tolist() == [False, False, False, True, False]
    # The second entry is the share of the episode that has passed.
    assert steps.next_obs[:, 0, 1].tolist() == [0.25, 0.5, 0.75, 1, 0.25]
    assert steps.obs[4, 0, 1] == 0


HORIZONS = [
    "DiscountingChain-bsuite",
    "BernoulliBandit-misc",
    "GaussianBandit-misc",
    "MetaMaze-misc",
    "PointRobot-misc",
]


@pytest.mark.parametrize("name", [*HORIZONS, "Freeway-MinAtar", "Pendulum-v1", "Reacher-misc", "Swimmer-misc"])
def test_a_horizon_that_is_part_of_the_task_terminates(name):
    steps = jaxrl.rollout(jaxrl.from_gymnax(name, max_steps=3), None, KEY, num_envs=1, num_steps=4)
    assert steps.done.ravel().tolist() == [False, False, True, False]
    assert steps.terminated.ravel().tolist() == [False, False, name in [*HORIZONS, "Freeway-MinAtar"], False]


def test_any_horizon_can_be_made_part_of_the_task():
    finite, usual = (jaxrl.from_gymnax("Pendulum-v1", max_steps=3, finite_horizon=flag) for flag in (True, None))
    assert rollout(finite, [0.0], 4).terminated.ravel().tolist() == [False, False, True, False]
    assert type(finite).__qualname__ != type(usual).__qualname__  # by which a folder knows its environment


@pytest.mark.parametrize(("name", "length"), [("Catch-bsuite", 9), ("Breakout-MinAtar", None)])
def test_a_true_ending_is_one_even_at_the_limit(name, length):
    env = jaxrl.from_gymnax(name)
    steps = rollout(env, 0, 40)
    assert steps.terminated.any() and not steps.truncated.any()
    length = length or int(steps.terminated.argmax()) + 1

    early, exact = (rollout(env.replace(max_steps=limit), 0, 40) for limit in (length - 1, length))
    assert early.truncated[length - 2] and not early.terminated[length - 2]
    assert exact.truncated[length - 1] and exact.terminated[length - 1]


def test_the_limit_can_be_raised_or_removed():
    env = jaxrl.from_gymnax("Pendulum-v1")
    assert env.max_steps == 200
    assert rollout(env.replace(max_steps=250), [0.0], 260).done.nonzero()[0].tolist() == [249]
    assert not rollout(env.replace(max_steps=None), [0.0], 260).done.any()


def test_params_become_settings():
    source, params = gymnax.make("Pendulum-v1")
    env = jaxrl.from_gymnax(source, params.replace(g=3.0, max_steps_in_episode=50), max_torque=0.5)
    assert (env.g, env.max_steps) == (3, 50)
    assert env.params == params.replace(g=3.0, max_steps_in_episode=50, max_torque=0.5)
    assert env.action_space == jaxrl.Box(-0.5, 0.5, (1,))
    torques = jaxrl.from_gymnax("Acrobot-v1", available_torque=[-2.0, 0.0, 2.0]).params.available_torque
    assert torques.tolist() == [-2, 0, 2]


def test_cartpoles_derived_constants_follow_its_physics():
    env = jaxrl.from_gymnax("CartPole-v1", masspole=1)
    rest = jax.tree.map(jnp.zeros_like, jax.eval_shape(env.reset, KEY)[0])
    np.testing.assert_allclose(jax.jit(env.step)(KEY, rest, 1)[1].obs, [0, 0.16, 0, -0.24], atol=1e-6)
    assert env.replace(masscart=2, total_mass=7).total_mass == 7


def test_states_keep_their_types_in_64_bit_mode():
    with jax.enable_x64(True):
        for name in ("CartPole-v1", "Catch-bsuite", "DeepSea-bsuite"):
            env = jaxrl.from_gymnax(name)
            state, obs = jax.eval_shape(env.reset, KEY)
            after, step = jax.eval_shape(env.step, KEY, state, env.action_space.example())
            assert trees.difference((state, obs, env.observation_space.example()), (after, step.obs, obs)) is None


def test_a_sweep_over_params_learns_saves_and_refuses_another_environment(tmp_path):
    def run(size):
        env = jaxrl.from_gymnax(*gymnax.make("DeepSea-bsuite", size=size))
        agent = jaxrl.PPO(hidden=(), learning_rate=0.1, rollout_steps=16, epochs=1, minibatches=1)
        space = {"env.unscaled_move_cost": [0.1, 0.4]}
        return env, jaxrl.sweep(agent, env, space, steps=6_400, out=tmp_path, progress=False)

    env, result = run(size=2)
    np.testing.assert_allclose(result.runs.score, [0.9, 0.6], atol=1e-5)  # the treasure, less the cost of reaching it
    loaded = jaxrl.load(tmp_path, like=env)
    assert loaded.env(run=1) == env.replace(unscaled_move_cost=0.4)
    assert loaded.policy(run=1)(env.reset(KEY)[1]) == env.source.action_mapping[0, 0]  # the move to the right
    assert run(size=2)[1].timing.steps == 0
    with pytest.raises(jaxrl.InputError, match="holds a sweep with env .*GymnaxDeepSea"):
        run(size=3)


def test_a_board_is_drawn():
    env = jaxrl.from_gymnax("Breakout-MinAtar")
    state = jax.jit(env.reset)(KEY)[0]
    first, second = env.render(state, size=64), env.render(jax.jit(env.step)(KEY, state, 1)[0], size=64)
    assert first.shape == (64, 64, 3) and (first != second).any()
    with pytest.raises(jaxrl.InputError, match="cannot be rendered"):
        jaxrl.from_gymnax("Pendulum-v1").render(state)


def test_bad_input_is_refused():
    source, params = gymnax.make("CartPole-v1")

    class Doubled(type(source)):
        def step(self, *arguments):
            obs, state, reward, *rest = super().step(*arguments)
            return obs, state, 2 * reward, *rest

    for arguments, settings, message in [
        (["Breakout"], {}, "did you mean 'Breakout-MinAtar'"),
        ([(source, params)], {}, "takes a name, or an environment"),
        ([source, {"length": 1.0}], {}, "EnvParams"),
        ([source], {"lenght": 1.0}, "did you mean 'length'"),
        ([source], {"length": "long"}, "must be a number"),
        ([FlattenObservationWrapper(source), params], {}, "FlattenObservationWrapper wraps"),
        ([Doubled()], {}, "Doubled wraps or overrides"),
    ]:
        with pytest.raises(jaxrl.InputError, match=message):
            jaxrl.from_gymnax(*arguments, **settings)
