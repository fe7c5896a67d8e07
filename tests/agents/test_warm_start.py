"""Starting from a state whose meaning depends on the settings that it was learned with."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from tests import probes
from tests.off_policy import KEY, STATES, fit_probe

SAC = jaxrl.SAC(hidden=(), num_envs=4, batch_size=8, buffer_size=64, learning_starts=0, learning_rate=0.01)


@jax.jit
def begun(agent, env, state):
    return agent.warm_start(agent.init(env, KEY), agent.learned(state))


@pytest.fixture(scope="module")
def cooled():
    state, curves = fit_probe(SAC, probes.Matching, 4_000, continuous=True)
    assert curves["temperature"][-1] < 0.5
    return state


def test_a_fixed_temperature_is_the_one_given(cooled):
    agent, env = SAC.replace(temperature=0.2, target_entropy=None), probes.Matching(continuous=True)
    _, curves = jaxrl.fit(agent, env, KEY, steps=16, init=cooled)
    np.testing.assert_allclose(curves["temperature"], 0.2, rtol=1e-6)


def test_a_learned_temperature_goes_on_unless_another_first_one_is_given(cooled):
    env, other = probes.Matching(continuous=True), SAC.replace(temperature=0.3)
    assert SAC.current_temperature(begun(SAC, env, cooled)) == SAC.current_temperature(cooled)
    restarted = begun(other, env, cooled)
    assert other.current_temperature(restarted) == pytest.approx(0.3)
    assert SAC.current_temperature(begun(SAC, env, restarted)) == 1
    jax.tree.map(np.testing.assert_array_equal, other.policy(restarted).params, SAC.policy(cooled).params)


@pytest.mark.parametrize("changes", [{}, {"value_min": -4, "value_max": 6}, {"value_max": None, "gamma": 0.8}])
def test_a_distribution_keeps_its_values_on_other_atoms(changes):
    agent = jaxrl.DQN(hidden=(), distributional=True, value_min=-2, value_max=2, gamma=0.9)
    state = jax.jit(jaxrl.DQN.init)(agent, probes.Matching(), KEY)
    means, weights = np.array([[1, -1], [-0.5, 0.25]]), state.params.tree
    weights["layers"][0]["kernel"] = -0.5 * ((np.linspace(-2, 2, 51) - means[..., None]) / 0.25).reshape(2, -1) ** 2
    state = state._replace(params=state.params.pack(weights))
    other = agent.replace(**changes)
    started = begun(other, probes.Matching(), state)
    np.testing.assert_allclose(other.policy(started).values(STATES), means, atol=0.01)
    assert (started.params == state.params) == (not changes)


def test_the_statistics_of_the_return_start_afresh_under_another_discount():
    agent, env = jaxrl.A2C(hidden=(), normalize_rewards=True), probes.Endless()
    state = jax.jit(jaxrl.A2C.init)(agent, env, KEY)
    seen = state.rewards.normalizer.update(jnp.ones((3, 16)), jnp.zeros((3, 16), bool), agent.gamma)
    state = state._replace(rewards=state.rewards._replace(normalizer=seen))
    counts = [begun(agent.replace(gamma=gamma), env, state).rewards.normalizer.moments.samples for gamma in (0.99, 0.5)]
    assert counts == [48, 0]


def shapes_of_start(first, second, env="CartPole-v1"):
    env = jaxrl.make(env)
    return begun.eval_shape(second, env, jax.eval_shape(first.init, env, KEY))


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ({}, {"normalize_obs": True}, "learned with normalize_obs="),
        ({}, {"normalize_rewards": True}, "learned with normalize_rewards="),
        ({}, {"activation": "relu"}, "learned with activation="),
        ({}, {"shared_torso": True}, "other layers"),
        (*({"network": jaxrl.ConvTorso(channels=2, activation=a)} for a in ("relu", "tanh")), "learned with network="),
    ],
)
def test_weights_that_would_mean_something_else_are_refused(one, other, message):
    for first, second in ((one, other), (other, one)):
        with pytest.raises(jaxrl.InputError, match=message):
            shapes_of_start(jaxrl.PPO(hidden=4, **first), jaxrl.PPO(hidden=4, **second), "Catch-v0")


def test_a_bonus_may_be_added_or_dropped_and_a2c_may_follow_ppo():
    plain, curious = jaxrl.A2C(hidden=4, precision="default"), jaxrl.PPO(hidden=4, intrinsic=jaxrl.RND())
    assert shapes_of_start(plain, curious).rewards.intrinsic is not None
    assert shapes_of_start(curious, plain).rewards.intrinsic is None
    with pytest.raises(jaxrl.InputError, match="another kind of agent"):
        shapes_of_start(plain, jaxrl.DQN(hidden=4))
