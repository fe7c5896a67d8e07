import jax
import numpy as np
import pytest

import jaxrl
from tests.masked import Dials, NoBumping, ladder

KEY = jax.random.key(0)
# Every legal value is below 0, where forbidden entries stay, so a target that read one would be too high.
LEGAL = ladder().action_mask
OPTIMAL = np.array([[0, -3, -4], [-2, 0, -3], [-1, -2, 0], [0, 0, 0]])
RANDOM = np.array([[0, -4, -5], [-2.5, 0, -3.5], [-1, -2, 0], [0, 0, 0]])
OBS = {"state": np.arange(3), "action_mask": LEGAL[:3]}


def learn(agent):
    agent = agent.replace(gamma=1, num_envs=64)
    return agent, jaxrl.fit(agent, ladder(), KEY, steps=64 * 900)[0]


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (jaxrl.QLearning(epsilon=1), OPTIMAL),
        (jaxrl.QLearning(epsilon=1, n_step=3), OPTIMAL),
        (jaxrl.QLearning(exploration="softmax", td_lambda=0.8), OPTIMAL),
        (jaxrl.QLearning(exploration="ucb", bonus=50), OPTIMAL),
        (jaxrl.QLearning(exploration="novelty", bonus=5000), OPTIMAL),
        (jaxrl.DoubleQLearning(epsilon=1), OPTIMAL),
        (jaxrl.Sarsa(epsilon=1), RANDOM),
        (jaxrl.ExpectedSarsa(epsilon=1), RANDOM),
        (jaxrl.MonteCarlo(epsilon=1, horizon=2), RANDOM),
    ],
    ids=lambda value: repr(value) if isinstance(value, jaxrl.Agent) else "",
)
def test_a_mask_binds_exploration_targets_and_the_policy(agent, expected):
    agent, state = learn(agent)
    assert not np.asarray(state.q)[~LEGAL].any()
    np.testing.assert_allclose(state.q, expected, atol=0.12)
    policy = agent.policy(agent.learned(state))
    assert policy(OBS).tolist() == [1, 0, 0]
    assert jaxrl.rollout(ladder(), policy, KEY, num_envs=64, num_steps=3).reward.max() == -1


def table_policy():
    env = ladder()
    q = np.tile(np.float32([0, 1, 2]), (4, 1))
    return jaxrl.TablePolicy(observation_space=env.observation_space, action_space=env.action_space, q=q)


@pytest.mark.parametrize(
    ("agent", "expected"),
    [
        (jaxrl.TDPrediction(), [-4.5, -3, -1.5, 0]),
        (jaxrl.MonteCarloPrediction(target_policy=np.tile([0.6, 0.2, 0.2], (4, 1))), [-4, -2.5, -1.25, 0]),
        (jaxrl.TDPrediction(target_policy=table_policy()), [-6, -4, -2, 0]),
    ],
)
def test_prediction_follows_the_legal_part_of_its_policy(agent, expected):
    agent, state = learn(agent)
    np.testing.assert_allclose(state.values, expected, atol=0.12)
    assert jaxrl.rollout(ladder(), agent.policy(state), KEY, num_envs=64, num_steps=3).reward.max() < 0


def test_scores_exact_values_and_saved_policies_keep_to_the_mask(tmp_path):
    agents = {"control": jaxrl.QLearning(gamma=1), "given": jaxrl.TDPrediction(gamma=1, target_policy=table_policy())}
    jaxrl.sweep(agents, ladder(), steps=900, seeds=2, out=tmp_path / "runs", progress=False)
    result = jaxrl.load(tmp_path / "runs")
    table = result.exact()
    assert table.score.tolist() == table.value.tolist() == [-3, -3, -6, -6]
    assert table.gap.tolist() == [0, 0, 3, 3] and (table.value_error[2:] < 1e-3).all()
    for run, actions in ((0, [1, 0, 0]), (2, [2, 2, 1])):
        result.policy(run).save(tmp_path / f"{run}.safetensors")
        assert jaxrl.load_policy(tmp_path / f"{run}.safetensors")(OBS).tolist() == actions


def test_exact_values_see_a_mask_through_a_grid_view():
    world = NoBumping("SG", step_reward=5, max_steps=4)  # bumping would pay more than the goal
    agent = jaxrl.PQN(hidden=(4,), num_envs=2, rollout_steps=2, epochs=1, minibatches=1)
    table = jaxrl.train(agent, jaxrl.GridImage(world), steps=4, progress=False).exact()
    assert table.value.tolist() == table.optimum.tolist() == [1]


def test_what_a_table_cannot_take_is_refused():
    with pytest.raises(jaxrl.InputError, match="forbidden action in state 0"):
        jaxrl.TDPrediction(target_policy=[0, 0, 0, 0]).check(ladder())
    with pytest.raises(jaxrl.InputError, match="one Discrete entry"):
        jaxrl.QLearning().check(Dials())
