import numpy as np
import pytest

import jaxrl
from jaxrl.results import exact

SPACE = {"gamma": [0.9, 1], "env.step_reward": [-0.02, -0.1]}


@pytest.fixture(scope="module")
def result():
    # So few steps that some policies are optimal, some fall in a pit and some walk in circles.
    return jaxrl.sweep(jaxrl.QLearning(learning_rate=0.5), "Pits-v0", SPACE, steps=200, seeds=16)


def test_each_run_is_valued_with_its_own_gamma_and_physics(result, monkeypatch):
    monkeypatch.setattr(exact, "BATCH_PAIRS", 4 * 64)  # several batches
    table = result.exact()
    for run in table[table.gamma < 1].run:
        env = result.env(run)
        assert abs(table.value[run] - jaxrl.policy_values(env, result.policy(run), 0.9).start_value) < 1e-5
        assert abs(table.optimum[run] - jaxrl.solve(env, 0.9).start_value) < 1e-5
    undiscounted = table[table.gamma == 1]
    loops = undiscounted.score < -1.99
    assert 0 < loops.sum() < len(loops)
    assert (undiscounted.gap[loops] == np.inf).all()
    np.testing.assert_allclose(undiscounted.value[~loops], undiscounted.score[~loops], atol=1e-5)
    assert table.gap.min() == 0


def test_a_given_gamma_replaces_the_agents(result):
    table = result.exact(gamma=0.95)
    np.testing.assert_allclose(table.optimum[table["env.step_reward"] == -0.02], 0.68329, atol=1e-5)
    with pytest.raises(jaxrl.InputError, match="gamma must be"):
        result.exact(gamma=2)


def test_a_member_of_a_population_is_valued_at_its_last_gamma():
    space, strategy = {"gamma": [0.0, 0.7, 0.8, 0.95]}, jaxrl.Population(generations=2)  # 0 cannot learn the way
    result = jaxrl.sweep(jaxrl.QLearning(learning_rate=0.5), "Pits-v0", space, steps=10_000, strategy=strategy)
    gammas = [result.agent(run).gamma for run in range(4)]
    assert not np.allclose(gammas, space["gamma"])
    table = result.exact()
    for run, gamma in enumerate(gammas):
        assert abs(table.optimum[run] - jaxrl.solve("Pits-v0", gamma).start_value) < 1e-5
        assert abs(table.value[run] - jaxrl.policy_values("Pits-v0", result.policy(run), gamma).start_value) < 1e-5


def test_a_policy_that_was_not_kept_has_no_value():
    result = jaxrl.sweep(jaxrl.QLearning(learning_rate=0.5), "Pits-v0", SPACE, steps=200, seeds=16, keep=1)
    table = result.exact(gamma=0.95)
    assert 0 < table.value.count() < len(table) == table.optimum.count()


@pytest.mark.parametrize(
    ("agent", "view"),
    [
        (jaxrl.PPO(hidden=(8,), num_envs=4, rollout_steps=8, epochs=1, minibatches=1), jaxrl.GridImage),
        pytest.param(jaxrl.DQN(hidden=(8,)), jaxrl.make, marks=pytest.mark.slow),
    ],
)
def test_a_network_is_valued_too(agent, view):
    result = jaxrl.train(agent, view(jaxrl.make("FrozenLake-v1", map="SF\nHG")), steps=64, seeds=4, eval_episodes=4000)
    table = result.exact(gamma=1)
    np.testing.assert_allclose(table.value, table.score, atol=0.03)
    assert table.value.max() > 0.1


def test_a_prediction_has_the_error_of_its_table():
    result = jaxrl.train(jaxrl.TDPrediction(gamma=1), "RandomWalk-v0", steps=500, seeds=2)
    table = result.exact()
    errors = [np.sqrt(np.mean((result.state(run).values[1:6] - np.arange(1, 6) / 6) ** 2)) for run in table.run]
    np.testing.assert_allclose(table.value_error, errors, rtol=1e-4)
    np.testing.assert_allclose(table.value, 0.5)


def test_an_environment_that_is_not_finite_is_refused():
    result = jaxrl.train(jaxrl.QLearning(), "MountainCarDiscretized-v0", steps=10)
    with pytest.raises(jaxrl.InputError, match="need a finite environment"):
        result.exact()


def test_a_shaped_prediction_is_held_to_the_values_that_it_learns():
    chain = jaxrl.MDP.from_dense([[[0, 1]], [[0, 1]]], [1, 0], terminal=[False, True])
    agent = jaxrl.TDPrediction(learning_rate=1)
    result = jaxrl.train(agent, jaxrl.Shaped(chain, [5, 0]), steps=4, progress=False)
    assert result.state(0).values[0] == -4
    assert result.exact()[["value", "value_error"]].values.tolist() == [[1, 0]]
