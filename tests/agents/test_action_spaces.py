"""Action masks and MultiDiscrete spaces, in the agents with networks."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl import nn
from tests.off_policy import KEY

ROLLOUTS = {"hidden": (16,), "num_envs": 8, "rollout_steps": 8, "gamma": 0.9, "learning_rate": 0.02}
ROLLOUTS |= {"learning_rate_decay": 1}
REPLAY = ROLLOUTS | {"rollout_steps": 1, "batch_size": 32, "buffer_size": 400, "learning_starts": 40, "epsilon": 0.5}
SLOW = pytest.mark.slow
MASKED = [
    pytest.param(jaxrl.PPO(**ROLLOUTS, epochs=2, minibatches=2), id="ppo"),
    pytest.param(jaxrl.PQN(**ROLLOUTS, epochs=2, minibatches=2, epsilon=0.5), id="pqn"),
    pytest.param(jaxrl.DQN(**REPLAY, target_period=10, double=False, noise_correlation=0.5), id="dqn"),
    pytest.param(
        jaxrl.Rainbow(**REPLAY, target_period=10, n_step=2, value_min=-3, value_max=3), id="rainbow", marks=SLOW
    ),
    pytest.param(jaxrl.Reinforce(**ROLLOUTS), id="reinforce", marks=SLOW),
    pytest.param(jaxrl.A2C(**ROLLOUTS, memory_size=2), id="a2c-memory", marks=SLOW),
]


class Temptation(jaxrl.Env):
    """Two steps. Action 2 would pay 100 but is never legal; of the others, 1 pays -1 and 0 pays -2.

    The value of action 2 is never learned, and stays near 0, so a target that saw it would be too high. The last
    observation has no legal action at all.
    """

    @property
    def observation_space(self):
        return jaxrl.Dict({"time": jaxrl.Discrete(3), "action_mask": jaxrl.Box(0, 1, (3,), bool)})

    @property
    def action_space(self):
        return jaxrl.Discrete(3)

    def observe(self, time):
        return {"time": time, "action_mask": jnp.array([True, True, False]) & (time < 2)}

    def reset(self, key):
        return 0, self.observe(jnp.int32(0))

    def step(self, key, time, action):
        reward, info = jnp.array([-2.0, -1, 100])[action], {"forbidden": action == 2}
        return time + 1, jaxrl.Step(self.observe(time + 1), reward, time == 1, info=info)


@pytest.mark.parametrize("agent", MASKED)
def test_a_mask_binds_exploration_targets_entropy_and_saved_policies(agent, tmp_path):
    state, curves = jaxrl.fit(agent, Temptation(), KEY, steps=12_000, log_points=200)
    assert (curves["info_forbidden"] == 0).all() and np.isfinite(state.params.vector).all()
    agent.policy(state).save(tmp_path / "policy.safetensors")
    policy = jaxrl.load_policy(tmp_path / "policy.safetensors")

    obs = {"time": np.zeros(4, int), "action_mask": np.array([[1, 1, 0], [1, 0, 0], [0, 0, 1], [0, 0, 0]], bool)}
    assert policy.step(policy.init(), obs)[1][:3].tolist() == [1, 0, 2]
    many = jax.tree.map(lambda leaf: np.repeat(leaf[1:2], 500, axis=0), obs)
    assert (policy.step(policy.init(), many, KEY)[1] == 0).all()
    if isinstance(policy, jaxrl.ValuePolicy):
        expected = [-2.9, -1.9, -np.inf]
        if isinstance(agent, jaxrl.DQN) and agent.n_step == 1:
            np.testing.assert_allclose(policy.values(obs)[0], expected, atol=0.05)
        else:  # a return over several steps includes exploratory ones
            assert expected[1] - 0.5 < policy.values(obs)[0, 1] < expected[1] + 0.05
    else:
        assert np.log(2) - 0.05 < curves["entropy"][0] <= np.log(2)


def test_a_masked_distribution_is_that_of_the_legal_actions_and_has_finite_gradients():
    def summary(logits, mask):
        policy, other = nn.Categorical(logits).masked(mask), nn.Categorical(0 * logits).masked(mask)
        return policy.entropy() + policy.log_prob(jnp.int32(0)) + policy.kl_divergence(other)

    value, gradient = jax.value_and_grad(summary)(jnp.array([1.0, 2, 50]), jnp.array([True, True, False]))
    expected, expected_gradient = jax.value_and_grad(summary)(jnp.array([1.0, 2]), None)
    np.testing.assert_allclose([value, *gradient], [expected, *expected_gradient, 0], atol=1e-6)


def test_a_mask_that_does_not_fit_the_actions_is_refused():
    class Misfit(Temptation):
        @property
        def action_space(self):
            return jaxrl.Discrete(4)

    with pytest.raises(jaxrl.InputError, match="action_mask must be"):
        jaxrl.fit(jaxrl.DQN(), Misfit(), KEY, steps=10_000)


class Echo(jaxrl.Env):
    """Pays 1 for each entry of the action that repeats the observation's. The last option is never legal."""

    @property
    def observation_space(self):
        return jaxrl.Dict({"shown": jaxrl.MultiDiscrete([2, 3]), "action_mask": jaxrl.Box(0, 1, (6,), bool)})

    @property
    def action_space(self):
        return jaxrl.MultiDiscrete([2, 4])

    def reset(self, key):
        obs = {"shown": self.observation_space.spaces["shown"].sample(key), "action_mask": jnp.arange(6) < 5}
        return obs, obs

    def step(self, key, obs, action):
        return obs, jaxrl.Step(obs, (action == obs["shown"]).sum(), True, info={"forbidden": action[1] == 3})


@pytest.mark.parametrize("kind", [jaxrl.PPO, *(pytest.param(k, marks=SLOW) for k in (jaxrl.A2C, jaxrl.RecurrentPPO))])
def test_multi_discrete_actions_follow_multi_discrete_observations(kind, tmp_path):
    agent = kind(**ROLLOUTS)
    state, curves = jaxrl.fit(agent, Echo(), KEY, steps=12_000, log_points=200)
    assert (curves["info_forbidden"] == 0).all()
    assert curves["entropy"][0] == pytest.approx(np.log(2 * 3), abs=0.2)
    agent.policy(state).save(tmp_path / "policy.safetensors")
    policy = jaxrl.load_policy(tmp_path / "policy.safetensors")
    obs = {"shown": np.array(list(np.ndindex(2, 3))), "action_mask": np.tile(np.arange(6) < 5, (6, 1))}
    np.testing.assert_array_equal(policy.step(policy.init(), obs)[1], obs["shown"])
    with pytest.raises(jaxrl.InputError, match="an integer from 0"):
        policy.step(policy.init(), obs | {"shown": obs["shown"] + 1})


def test_the_entries_of_a_multi_discrete_action_are_independent_choices():
    logits = jnp.log(jnp.tile(jnp.array([0.25, 0.75, 0.5, 0.3, 0.2]), (20_000, 1)))
    policy = nn.make_distribution(jaxrl.MultiDiscrete([2, 3]), logits)
    actions, joint = policy.sample(KEY), np.outer([0.25, 0.75], [0.5, 0.3, 0.2])
    np.testing.assert_allclose(np.bincount(actions @ np.array([3, 1])) / 20_000, joint.ravel(), atol=0.01)
    np.testing.assert_allclose(policy.log_prob(actions), np.log(joint[tuple(actions.T)]), rtol=1e-5)
    assert policy.entropy()[0] == pytest.approx(-(joint * np.log(joint)).sum())
    assert policy.mode()[0].tolist() == [1, 0]


def test_the_kl_divergence_of_gaussians_by_hand():
    narrow, wide = nn.Gaussian(jnp.array([1.0]), jnp.zeros(1)), nn.Gaussian(jnp.array([3.0]), jnp.log(jnp.array([2.0])))
    assert narrow.kl_divergence(wide) == pytest.approx(np.log(2) + (1 + 4) / 8 - 0.5)


@pytest.mark.parametrize("kind", [jaxrl.DQN, jaxrl.PQN, jaxrl.SAC])
def test_the_other_agents_refuse_multi_discrete_actions(kind):
    with pytest.raises(jaxrl.InputError, match="are MultiDiscrete"):
        jaxrl.fit(kind(), Echo(), KEY, steps=10_000)
