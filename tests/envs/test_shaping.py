import jax
import numpy as np
import pytest

import jaxrl

POTENTIAL = np.random.default_rng(0).normal(0, 5, 16)  # far larger than the rewards, and not 0 on goals and pits


@pytest.fixture(scope="module")
def world():
    return jaxrl.make("Pits-v0", slip=0.2)


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_the_optimal_policy_is_unchanged(world, gamma):
    plain, shaped = (jaxrl.solve(env, gamma) for env in (world, jaxrl.Shaped(world, POTENTIAL)))
    np.testing.assert_array_equal(shaped.policy, plain.policy)
    np.testing.assert_allclose(shaped.q, plain.q - np.where(world.resting(), 0, POTENTIAL)[:, None], atol=1e-5)


def test_a_termination_has_no_potential_but_a_truncation_does(world):
    shaped = jaxrl.Shaped(world.replace(max_steps=4), lambda obs: obs + 1.0, strength=2).for_training(0.9)
    plain, walk = (
        jax.device_get(jaxrl.rollout(env, None, jax.random.key(0), num_envs=64, num_steps=12))
        for env in (shaped.env, shaped)
    )
    assert walk.terminated.any()
    assert (walk.truncated & ~walk.terminated).any()
    bonus = 0.9 * ~walk.terminated * (walk.next_obs + 1) - (walk.obs + 1)
    np.testing.assert_allclose(walk.reward, plain.reward + 2 * bonus, atol=1e-5)


def test_each_agent_shapes_with_its_own_gamma_and_is_scored_without(tmp_path):
    shaped = jaxrl.Shaped(jaxrl.make("Pits-v0"), POTENTIAL)
    agent = jaxrl.QLearning(learning_rate=1, epsilon=1)
    jaxrl.sweep(agent, shaped, {"gamma": [0.8, 0.95]}, steps=100_000, out=tmp_path / "runs")
    result = jaxrl.load(tmp_path / "runs")
    for run, gamma in enumerate([0.8, 0.95]):
        np.testing.assert_allclose(
            result.state(run).q[0], jaxrl.solve(shaped.env, gamma).q[0] - POTENTIAL[0], atol=1e-4
        )
    np.testing.assert_allclose(result.runs.score, 0.9, atol=1e-6)
    assert result.curves.episode_return.between(-1.3, -0.9).all()  # random steps mostly end in a pit
    assert result.exact().value[1] == pytest.approx(0.68329, abs=1e-5)


def test_it_passes_check_env(world):
    jaxrl.check_env(jaxrl.Shaped(world, POTENTIAL.reshape(4, 4)), num_envs=8, num_steps=20)


@pytest.mark.parametrize(
    ("name", "potential", "message"),
    [
        ("Pits-v0", [1, 2], "needs 16 numbers"),
        ("Pits-v0", np.full(16, np.inf), "no NaN or infinity"),
        ("CartPole-v1", [1, 2], "must be a function"),
        ("CartPole-v1", lambda obs: obs, "must return one number"),
    ],
)
def test_bad_potentials_are_refused(name, potential, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.Shaped(jaxrl.make(name), potential)
