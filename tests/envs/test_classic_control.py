"""The five classic-control environments against the real Gymnasium."""

import itertools
import math
import types

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl

STATES = 10_000
KEY = jax.random.key(0)
CAR = {"min_position": -1.5, "max_position": 0.9, "max_speed": 0.1, "goal_position": 0.3, "goal_velocity": 0.02}
CHANGED = {
    "CartPole-v1": {
        "gravity": 3.7,
        "masscart": 2.5,
        "masspole": 0.8,
        "length": 0.9,
        "force_mag": 17.0,
        "tau": 0.035,
        "theta_threshold_radians": 1.1,
        "x_threshold": 1.6,
        "kinematics_integrator": "semi-implicit",
        "sutton_barto_reward": True,
    },
    "Acrobot-v1": {
        "dt": 0.1,
        "g": 6.0,
        "LINK_LENGTH_1": 1.3,
        "LINK_MASS_1": 0.7,
        "LINK_MASS_2": 1.6,
        "LINK_COM_POS_1": 0.8,
        "LINK_COM_POS_2": 0.35,
        "LINK_MOI": 1.4,
        "MAX_VEL_1": 7.0,
        "MAX_VEL_2": 11.0,
        "book_or_nips": "nips",
    },
    "MountainCar-v0": CAR | {"gravity": 0.004, "force": 0.003},
    "MountainCarContinuous-v0": CAR | {"gravity": 0.004, "power": 0.005, "min_action": -0.5, "max_action": 2.0},
    "Pendulum-v1": {"max_speed": 5.0, "max_torque": 3.5, "dt": 0.08, "g": 4.0, "m": 1.7, "l": 0.6},
}


def with_constant(method, old, new):
    """A method of Gymnasium's with another value for a constant that is written into its body."""
    code = method.__code__
    assert old in code.co_consts
    constants = tuple(new if constant == old else constant for constant in code.co_consts)
    return types.MethodType(types.FunctionType(code.replace(co_consts=constants), method.__globals__), method.__self__)


def reference(name, settings):
    theirs = gymnasium.make(name).unwrapped
    for setting, value in settings.items():
        if (name, setting) == ("Acrobot-v1", "g"):
            theirs._dsdt = with_constant(theirs._dsdt, 9.8, value)
        elif (name, setting) == ("MountainCarContinuous-v0", "gravity"):
            theirs.step = with_constant(theirs.step, 0.0025, value)
        else:
            attribute = "_sutton_barto_reward" if setting == "sutton_barto_reward" else setting
            assert hasattr(theirs, attribute)
            setattr(theirs, attribute, value)
    if name == "CartPole-v1":
        theirs.total_mass, theirs.polemass_length = theirs.masspole + theirs.masscart, theirs.masspole * theirs.length
    return theirs


def whole_space(name, env, rng):
    """Every corner and centre of the state space, then states on its faces, then states anywhere in it."""
    if name.startswith("MountainCar"):
        low, high = env.observation_space.low, env.observation_space.high
    else:
        high = {
            "CartPole-v1": lambda: [1.2 * env.x_threshold, 10, math.pi, 10],
            "Acrobot-v1": lambda: [math.pi, math.pi, env.MAX_VEL_1, env.MAX_VEL_2],
            "Pendulum-v1": lambda: [math.pi, env.max_speed],
        }[name]()
        low = np.negative(high)
    shares = rng.random((STATES, len(low)))
    shares[np.arange(2000), rng.integers(len(low), size=2000)] = rng.integers(2, size=2000)
    corners = np.array(list(itertools.product([0, 0.5, 1], repeat=len(low))))
    shares[: len(corners)] = corners
    return (low * (1 - shares) + high * shares).astype(np.float32)


def random_actions(env, rng, count):
    space = env.action_space
    if isinstance(space, jaxrl.Discrete):
        return rng.integers(space.n, size=count, dtype=np.int32)
    return rng.uniform(1.5 * space.low, 1.5 * space.high, (count, 1)).astype(np.float32)


def their_steps(theirs, states, actions):
    def step(state, action):
        theirs.state, theirs.steps_beyond_terminated = state.astype(np.float64), None
        return theirs.step(action)[:3]

    return [np.array(column) for column in zip(*map(step, states, actions))]


@jax.jit
def our_steps(env, states, actions):
    def step(numbers, action):
        start, _ = env.reset(KEY)
        return env.step(KEY, start._replace(inner=type(start.inner)(*numbers)), action)

    return jax.vmap(step)(states, actions)


@pytest.mark.parametrize("is_changed", [False, True], ids=["default", "changed"])
@pytest.mark.parametrize("name", CHANGED)
def test_one_step_from_anywhere_equals_gymnasium(name, is_changed):
    settings, rng = CHANGED[name] if is_changed else {}, np.random.default_rng(0)
    env, theirs = jaxrl.make(name, **settings), reference(name, settings)
    states, actions = whole_space(name, env, rng), random_actions(env, rng, STATES)
    _, step = our_steps(env, states, actions)
    obs, reward, terminated = their_steps(theirs, states, actions)

    allowed = 2e-6 * np.abs(obs).max(axis=0) + np.zeros_like(obs)
    if name == "Acrobot-v1":
        # A fast arm magnifies float32's rounding thousands of times in one step; allow what that does to Gymnasium.
        for _ in range(2):
            nudged = states * (1 + 2.0**-23 * rng.choice([-1, 1], states.shape))
            allowed += 100 * np.abs(their_steps(theirs, nudged, actions)[0] - obs).max(axis=1, keepdims=True)
        assert np.median(allowed) < 1e-3
    assert (np.abs(step.obs - obs) <= allowed).all()
    np.testing.assert_array_equal(step.terminated, terminated)
    np.testing.assert_allclose(step.reward, reward, rtol=1e-5, atol=1e-6)
    assert name == "Pendulum-v1" or 0 < terminated.mean() < 1
    space = env.observation_space
    assert ((space.low <= step.obs) & (step.obs <= space.high)).all()


@pytest.mark.parametrize("name", CHANGED)
def test_every_constant_is_among_those_changed(name):
    env = jaxrl.make(name)
    assert env.fields.keys() - CHANGED[name].keys() <= {"max_steps", "torque_noise_max"}
    assert all(getattr(env, setting) != value for setting, value in CHANGED[name].items())


@pytest.mark.parametrize("name", CHANGED)
def test_starts_limits_and_spaces_equal_gymnasium(name):
    env, theirs = jaxrl.make(name), gymnasium.make(name)
    assert env.max_steps == theirs.spec.max_episode_steps
    if isinstance(env.action_space, jaxrl.Discrete):
        assert env.action_space.n == theirs.action_space.n
    else:
        assert env.action_space == jaxrl.Box(theirs.action_space.low, theirs.action_space.high)
    if name != "CartPole-v1":
        assert env.observation_space == jaxrl.Box(theirs.observation_space.low, theirs.observation_space.high)

    theirs.reset(seed=0)
    expected = np.quantile([theirs.reset()[0] for _ in range(4000)], np.linspace(0, 1, 11), axis=0)
    starts = jax.jit(jax.vmap(env.reset))(jax.random.split(KEY, 4000))[1]
    gaps = np.abs(np.quantile(np.asarray(starts), np.linspace(0, 1, 11), axis=0) - expected)
    assert (gaps <= 0.06 * np.ptp(expected, axis=0)).all()


@pytest.mark.parametrize("name", CHANGED)
def test_episodes_follow_gymnasium(name):
    """The observation does not show all that is carried from step to step."""
    env, theirs, rng = jaxrl.make(name), reference(name, {}), np.random.default_rng(1)
    theirs.reset(seed=0)
    states = np.tile(np.asarray(theirs.state, np.float32), (STATES, 1))
    theirs.state = states[0].astype(np.float64)
    for action in random_actions(env, rng, 50):
        state, step = our_steps(env, states, np.repeat(action[None], STATES, axis=0))
        obs, reward, terminated, _, _ = theirs.step(action)
        np.testing.assert_allclose(np.asarray(step.obs)[0], obs, atol=2e-4)
        assert np.asarray(step.reward)[0] == pytest.approx(reward, abs=1e-3)
        assert np.asarray(step.terminated)[0] == terminated
        if terminated:
            break
        states = np.stack(state.inner, axis=1)


def test_derived_constants_follow_a_swept_mass():
    def push_right(masspole):
        env = jaxrl.make("CartPole-v1", masspole=masspole)
        return our_steps(env, jnp.zeros((1, 4)), jnp.ones(1, jnp.int32))[1].obs[0]

    light, heavy = jax.vmap(push_right)(jnp.array([0.1, 1.0]))
    np.testing.assert_allclose(heavy, [0, 0.16, 0, -0.24], atol=1e-6)
    np.testing.assert_allclose(light, [0, 0.195122, 0, -0.292683], atol=1e-6)


def test_acrobot_noise_is_uniform_between_the_torques_beside_it():
    env = jaxrl.make("Acrobot-v1", torque_noise_max=1.0)
    start, _ = env.reset(KEY)
    noisy = jax.jit(jax.vmap(env.step, (0, None, None)))(jax.random.split(KEY, 4000), start, 1)[1].obs[:, 5]
    states = np.tile(np.array(start.inner), (3, 1))
    expected = their_steps(reference("Acrobot-v1", {}), states, range(3))[0][:, 5]
    np.testing.assert_allclose(np.quantile(np.asarray(noisy), [0, 0.5, 1]), expected, atol=0.03 * np.ptp(expected))


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("CartPole-v1", {"length": 0}, "length must be above 0"),
        ("CartPole-v1", {"lenght": 1}, "did you mean 'length'"),
        ("Pendulum-v1", {"g": math.nan}, "g must be finite"),
        ("Acrobot-v1", {"book_or_nips": "paper"}, "book, nips"),
        ("MountainCar-v0", {"min_position": 0}, "enclose the starts"),
        ("MountainCarContinuous-v0", {"min_action": 1}, "below max_action"),
    ],
)
def test_impossible_physics_is_refused(name, settings, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.make(name, **settings)
