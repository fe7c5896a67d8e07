"""What a run is scored by, and when it has no score."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from tests import probes

KEY = jax.random.key(0)


class AliasedCorridor(probes.Probe):
    """Three cells that look alike, the middle one with its actions swapped (Sutton and Barto, example 13.1)."""

    max_steps: int | None = 200

    def step(self, key, state, action):
        cell = jnp.maximum(state + jnp.where((action == 1) != (state == 1), 1, -1), 0)
        return cell, jaxrl.Step(0, -1.0, cell == 3)


def test_a_learned_distribution_is_scored_by_sampling_too(tmp_path):
    agent = jaxrl.PPO(num_envs=8, rollout_steps=64, hidden=(8,))
    result = jaxrl.train(agent, AliasedCorridor(), steps=20_000, eval_episodes=1_000, out=tmp_path)
    assert result.runs.score[0] == pytest.approx(-200)
    assert result.runs.sampled_score[0] == pytest.approx(-11.66, abs=1.3)  # four standard errors
    assert result.ledger.sampled_noise[0] == pytest.approx(0.31, abs=0.06)
    assert jaxrl.load(tmp_path).runs.sampled_score[0] == result.runs.sampled_score[0]
    returns = jaxrl.evaluate(result.policy(), AliasedCorridor(), episodes=4_000, greedy=False)
    assert returns.mean() == pytest.approx(-11.66, abs=0.7)


def test_episodes_that_are_cut_are_counted_and_exploring_is_not_scored():
    limits = {"env.max_steps": [None, 5]}
    ledger = jaxrl.sweep(jaxrl.QLearning(), probes.Endless(), limits, steps=10, seeds=1, eval_max_steps=3).ledger
    assert (ledger.score.tolist(), ledger.cut_episodes.tolist()) == ([3, 5], [32, 0])
    assert np.isnan([ledger.sampled_score, ledger.value_error]).all()


@pytest.mark.parametrize("space", [{"learning_rate": [0.0, 0.1]}, {"gamma": [1.0, 0.5], "learning_rate": [0.0, 0.1]}])
def test_a_prediction_agent_has_a_value_error_even_if_its_table_is_dropped(space):
    result = jaxrl.sweep(jaxrl.TDPrediction(gamma=1.0), "RandomWalk-v0", space, steps=2_000, seeds=2, keep=0)
    for run in range(0, len(result.runs), 3):
        agent, env = result.agent(run), result.env(run)
        learned = jaxrl.fit(agent, env, jax.random.key(result.runs.seed[run]), steps=2_000)[0].values
        errors = (learned - jaxrl.policy_values(env, gamma=agent.gamma).values)[~env.resting()]
        assert result.runs.value_error[run] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-4)


def test_there_is_no_value_error_without_exact_values():
    result = jaxrl.train(jaxrl.TDPrediction(), probes.OneReward(), steps=10)
    assert np.isnan(result.ledger.value_error).all() and result.runs.status[0] == "finished"


class Slipping(probes.Probe):
    """Shows `shown` after step `at` of 5. If `needs_luck`, only on action 1, which greedy play never takes."""

    shown: int = 0
    at: int = 2
    needs_luck: int = 0

    def reset(self, key):
        return 0, jnp.where(self.at == 0, self.shown, 0)

    def step(self, key, state, action):
        is_due = (state + 1 == self.at) & (action >= self.needs_luck)
        return state + 1, jaxrl.Step(jnp.where(is_due, self.shown, 0), -action, state == 4)


def test_an_observation_outside_its_space_makes_a_run_invalid(tmp_path):
    points = [
        {"env.shown": shown, "env.at": at, "env.needs_luck": luck}
        for shown, at, luck in [(1, 2, 0), (2, 2, 0), (-1, 2, 0), (2, 0, 0), (2, 5, 0), (2, 2, 1)]
    ]
    jaxrl.sweep(jaxrl.QLearning(epsilon=1.0), Slipping(), points, steps=200, seeds=1, out=tmp_path)
    result = jaxrl.load(tmp_path, like=Slipping())
    assert result.runs.status.tolist() == ["finished"] + ["invalid"] * 5
    assert result.runs[["score", "auc"]][1:].isna().all(axis=None)
    assert "outside its Discrete" in " ".join(result.notes())
    for call in (
        lambda env: jaxrl.evaluate(result.policy(0), env),
        lambda env: jaxrl.fit(jaxrl.QLearning(), env, KEY, steps=3),  # within the first episode
    ):
        with pytest.raises(jaxrl.InputError, match="outside its Discrete"):
            call(Slipping(shown=2))


class Cornered(probes.Probe):
    """Has no legal action after step `at`, and ends after step 3. Its dials are in range only up to `dial=2`."""

    at: int = 3
    dial: int = 2

    @property
    def observation_space(self):
        return jaxrl.Dict({"dials": jaxrl.MultiDiscrete([5, 3]), "action_mask": jaxrl.Box(0, 1, (2,), bool)})

    def observe(self, time):
        return {"dials": jnp.array([4, self.dial]), "action_mask": jnp.full(2, time != self.at)}

    def reset(self, key):
        return 0, self.observe(0)

    def step(self, key, state, action):
        return state + 1, jaxrl.Step(self.observe(state + 1), 1.0, state == 2)


class First(jaxrl.Policy):
    def act(self, carry, obs, key):
        return carry, obs["action_mask"].argmax(-1)


class Walker(jaxrl.Agent):
    def init(self, env, key):
        return jaxrl.EnvBatch.start(env, key, 1)

    def iterate(self, env, envs, key, clock):
        envs, step = envs.step(env, key, jnp.zeros(1, jnp.int32))
        return envs, jaxrl.episode_metrics(step)

    def policy(self, state):
        return First(observation_space=Cornered().observation_space, action_space=jaxrl.Discrete(2))


def test_a_state_with_no_legal_action_is_reported_unless_the_episode_ends_there():
    result = jaxrl.sweep(Walker(), Cornered(), [{"env.at": 3}, {"env.at": 2}, {"env.dial": 3}], steps=30, seeds=1)
    assert result.runs.status.tolist() == ["finished", "invalid", "invalid"]
    assert sorted(result.ledger.invalid_causes.values()) == [1, 1]
    assert jaxrl.evaluate(result.policy(0), Cornered(), episodes=2).tolist() == [3, 3]
    with pytest.raises(jaxrl.InputError, match="no legal action"):
        jaxrl.evaluate(result.policy(0), Cornered(at=2), episodes=2)
    curves = jax.jit(lambda at: jaxrl.fit(Walker(), Cornered(at=at), KEY, steps=30, log_points=2)[1])
    assert curves(3)["episode_return"].tolist() == [3, 3] and np.isnan(curves(2)["episode_return"]).all()
