"""PPO, A2C, REINFORCE, PQN and recurrent PPO: their losses, the probes, a grid and a real task."""

import functools
import math
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl import nn
from jaxrl.core import keys, trees
from tests import probes
from tests.agents.tasks import SHORTEST_ROUTE, SMALL_GRID, scores

KEY = jax.random.key(0)
SMALL = {"hidden": 16, "num_envs": 8, "rollout_steps": 8, "gamma": 0.9, "learning_rate": 0.02, "learning_rate_decay": 1}
AGENTS = {
    "ppo": jaxrl.PPO(**SMALL, epochs=2, minibatches=2),
    "a2c": jaxrl.A2C(**SMALL),
    "reinforce": jaxrl.Reinforce(**SMALL),
    "no-baseline": jaxrl.Reinforce(**SMALL, baseline=False),
    "recurrent-ppo": jaxrl.RecurrentPPO(**SMALL, epochs=2, minibatches=1, memory_size=4),
    "pqn": jaxrl.PQN(**SMALL, epochs=2, minibatches=2, epsilon=0.3),
}
# Continuous actions take one path in all the actor-critics, and each case is a compile.
CASES = [(name, False) for name in AGENTS] + [("ppo", True)]
SLOW_CASES = [pytest.param(name, True, marks=pytest.mark.slow) for name in ("a2c", "reinforce", "recurrent-ppo")]
WITH_VALUES = [case for case in CASES if case[0] != "no-baseline"] + SLOW_CASES


@functools.cache
def trained(name, continuous, probe):
    return jaxrl.fit(AGENTS[name], probes.AnyProbe.of(probe, continuous=continuous), KEY, steps=64_000)


@jax.jit
def values_along(agent, state, observations):
    """The agent's value of each observation of one episode."""
    if isinstance(agent, jaxrl.PQN):
        return agent.policy(state).values(observations).max(axis=1)
    model, values = agent.model(state), []
    carry = trees.repeat(model.init(), 1)
    for obs in observations[:, None]:
        carry, outputs = model.apply(carry, obs)
        values.append(outputs["value"][0])
    return jnp.stack(values)


def values(name, continuous, probe, observations=(0, 0)):
    return values_along(AGENTS[name], trained(name, continuous, probe)[0], np.array(observations))


@pytest.mark.parametrize(("name", "continuous"), WITH_VALUES)
def test_a_last_reward_is_not_bootstrapped(name, continuous):
    assert values(name, continuous, probes.OneReward)[0] == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(("name", "continuous"), WITH_VALUES)
def test_a_time_limit_is_not_an_ending(name, continuous):
    np.testing.assert_allclose(values(name, continuous, probes.Endless), 10, atol=0.1)


@pytest.mark.parametrize(("name", "continuous"), WITH_VALUES)
def test_a_later_reward_is_discounted(name, continuous):
    np.testing.assert_allclose(values(name, continuous, probes.Delayed, (0, 1)), [0.9, 1], atol=0.02)


@pytest.mark.parametrize(("name", "continuous"), CASES + SLOW_CASES)
def test_the_action_follows_the_observation(name, continuous):
    state, curves = trained(name, continuous, probes.Matching)
    policy = AGENTS[name].policy(state)
    _, actions = policy.step(policy.init(), np.arange(2))
    np.testing.assert_array_equal(actions[:, 0] > 0 if continuous else actions, [0, 1])
    assert all(np.isfinite(curve).all() for label, curve in curves.items() if label != "explained_variance")


def test_reinforce_without_a_baseline_has_no_critic():
    state, curves = trained("no-baseline", False, probes.Matching)
    assert state.params.tree["critic"] is None
    assert set(curves) == {"step", "episode_return", "episode_length", "policy_loss", "entropy"}


def test_reinforce_weighs_actions_by_the_return_that_followed():
    # Episodes of three steps that pay 1, at a discount of 1/2, return 1.75, 1.5 and 1; the first policy is uniform.
    agent = AGENTS["no-baseline"].replace(gamma=0.5, num_envs=1, rollout_steps=6, normalize_advantages=False)
    _, curves = jaxrl.fit(agent, probes.Counter(), KEY, steps=6)
    assert curves["policy_loss"][0] == pytest.approx(math.log(2) * 4.25 / 3, rel=0.01)


ENTROPY = -0.75 * math.log(0.75) - 0.25 * math.log(0.25)


@pytest.mark.parametrize(
    ("kind", "policy_loss", "more"),
    [
        (jaxrl.A2C, (-2 * math.log(0.75) + math.log(0.25)) / 2, {}),
        (jaxrl.Reinforce, (-2 * math.log(0.75) + math.log(0.25)) / 2, {}),
        (jaxrl.PPO, (-2 * 1.2 + 1) / 2, {"approx_kl": (0.5 - math.log(1.5)) / 2, "clip_fraction": 0.5}),
    ],
)
def test_policy_gradient_losses(kind, policy_loss, more):
    # The first action's probability went from 1/2 to 3/4, and the second's stayed at 1/4.
    outputs = {"distribution": nn.Categorical(jnp.log(jnp.array([[0.75, 0.25]] * 2))), "value": jnp.array([1.0, 2.0])}
    batch = SimpleNamespace(
        action=jnp.arange(2), log_prob=np.log([0.5, 0.25]), advantage=np.array([2, -1]), target=np.array([4, 1])
    )
    loss, metrics = jax.jit(lambda: kind(value_coef=0.4, entropy_coef=0.1).loss(outputs, batch))()
    assert loss.mean() == pytest.approx(policy_loss + 0.4 * 2.5 - 0.1 * ENTROPY, rel=1e-5)
    expected = {"policy_loss": policy_loss, "value_loss": 2.5, "entropy": ENTROPY, **more}
    assert {name: float(values.mean()) for name, values in metrics.items()} == pytest.approx(expected, rel=1e-5)


def test_pqn_loss():
    batch = SimpleNamespace(steps=SimpleNamespace(action=jnp.array([1, 0])), target=jnp.array([5.0, 5]))
    loss, metrics = jaxrl.PQN().loss({"q": jnp.array([[1.0, 2], [3, 4]])}, batch)
    np.testing.assert_allclose([loss, metrics["q_loss"], metrics["mean_q"]], [[4.5, 2], [4.5, 2], [2, 3]])


class Constant(probes.OneReward):
    @property
    def observation_space(self):
        return jaxrl.Box(0, 9, (2,))

    def reset(self, key):
        return jnp.full(2, 7.0), jnp.full(2, 7.0)


def test_normalising_nothing_but_constants_in_minibatches_of_one_stays_finite():
    agent = AGENTS["ppo"].replace(num_envs=1, rollout_steps=2, normalize_obs=True, normalize_rewards=True)
    state, curves = jaxrl.fit(agent, Constant(), KEY, steps=200)
    assert np.isfinite(state.params.vector).all() and np.isfinite(curves["value_loss"]).all()


def test_learning_sees_the_inputs_that_acting_saw_while_the_statistics_move():
    agent = AGENTS["ppo"].replace(learning_rate=0, normalize_obs=True, hidden=(), epochs=1, minibatches=1)
    env = jaxrl.make("MountainCar-v0")

    @jax.jit
    def divergence(key):
        init_key, key = keys.split(key)
        state = agent.init(env, init_key)
        state = state._replace(params=state.params.replace(vector=100 * state.params.vector))  # a decided policy
        state, metrics = agent.iterate(env, state, key, jaxrl.Clock(0, 1))
        return metrics["approx_kl"], state.obs_normalizer.moments.samples

    assert divergence(keys.seed_key(0)) == pytest.approx((0, agent.steps_per_iteration), abs=1e-6)


def test_correlated_noise_is_standard_normal_and_starts_afresh_with_each_episode():
    agent = AGENTS["ppo"].replace(num_envs=4000, rollout_steps=2, noise_correlation=0.8)
    env = probes.Counter(continuous=True)

    @jax.jit
    def two_rollouts(key):
        state, first = agent.collect(env, agent.init(env, keys.split(key, 3)[0]), keys.split(key, 3)[1])
        _, second = agent.collect(env, state, keys.split(key, 3)[2])
        return jnp.concatenate([first.extras["action"], second.extras["action"]])[..., 0]

    draws = np.asarray(two_rollouts(keys.seed_key(0)))
    np.testing.assert_allclose(draws.std(axis=1), 1, atol=0.05)
    np.testing.assert_allclose(np.diag(np.corrcoef(draws), 1), [0.8, 0.8, 0], atol=0.06)


@pytest.mark.parametrize(
    ("make", "env", "message"),
    [
        (lambda: jaxrl.PPO(minibatches=3), "CartPole-v1", "does not divide into 3 minibatches"),
        (lambda: jaxrl.PQN(minibatches=3), "CartPole-v1", "does not divide into 3 minibatches"),
        (lambda: jaxrl.RecurrentPPO(num_envs=2, minibatches=4), "CartPole-v1", "whole sequences"),
        (lambda: jaxrl.Reinforce(baseline=False, value_coef=1), "CartPole-v1", "value_coef has no effect"),
        (lambda: jaxrl.A2C(noise_correlation=0.5), "CartPole-v1", "no effect on discrete actions"),
        (lambda: jaxrl.A2C(normalize_obs=True), "Pits-v0", "no effect on discrete observations"),
        (lambda: jaxrl.PQN(hidden=()), "CartPole-v1", "layer_norm needs a hidden layer"),
        (lambda: jaxrl.A2C(num_envs=1, rollout_steps=1), "CartPole-v1", "normalize_advantages"),
        (lambda: jaxrl.A2C(hidden=(), activation="relu"), "CartPole-v1", "activation has no effect"),
        (lambda: jaxrl.PQN(memory_size=4, num_envs=4), "CartPole-v1", "whole sequences"),
        (lambda: jaxrl.A2C(epochs=2), "CartPole-v1", "Unknown A2C setting 'epochs'"),
        (lambda: jaxrl.PPO(hidden=(), shared_torso=True), "CartPole-v1", "shared_torso has no effect"),
        (lambda: jaxrl.Reinforce(baseline=False, shared_torso=True), "CartPole-v1", "shared_torso has no effect"),
        (jaxrl.PQN, "Pendulum-v1", "PQN needs Discrete actions"),
    ],
)
def test_refusals(make, env, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.fit(make(), env, KEY, steps=1)


@pytest.mark.parametrize(
    "name",
    ["ppo", *(pytest.param(name, marks=pytest.mark.slow) for name in ("a2c", "reinforce", "recurrent-ppo", "pqn"))],
)
def test_finds_the_shortest_route_on_a_grid(name):
    agent = AGENTS[name].replace(learning_rate=0.01)
    assert np.median(scores(agent, SMALL_GRID, steps=40_000)) == pytest.approx(SHORTEST_ROUTE)


def test_the_cartpole_preset_of_ppo_balances():
    assert jaxrl.train("ppo", "CartPole-v1", seeds=8, progress=False).summary().iqm[0] >= 475


@pytest.mark.parametrize("name", ["a2c", "reinforce", "pqn"])
def test_the_preset_balances_cartpole(name):
    assert np.median(scores(name, "CartPole-v1")) >= 475


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "steps"),
    [
        (jaxrl.PPO(), 500_000),
        (jaxrl.A2C(), 500_000),
        (jaxrl.Reinforce(), 500_000),
        (jaxrl.Reinforce(baseline=False), 500_000),
        (jaxrl.PQN(), 500_000),
        (jaxrl.RecurrentPPO(), 250_000),
    ],
    ids=repr,
)
def test_the_defaults_balance_cartpole(agent, steps):
    assert np.median(scores(agent, "CartPole-v1", steps, seeds=5)) >= 475


class Rising(probes.Endless):
    """Shows 1000 for 50,000 steps, and 1001 from then on."""

    max_steps: int | None = None

    @property
    def observation_space(self):
        return jaxrl.Box(0, 2000, (1,))

    def reset(self, key):
        return 0, jnp.array([1000.0])

    def step(self, key, time, action):
        return time + 1, jaxrl.Step(jnp.array([1000.0]) + (time + 1 >= 50_000), 0.0)


def test_observation_statistics_follow_a_small_late_change():
    agent = jaxrl.A2C(hidden=(), num_envs=1, rollout_steps=1, normalize_advantages=False, normalize_obs=True)
    moments = agent.policy(jaxrl.fit(agent, Rising(), KEY, steps=100_000)[0]).moments
    np.testing.assert_allclose([moments.mean[0], moments.variance[0]], [1000.5, 0.25], atol=1e-3)
