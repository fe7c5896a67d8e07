import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import jaxrl
from jaxrl.agents.registry import presets
from jaxrl.sweeps.evaluate import EPISODES_AT_ONCE
from tests import probes

SPACES = {"observation_space": jaxrl.Discrete(2), "action_space": jaxrl.Discrete(2)}
MATCHER = jaxrl.TablePolicy(**SPACES, q=jnp.eye(2), epsilon=1.0)  # random, unless it is played greedily


class ShortOrLong(probes.Probe):
    """Lasts 1 step or `long` steps, equally likely, and pays `pay` for each."""

    long: int = 100
    pay: float = 1.0

    def reset(self, key):
        return jnp.where(jax.random.bernoulli(key), 1, self.long).astype(jnp.int32), 0

    def step(self, key, state, action):
        return state - 1, jaxrl.Step(0, self.pay, state == 1)


class Lottery(probes.Probe):
    def step(self, key, state, action):
        return state, jaxrl.Step(state, jax.random.normal(key), True)


class Recall(probes.Probe):
    """Shows a bit once, and three steps later pays 1 for the action that equals it."""

    def reset(self, key):
        bit = jax.random.bernoulli(key).astype(jnp.int32)
        return (bit, 0), bit

    def step(self, key, state, action):
        bit, time = state
        return (bit, time + 1), jaxrl.Step(0, (time == 3) & (action == bit), time == 3)


class Remembering(jaxrl.Policy):
    """Plays 1 once it has seen a 1, so memory that outlived an episode would make it fail."""

    def init(self):
        return jnp.int32(0)

    def act(self, carry, obs, key):
        return carry | obs, carry | obs


class Linear(jaxrl.Policy):
    weights: jax.Array

    def act(self, carry, obs, key):
        push = obs @ self.weights
        is_discrete = isinstance(self.action_space, jaxrl.Discrete)
        return carry, (push > 0).astype(jnp.int32) if is_discrete else self.action_space.from_unit(push[:, None])


def linear(name, *weights):
    env = jaxrl.make(name)
    return Linear(observation_space=env.observation_space, action_space=env.action_space, weights=jnp.array(weights))


def assert_same_mean(here, there):
    """Within four standard errors, or 1% where the returns hardly vary."""
    error = np.sqrt(np.concatenate([here, there]).var() * (1 / len(here) + 1 / len(there)))
    assert there.mean() == pytest.approx(here.mean(), abs=max(4 * error, 0.01 * abs(here.mean())))


def test_short_episodes_count_no_more_than_long_ones():
    returns = jaxrl.evaluate(MATCHER, ShortOrLong(), episodes=4_000)
    assert set(returns) == {1, 100}
    assert returns.mean() == pytest.approx(50.5, abs=3)  # four standard errors


def test_the_policy_is_greedy():
    assert jaxrl.evaluate(MATCHER, probes.Matching()).tolist() == [1] * 100


@pytest.mark.parametrize("bridge", [lambda env: env, jaxrl.to_gymnasium, lambda env: jaxrl.to_gymnasium_vector(env, 8)])
def test_the_policy_samples_if_asked_and_a_seed_fixes_its_draws(bridge):
    env = bridge(probes.Matching())
    first, again = (jaxrl.evaluate(MATCHER, env, episodes=200, greedy=False) for _ in range(2))
    assert (first == again).all()
    assert (first == 1).mean() == pytest.approx(0.5, abs=0.14)  # four standard errors


class Dials(gymnasium.Env):
    """Pays the sum of the action, and ends after two steps on an empty mask. `faulty` shows that one step sooner."""

    action_space = gymnasium.spaces.MultiDiscrete([2, 3])
    observation_space = gymnasium.spaces.Dict(
        {"dials": gymnasium.spaces.MultiDiscrete([3, 4]), "action_mask": gymnasium.spaces.MultiBinary(5)}
    )

    def __init__(self, faulty=False):
        self.faulty = faulty

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return {"dials": np.array([0, 3]), "action_mask": np.int8([1, 1, 1, 1, 0])}, {}

    def step(self, action):
        self.time += 1
        mask = np.int8([1, 0, 1, 1, 1]) * np.int8(self.time < 2 - self.faulty)
        return {"dials": np.array([self.time, 3]), "action_mask": mask}, action.sum(), self.time == 2, False, {}


class HighestLegal(jaxrl.Policy):
    def act(self, carry, obs, key):
        legal = jnp.array([0, 1, 0, 1, 2]) * obs["action_mask"]
        return carry, jnp.stack([legal[:, :2].max(1), legal[:, 2:].max(1)], axis=1)


@pytest.mark.parametrize("wrap", [lambda make: make(), lambda make: SyncVectorEnv([make] * 2)])
def test_gymnasium_may_have_masks_and_multidiscrete_spaces(wrap):
    seen = jaxrl.Dict({"dials": jaxrl.MultiDiscrete([3, 4]), "action_mask": jaxrl.Box(0, 1, (5,), bool)})
    policy = HighestLegal(observation_space=seen, action_space=jaxrl.MultiDiscrete([2, 3]))
    assert jaxrl.evaluate(policy, wrap(Dials), episodes=3).tolist() == [4, 4, 4]
    with pytest.raises(jaxrl.InputError, match="no legal action"):
        jaxrl.evaluate(policy, wrap(lambda: Dials(faulty=True)), episodes=3)


def test_a_seed_fixes_the_episodes_and_no_block_of_them_repeats():
    episodes = 2 * EPISODES_AT_ONCE + 5
    first, again, other = (jaxrl.evaluate(MATCHER, Lottery(), episodes=episodes, seed=seed) for seed in (0, 0, 1))
    assert first.shape == (episodes,) and (first == again).all()
    assert len({*first, *other}) > 1.99 * episodes


@pytest.mark.filterwarnings("error::UserWarning")
def test_only_an_episode_with_no_time_limit_is_cut():
    with pytest.warns(UserWarning, match="100 of 100 episodes had not ended after eval_max_steps=7"):
        assert set(jaxrl.evaluate(MATCHER, probes.Endless(max_steps=None), eval_max_steps=7)) == {7}
    assert set(jaxrl.evaluate(MATCHER, probes.Endless(max_steps=1_200))) == {1_200}


def test_a_grid_of_physics_gives_every_point_the_same_luck():
    table = jaxrl.evaluate(MATCHER, ShortOrLong(), {"env.long": [1, 11], "pay": [1, -2]})
    returns = jaxrl.evaluate(MATCHER, ShortOrLong(long=11))
    assert list(table) == ["env.long", "env.pay", "score", "ci_low", "ci_high"]
    assert table.iloc[:, :2].to_numpy().tolist() == [[1, 1], [1, -2], [11, 1], [11, -2]]
    np.testing.assert_allclose(table.score, [1, -2, returns.mean(), -2 * returns.mean()])
    width = 2 * 1.9842 * returns.std(ddof=1) / 10  # Student's t, which is near enough for even humps
    np.testing.assert_allclose(table.ci_high - table.ci_low, [0, 0, width, 2 * width], rtol=0.1)


def test_the_interval_holds_where_failures_are_rare():
    class Rare(probes.Probe):
        trial: int = 0

        def step(self, key, state, action):
            fails = jax.random.bernoulli(jax.random.fold_in(key, self.trial), 0.03)
            return state, jaxrl.Step(state, 500.0 - 500 * fails, True)

    table = jaxrl.evaluate(MATCHER, Rare(), {"trial": range(2_000)})
    assert ((table.ci_low <= 485) & (table.ci_high >= 485)).mean() >= 0.93


def test_a_grid_larger_than_one_call_keeps_its_order():
    table = jaxrl.evaluate(MATCHER, ShortOrLong(long=1), {"env.pay": np.arange(100.0)})
    assert table.score.tolist() == list(range(100))


def test_a_list_of_points_may_mix_shapes_and_leave_settings_out():
    points = [{"max_steps": 2}, {"max_steps": None}, {}]
    with pytest.warns(UserWarning, match="1 of 3 episodes"):
        table = jaxrl.evaluate(MATCHER, probes.Endless(), points, episodes=1, eval_max_steps=9)
    assert table.cut_episodes.tolist() == [0, 1, 0]
    assert table["env.max_steps"].tolist() == [2, None, 5]
    assert table.score.tolist() == [2, 9, 5]
    assert table.ci_low.isna().all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policy": lambda obs: 0}, "takes a policy"),
        ({"env": "CartPol-v1"}, "did you mean 'CartPole-v1'"),
        ({"env": "CartPole-v1"}, r"environment's are Box\(4,\)"),
        ({"env": probes.Matching(continuous=True)}, "policy's actions"),
        ({"episodes": 0}, "episodes must be at least 1"),
        ({"episodes": 1e9}, "episodes must be at most"),
        ({"greedy": "no"}, "True or False"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"eval_max_steps": 0.5}, "eval_max_steps must be a whole number"),
        ({"physics": 100}, "physics is a grid"),
        ({"physics": {"env.lonk": [1]}}, "did you mean 'long'"),
        ({"physics": {"env.long": []}}, "no values"),
        ({"physics": {"env.long": [1.5]}}, "whole number"),
        ({"physics": {"env.long": [1], "long": [2]}}, "twice"),
        ({"physics": {1: [1]}}, "is text"),
        ({"physics": {"pay": jaxrl.uniform(0, 1)}}, "not distributions"),
        ({"physics": {"pay": range(1_000)}, "episodes": 1e6}, "1,000,000,000 episodes"),
        ({"env": gymnasium.make("CartPole-v1")}, r"environment's are Box\(4,\)"),
        ({"env": gymnasium.make("Blackjack-v1")}, "not Tuple"),
        ({"env": gymnasium.make("CartPole-v1"), "physics": {"length": [1]}}, "physics needs a jaxrl environment"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.evaluate(**{"policy": MATCHER, "env": ShortOrLong()} | arguments)


@pytest.mark.parametrize("copies", [None, 5])
def test_memory_lasts_one_episode_here_and_in_gymnasium(copies):
    there = jaxrl.to_gymnasium(Recall()) if copies is None else jaxrl.to_gymnasium_vector(Recall(), copies)
    for env in (Recall(), there):
        assert jaxrl.evaluate(Remembering(**SPACES), env, episodes=32).tolist() == [1] * 32


@pytest.mark.parametrize("mode", AutoresetMode)
def test_a_vector_environment_does_not_favour_short_episodes(mode):
    env = SyncVectorEnv([lambda: jaxrl.to_gymnasium(ShortOrLong(long=9))] * 16, autoreset_mode=mode)
    returns = jaxrl.evaluate(MATCHER, env, episodes=250)
    assert len(returns) == 250 and set(returns) == {1, 9}
    assert returns.mean() == pytest.approx(5, abs=1)  # four standard errors


def test_a_gymnasium_episode_is_cut_only_without_a_time_limit():
    def endless():
        env = jaxrl.to_gymnasium(probes.Endless(max_steps=None))
        env.spec = None
        return env

    def limited():
        return gymnasium.wrappers.OrderEnforcing(gymnasium.wrappers.TimeLimit(endless(), 20))

    envs = endless(), limited(), SyncVectorEnv([limited]), jaxrl.to_gymnasium(probes.Endless(max_steps=20))
    with pytest.warns(UserWarning, match="1 of 1 episodes") as caught:
        assert [jaxrl.evaluate(MATCHER, env, episodes=1, eval_max_steps=7)[0] for env in envs] == [7, 20, 20, 20]
    assert sum("had not ended" in str(one.message) for one in caught) == 1


def test_a_seed_fixes_gymnasiums_episodes():
    policy, env = linear("Pendulum-v1", 0.0, -1.0, -0.2), gymnasium.make("Pendulum-v1", max_episode_steps=10)
    first, again, other = (jaxrl.evaluate(policy, env, episodes=8, seed=seed) for seed in (0, 0, 1))
    assert (first == again).all() and len({*first, *other}) == 16


@pytest.mark.parametrize(("name", "weights"), [("CartPole-v1", (0.0, 0.0, 1.0, 0.0)), ("Pendulum-v1", (0.0, 0.0, 1.0))])
def test_an_imperfect_policy_scores_the_same_in_gymnasium(name, weights):
    policy = linear(name, *weights)
    assert_same_mean(jaxrl.evaluate(policy, name), jaxrl.evaluate(policy, gymnasium.make(name), episodes=30))


def assert_preset_scores_the_same_in_gymnasium(agent, name, episodes):
    policy = jaxrl.train(agent, name, progress=False).policy()
    there = gymnasium.make(name, max_episode_steps=jaxrl.make(name).max_steps)
    assert_same_mean(jaxrl.evaluate(policy, name), returns := jaxrl.evaluate(policy, there, episodes=episodes))
    return returns


def test_the_ppo_preset_solves_gymnasiums_cartpole():
    returns = assert_preset_scores_the_same_in_gymnasium("ppo", "CartPole-v1", episodes=10)
    assert returns.mean() >= gymnasium.spec("CartPole-v1").reward_threshold


@pytest.mark.slow
@pytest.mark.timeout(1_800)
@pytest.mark.parametrize(
    ("agent", "name"),
    [(agent, name) for agent, by_env in presets().items() for name in by_env if name in gymnasium.registry],
)
def test_every_preset_scores_the_same_in_gymnasium(agent, name):
    assert_preset_scores_the_same_in_gymnasium(agent, name, episodes=50)
