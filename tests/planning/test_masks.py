import itertools

import jax
import numpy as np
import pytest

import jaxrl
from tests.masked import NoBumping, ladder


@pytest.mark.parametrize(("gamma", "method"), [(0.9, "value-iteration"), (1, "policy-iteration")])
def test_solve_finds_the_best_of_all_legal_policies(gamma, method):
    random = np.random.default_rng(0)
    for _ in range(5):
        legal = random.random((5, 3)) < 0.5
        legal[np.arange(5), random.integers(3, size=5)] = True
        transitions = random.dirichlet(np.ones(5), (5, 3)) * legal[..., None]
        rewards = np.where(legal, random.normal(size=(5, 3)), 100)
        env = jaxrl.MDP.from_dense(transitions, rewards, np.arange(5) == 4, action_mask=legal)

        def values(policy):
            pairs = np.arange(4), list(policy)
            return np.linalg.solve(np.eye(4) - gamma * transitions[pairs][:, :4], rewards[pairs])  # noqa: B023

        best = np.max([values(policy) for policy in itertools.product(*map(np.flatnonzero, legal[:4]))], axis=0)
        solution = jax.device_get(jaxrl.solve(env, gamma, method=method))
        np.testing.assert_allclose(solution.values[:4], best, atol=1e-4)
        np.testing.assert_allclose(values(solution.policy[:4]), best, atol=1e-4)
        np.testing.assert_array_equal(np.isneginf(solution.q), ~legal)
        assert legal[np.arange(5), solution.policy].all()


def test_a_forbidden_loop_does_not_gain_for_ever():
    env = jaxrl.MDP.from_dense([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, -1], [0, 0]], [False, True])
    solution = jaxrl.solve(env.replace(action_mask=[[False, True], [False, False]]), gamma=1)
    assert solution.values.tolist() == [-1, 0] and solution.policy[0] == 1


def test_a_policy_is_valued_over_its_legal_actions():
    assert jaxrl.policy_values(ladder(), None, 1).values.tolist() == [-4.5, -3, -1.5, 0]
    leaning = jaxrl.policy_values(ladder(), np.tile([0.6, 0.2, 0.2], (4, 1)), 1)
    np.testing.assert_allclose(leaning.start_value, -1.5 - 1.25 - 1.25)
    assert jaxrl.policy_values(ladder(), [2, 2, 1, 0], 1).start_value == -6
    with pytest.raises(jaxrl.InputError, match="forbidden action in state 1"):
        jaxrl.policy_values(ladder(), [1, 1, 1, 0], 1)
    assert np.isnan(jax.jit(lambda policy: jaxrl.policy_values(ladder(), policy, 1))(np.ones(4, int)).start_value)


def test_a_dead_end_is_an_error_only_where_an_episode_can_be_under_way():
    stuck = ladder(terminated=False)
    for answer in (jaxrl.solve, jaxrl.policy_values):
        with pytest.raises(jaxrl.InputError, match="State 3 of MDP has no legal action"):
            answer(stuck, gamma=0.5)
    assert np.isnan(jax.jit(lambda env: jaxrl.solve(env, 0.5))(stuck).start_value)
    ends_early = ladder(terminated=np.arange(4)[:, None, None] == 1)
    assert jaxrl.solve(ends_early, 0.5).start_value == -1.5


def test_shaping_keeps_the_best_legal_policy():
    world = NoBumping("S..\n..G", step_reward=1, goal_reward=0)
    plain, shaped = jaxrl.solve(world, 0.5), jaxrl.solve(jaxrl.Shaped(world, np.arange(6)), 0.5)
    assert np.isneginf(plain.q[0]).tolist() == [True, False, False, True]
    np.testing.assert_allclose(shaped.q[:5] + np.arange(5)[:, None], plain.q[:5], atol=1e-5)
