"""SAC and TD3."""

import functools
import math

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl
from jaxrl import rl
from tests import probes
from tests.agents.tasks import scores
from tests.off_policy import KEY, STATES, blank_state, fit_probe, linear, pack

QUICK = {"hidden": (16,), "num_envs": 4, "batch_size": 32, "buffer_size": 800, "learning_starts": 200, "gamma": 0.9}
QUICK |= {"learning_rate": 0.01, "learning_rate_decay": 1.0, "tau": 0.1}
SAC = jaxrl.SAC(**QUICK, temperature=0.1)
# 3 updates and a delay of 2 make the actor's turns fall differently in each iteration.
TD3 = jaxrl.TD3(**QUICK, rollout_steps=1, updates=3, exploration_noise=0.5)
AGENTS = {"sac": SAC.replace(temperature=1e-4, target_entropy=-50), "td3": TD3}
ENV = probes.OneReward(continuous=True)


def critics(*pairs):
    """Critics given as (value of state 0, value of state 1, slope in the action)."""
    return pack([linear(*np.float32(critic)[:, None]) for critic in pairs])


def by_hand(agent, actor, actor_target=None):
    state = blank_state(agent, ENV)
    return state._replace(
        critics=state.critics._replace(params=critics((1, 0, 2), (5, 0, -2)), target=critics((0, 10, 4), (0, 20, 4))),
        actor=state.actor._replace(params=pack(actor), target=actor_target and pack(actor_target)),
    )


@functools.partial(jax.jit, static_argnums=2)
def actor_gradient(agent, state, count=1):
    """One step of plain descent at a rate of 1 takes the gradient off the parameters."""
    agent = agent.replace(optimizer=optax.sgd, learning_rate=1, max_grad_norm=None, learning_starts=0)
    state = state._replace(actor=state.actor._replace(optimizer=agent.make_optimizer().init(state.actor.params)))
    after, metrics = agent.update_actor(state, KEY, np.zeros(count, np.int32), jaxrl.Clock(0, 1))
    return jax.tree.map(jnp.subtract, state.actor.params.tree, after.actor.params.tree), metrics


def test_td3_critic_loss_by_hand():
    agent = jaxrl.TD3(hidden=(), target_noise=0)
    state = by_hand(agent, linear([0], [-3]), linear([0], [math.atanh(0.5)]))
    # The critics say 2 and 4. The target actor takes 0.5, so the targets are 1 + min(12, 22) / 2 = 7, and 1.
    q = agent.critic_outputs(state, state.critics.params.tree, np.int32([0, 0]), np.full((2, 1), 0.5))["q"]
    target = rl.td_target(1, jax.jit(jaxrl.TD3.next_q)(agent, state, np.int32([1, 1]), KEY), STATES == 1, 0.5)
    loss, metrics = rl.twin_td_loss(q, target)
    np.testing.assert_allclose(loss, [(25 + 9) / 4, (1 + 9) / 4], rtol=1e-5)
    np.testing.assert_allclose(metrics["td_error"], [4, 2], rtol=1e-5)


def test_td3_clips_the_target_noise_and_then_the_action():
    agent = jaxrl.TD3(hidden=(), target_noise=1e6, target_noise_clip=0.75)
    state = by_hand(agent, linear([0], [0]), linear([0], [math.atanh(0.5)]))
    values = jax.jit(jaxrl.TD3.next_q)(agent, state, np.ones(64, np.int32), KEY)
    assert set(np.round(np.asarray(values), 3)) == {10 + 4 * -0.25, 10 + 4 * 1}


def test_td3_actor_climbs_the_first_critic():
    agent = jaxrl.TD3(hidden=())
    gradient, metrics = actor_gradient(agent, by_hand(agent, linear([math.atanh(0.5)], [0])))
    assert metrics["policy_loss"] == pytest.approx(-2)
    assert gradient["layers"][0]["bias"][0] == pytest.approx(-2 * (1 - 0.5**2), rel=1e-5)


def soft_actor(*rows):
    return {"network": linear(*rows), "log_temperature_change": np.float32(math.log(0.25))}


def test_squashed_density_by_hand_and_where_tanh_saturates():
    agent = jaxrl.SAC(hidden=())
    policy = agent.policy(by_hand(agent, soft_actor([math.atanh(0.6) - 2, math.log(2)], [30, 0])))
    action, log_prob = jax.jit(type(policy).sample)(policy, STATES, np.float32([[1], [0]]))
    np.testing.assert_allclose(action[:, 0], [0.6, 1], rtol=1e-5)
    expected = np.array([-0.5 - math.log(2) - math.log(1 - 0.36), 60 - math.log(4)]) - 0.5 * math.log(math.tau)
    np.testing.assert_allclose(log_prob, expected, rtol=1e-5)


def test_sac_losses_by_hand():
    # So narrow a Gaussian takes 0.6, with the entropy of N(0, e^-8) plus the log of tanh's slope there.
    agent, row = jaxrl.SAC(hidden=(), temperature=2), [math.atanh(0.6), -8]
    state, entropy = by_hand(agent, soft_actor(row, row)), -8 + 0.5 * math.log(math.tau * math.e) + math.log(0.64)
    soft_value, obs = jax.jit(jaxrl.SAC.soft_value), np.ones(20_000, np.int32)
    values, _ = soft_value(agent, state, agent.policy(state), state.critics.target.tree, obs, KEY)
    assert values.mean() == pytest.approx(min(12.4, 22.4) + 0.5 * entropy, abs=0.01)

    gradient, metrics = actor_gradient(agent, state, 20_000)
    assert metrics["temperature"] == pytest.approx(0.5)
    assert metrics["policy_loss"] == pytest.approx(-(min(2.2, 3.8) + 0.5 * entropy), abs=0.01)
    assert gradient["log_temperature_change"] == pytest.approx(entropy + 1, abs=0.02)  # too low: the temperature rises
    # By the mean: the critic's slope through tanh, against the entropy lost. By the log deviation: the temperature.
    np.testing.assert_allclose(gradient["network"]["layers"][0]["bias"], [-2 * 0.64 + 0.5 * 2 * 0.6, -0.5], atol=0.01)
    assert actor_gradient(agent.replace(target_entropy=None), state)[0]["log_temperature_change"] == 0


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize(
    ("probe", "values"),
    [(probes.OneReward, [1]), (probes.Endless, [10]), (probes.Delayed, [0.9, 1]), (probes.Matching, [1, 1])],
)
def test_values_on_probes(name, probe, values):
    agent = AGENTS[name]
    state, _ = fit_probe(agent, probe, 8_000, continuous=True)
    action = agent.policy(agent.learned(state))(STATES)
    for learned in jax.jit(type(agent).critic_outputs)(agent, state, state.critics.params.tree, STATES, action)["q"]:
        np.testing.assert_allclose(learned[: len(values)], values, rtol=0.1 if probe is probes.Matching else 0.03)
    if probe is probes.Matching:
        assert action[0, 0] < 0 < action[1, 0]


@pytest.mark.parametrize("target_entropy", [0.0, 0.5])
def test_the_temperature_brings_entropy_to_its_target(target_entropy):
    _, curves = fit_probe(SAC.replace(target_entropy=target_entropy), probes.Matching, 16_000, continuous=True)
    assert curves["entropy"][-1] == pytest.approx(target_entropy, abs=0.05)


def test_the_actor_steps_once_in_policy_delay_updates():
    state, _ = fit_probe(TD3, probes.Matching, 200 + 4 * 10, continuous=True)
    assert (state.critics.optimizer.updates, state.actor.optimizer.updates) == (33, 16)
    assert not np.array_equal(state.actor.target.vector, state.actor.params.vector)
    state, _ = fit_probe(TD3.replace(tau=1), probes.Matching, 200 + 4 * 10, continuous=True)
    np.testing.assert_array_equal(state.actor.target.vector, state.actor.params.vector)


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize("correlation", [0.0, 0.8])
@pytest.mark.parametrize("learning_starts", [0, 800])
def test_exploration_is_correlated_in_time_during_warm_up_and_after(name, correlation, learning_starts):
    agent = AGENTS[name].replace(noise_correlation=correlation, learning_starts=learning_starts, learning_rate=0)
    action = np.asarray(fit_probe(agent, probes.Endless, 800, continuous=True)[0].replay.slots.unpack().action)[..., 0]
    assert np.corrcoef(action[:-1].ravel(), action[1:].ravel())[0, 1] == pytest.approx(correlation, abs=0.12)
    assert abs(np.corrcoef(action[:, 0], action[:, 1])[0, 1]) < 0.5


@pytest.mark.parametrize("name", AGENTS)
def test_a_policy_loads_from_its_file_alone_and_samples_with_a_key(name, tmp_path):
    agent = AGENTS[name]
    policy = agent.policy(fit_probe(agent, probes.Matching, 240, continuous=True)[0])
    policy.save(tmp_path / "policy.safetensors")
    loaded = jaxrl.load_policy(tmp_path / "policy.safetensors")
    np.testing.assert_array_equal(loaded(STATES), policy(STATES))
    assert (loaded.step((), STATES, KEY)[1] != loaded(STATES)).all()


class Aim(jaxrl.Env):
    """One step, which pays more the nearer a matrix of actions comes to a goal far from the usual bounds."""

    high: float = 14.0
    bounded: bool = True
    dtype: str = "float32"

    @property
    def observation_space(self):
        return jaxrl.Dict({"flag": jaxrl.Discrete(2), "place": jaxrl.Box(0, 1, (2,))})

    @property
    def action_space(self):
        return jaxrl.Box(10, self.high if self.bounded else np.inf, (2, 1), self.dtype)

    def reset(self, key):
        return 0, {"flag": 1, "place": jnp.ones(2)}

    def step(self, key, state, action):
        obs = {"flag": 1, "place": jnp.ones(2)}
        return state, jaxrl.Step(obs, -jnp.sum((action[:, 0] - jnp.array([11, 13])) ** 2), True)


class Encoder(nn.Module):
    @nn.compact
    def __call__(self, obs):
        return nn.Dense(3)(jnp.concatenate([obs["flag"], obs["place"]], axis=1))


def test_shaped_actions_in_other_bounds_with_a_users_encoder_and_every_replay_option():
    agent = SAC.replace(network=Encoder(), hidden=(32,), n_step=2, prioritized=True, normalize_rewards=True)
    state, _ = jaxrl.fit(agent, Aim(), KEY, steps=8_000)
    np.testing.assert_allclose(agent.policy(state)({"flag": 1, "place": np.ones(2)}), [[11], [13]], atol=0.3)


@pytest.mark.parametrize("agent", [SAC, TD3])
@pytest.mark.parametrize(
    ("env", "message"),
    [
        ("CartPole-v1", "needs Box actions"),
        (Aim(bounded=False), "needs bounded actions"),
        (Aim(dtype="int32"), "floats"),
    ],
)
def test_unsuitable_actions_are_refused(agent, env, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.fit(agent, env, KEY, steps=10)


def test_an_entropy_that_no_policy_reaches_is_refused():
    with pytest.raises(jaxrl.InputError, match="target_entropy must be below log 2"):
        jaxrl.SAC(target_entropy=1)


@pytest.mark.parametrize("kind", [jaxrl.SAC, jaxrl.TD3])
def test_the_defaults_swing_up_the_pendulum(kind):
    assert np.median(scores(kind(), "Pendulum-v1", steps=20_000, eval_episodes=100)) >= -200
