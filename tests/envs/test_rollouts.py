import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from tests import probes

KEY = jax.random.key(0)


def test_a_reset_keeps_the_last_observation():
    t = jaxrl.rollout(probes.Counter(), None, KEY, num_envs=2, num_steps=12)
    assert t.obs.T.tolist() == [[0, 1, 2] * 4] * 2
    assert t.next_obs.T.tolist() == t.episode_return.T.tolist() == t.episode_length.T.tolist() == [[1, 2, 3] * 4] * 2
    assert t.truncated.T.tolist() == [[False, False, True] * 4] * 2
    assert not t.terminated.any()


def test_a_reset_is_not_a_step():
    env = probes.Counter(max_steps=4)
    t = jaxrl.rollout(env, None, KEY, num_envs=2, num_steps=12)
    assert (t.reward.sum(), t.done.sum()) == (24, 6)
    assert jaxrl.rollout_stats(env, None, KEY, num_envs=2, num_steps=12) == (6, 4, 4)
    assert jaxrl.rollout_stats(env, None, KEY, num_envs=2, num_steps=15) == (6, 4, 4)
    episodes, mean_return, mean_length = jaxrl.rollout_stats(env, None, KEY, num_envs=2, num_steps=3)
    assert episodes == 0 and np.isnan(mean_return) and np.isnan(mean_length)


def test_every_reset_draws_a_new_start():
    t = jaxrl.rollout(jaxrl.make("CartPole-v1", max_steps=1), None, KEY, num_envs=1, num_steps=100)
    assert len(np.unique(t.obs[:, 0], axis=0)) == 100


@pytest.fixture(scope="module")
def cartpoles():
    return jax.device_get(jaxrl.rollout("CartPole-v1", None, KEY, num_envs=4096, num_steps=64))


def test_thousands_of_copies_run_apart(cartpoles):
    t = cartpoles
    assert t.obs.shape == t.next_obs.shape == (64, 4096, 4)
    assert len(np.unique(t.obs[0], axis=0)) == len(np.unique(t.action.T, axis=0)) == 4096
    for one, other in ((t.action[1:], t.action[:-1]), (t.action[:, 1:], t.action[:, :-1]), (t.action, 1)):
        assert np.mean(one == other) == pytest.approx(0.5, abs=0.005)
    going_on = ~t.done[:-1]
    np.testing.assert_array_equal(t.obs[1:][going_on], t.next_obs[:-1][going_on])
    assert np.abs(t.obs[1:][~going_on]).max() <= 0.05 < np.abs(t.next_obs[t.terminated]).max(axis=1).min()


def test_stats_total_the_same_steps(cartpoles):
    stats, done = jaxrl.rollout_stats("CartPole-v1", None, KEY, num_envs=4096, num_steps=64), cartpoles.done
    assert stats.episodes == done.sum()
    assert not done.any(0).all() and np.isnan(stats.mean_return) and np.isnan(stats.mean_length)


def test_stats_do_not_favour_short_episodes():
    """Half of the episodes take 1 step and half take 10, so the mean is 5.5."""
    chances = np.eye(11, k=1)
    chances[0, [1, 10]] = 0.5
    env = jaxrl.MDP.from_dense(chances[:, None], np.full(11, 2.0), terminal=np.arange(11) == 10)
    t, stats = (run(env, None, KEY, num_envs=8192, num_steps=15) for run in (jaxrl.rollout, jaxrl.rollout_stats))
    assert stats.episodes == t.done.sum() and t.episode_length[t.done].mean() < 4.5
    assert stats.mean_length == pytest.approx(5.5, abs=0.15)
    assert stats.mean_return == pytest.approx(2 * stats.mean_length)


def test_the_memory_of_stats_does_not_grow_with_steps():
    def memory(steps):
        run = jax.jit(lambda key: jaxrl.rollout_stats(probes.Counter(), None, key, num_envs=8, num_steps=steps))
        return run.lower(KEY).compile().memory_analysis().temp_size_in_bytes

    assert memory(10**6) == memory(10**9)


def test_a_function_acts_on_each_observation_under_jit_and_vmap():
    def rewards(key):
        return jaxrl.rollout(probes.Matching(), lambda obs, key: obs, key, num_envs=4, num_steps=8)

    t = jax.jit(jax.vmap(rewards))(jax.random.split(KEY, 2))
    assert (t.reward == 1).all() and (t.obs[0] != t.obs[1]).any()


def test_a_policy_samples_unless_greedy():
    spaces = {"observation_space": jaxrl.Discrete(2), "action_space": jaxrl.Discrete(2)}
    policy = jaxrl.TablePolicy(**spaces, q=jnp.eye(2), epsilon=0.5)
    for greedy, expected in ((True, 1), (False, 0.5)):
        stats = jaxrl.rollout_stats(probes.Matching(), policy, KEY, num_envs=64, num_steps=200, greedy=greedy)
        assert stats.mean_return == pytest.approx(expected, abs=0.03)
    with pytest.raises(jaxrl.InputError, match="policy's observations"):
        jaxrl.rollout("CartPole-v1", policy, KEY, num_envs=1, num_steps=1)


def test_a_policys_memory_is_cleared_between_episodes():
    class Counting(jaxrl.Policy):
        def init(self):
            return jnp.int32(0)

        def act(self, carry, obs, key):
            return carry + 1, carry

    env = probes.Counter()
    policy = Counting(observation_space=env.observation_space, action_space=env.action_space)
    assert jaxrl.rollout(env, policy, KEY, num_envs=1, num_steps=6).action.ravel().tolist() == [0, 1, 2] * 2


def test_an_environment_may_use_any_sampler():
    class Arrivals(probes.Probe):
        def step(self, key, state, action):
            return state, jaxrl.Step(state, jax.random.poisson(key, 3.0), True)

    stats = jaxrl.rollout_stats(Arrivals(), None, KEY, num_envs=64, num_steps=200)
    assert stats.mean_return == pytest.approx(3, abs=0.06)


def test_collect_carries_episodes_over_and_returns_extras():
    env = probes.Counter()
    collect = jax.jit(lambda envs: envs.collect(env, KEY, 2, lambda obs, key: (jnp.zeros_like(obs), -obs)))
    envs, _, _ = collect(jaxrl.EnvBatch.start(env, KEY, 1))
    envs, t, extras = collect(envs)
    assert (t.obs.ravel().tolist(), t.episode_return.ravel().tolist()) == ([2, 0], [3, 1])
    assert (extras.ravel().tolist(), envs.obs.tolist()) == ([-2, 0], [1])


@pytest.mark.parametrize("sizes", [{"num_envs": 0, "num_steps": 1}, {"num_envs": 1, "num_steps": 2.5}])
def test_bad_sizes_are_refused(sizes):
    for run in (jaxrl.rollout, jaxrl.rollout_stats):
        with pytest.raises(jaxrl.InputError, match="num_(envs|steps) must be"):
            run("CartPole-v1", None, KEY, **sizes)
