"""The finite environments: against Gymnasium's tables, against known answers, and stepping against solving."""

import jax
import numpy as np
import pytest

import jaxrl

NAMES = [
    "Taxi-v4",
    "WindyGrid-v0",
    "Maze-v0",
    "Corridor-v0",
    "RandomWalk-v0",
    "Bandit-v0",
    "MaximizationBias-v0",
]
TRANSITIONS = np.array([[[0.2, 0.8, 0], [0, 0.5, 0.5]], [[1, 0, 0], [0, 0.1, 0.9]], [[0, 0, 0], [0, 0, 0]]])
REWARDS = np.array([[0.0, 1], [2, 3], [9, 9]])


def small_mdp(**settings):
    return jaxrl.MDP.from_dense(TRANSITIONS, REWARDS, [False, False, True], **settings)


def tables_of(env):
    return jax.device_get(jax.jit(lambda env: env.tables())(env))


def merged(branches):
    """The probability of each distinct (next state, reward, terminated)."""
    totals = {}
    for probability, *outcome in branches:
        if probability > 0:
            totals[tuple(outcome)] = totals.get(tuple(outcome), 0) + probability
    return totals


@pytest.mark.parametrize(
    ("name", "settings"),
    [("Taxi-v4", {}), ("Taxi-v4", {"is_rainy": True, "rainy_probability": 0.7}), ("CliffWalkingSlippery-v1", {})],
)
def test_tables_equal_gymnasiums(name, settings):
    theirs, ours = pytest.importorskip("gymnasium").make(name, **settings), jaxrl.make(name, **settings)
    tables, known = tables_of(ours), theirs.unwrapped.P
    assert ours.max_steps == theirs.spec.max_episode_steps
    np.testing.assert_allclose(tables.start, theirs.unwrapped.initial_state_distrib, atol=1e-7)
    reachable = list(np.flatnonzero(tables.start))
    for state in reachable:
        for action, branches in known[state].items():
            assert merged(zip(*(column[state, action] for column in tables[:4]))) == pytest.approx(merged(branches))
            reachable += {after for _, after, _, ended in branches if not ended} - set(reachable)
    assert sorted(reachable) == list(np.flatnonzero(~np.asarray(ours.resting())))


@pytest.mark.parametrize("env", [*NAMES, small_mdp(start=[0.5, 0.5, 0])], ids=str)
def test_each_passes_check_env_and_draws_itself(env):
    env = jaxrl.make(env)
    assert type(env).draw is not jaxrl.Env.draw
    jaxrl.check_env(env, num_envs=8, num_steps=40)


def test_stepping_follows_the_tables():
    walk = jax.device_get(
        jaxrl.rollout(small_mdp(start=[0.3, 0.7, 0]), None, jax.random.key(0), num_envs=8192, num_steps=8)
    )
    assert walk.obs[0].mean() == pytest.approx(0.7, abs=0.02)
    counts = np.zeros((2, 2, 3))
    np.add.at(counts, (walk.obs, walk.action, walk.next_obs), 1)
    np.testing.assert_allclose(counts / counts.sum(-1, keepdims=True), TRANSITIONS[:2], atol=0.02)
    np.testing.assert_array_equal(walk.reward, REWARDS[walk.obs, walk.action])
    np.testing.assert_array_equal(walk.terminated, walk.next_obs == 2)


def test_dense_arrays_keep_only_their_real_branches_and_can_be_traced():
    assert small_mdp().probability.shape == (3, 2, 2)

    def values(transitions, rewards):
        return jaxrl.solve(jaxrl.MDP.from_dense(transitions, rewards, [False, False, True]), 0.5).values

    # Waiting in state 0 is worth 0.4 * v1 / 0.9 and leaving 1 + v1 / 4; state 1 takes 3 + v1 / 20.
    expected = np.array([1 + 3 / 0.95 / 4, 3 / 0.95, 0])
    np.testing.assert_allclose(values(TRANSITIONS, REWARDS), expected, rtol=1e-6)
    batch = jax.vmap(values)(np.stack([TRANSITIONS] * 2), np.stack([REWARDS, 2 * REWARDS]))
    np.testing.assert_allclose(batch, [expected, 2 * expected], rtol=1e-6)


def test_the_five_state_walk_is_worth_one_to_five_sixths():
    values = jaxrl.policy_values("RandomWalk-v0", gamma=1).values
    np.testing.assert_allclose(values, np.array([0, 1, 2, 3, 4, 5, 0]) / 6, atol=1e-6)


@pytest.mark.parametrize(("name", "moves"), [("WindyGrid-v0", 15), ("FourRooms-v0", 20)])
def test_shortest_routes(name, moves):
    value = jaxrl.solve(jaxrl.make(name, step_reward=0, goal_reward=1), gamma=0.9).start_value
    assert value == pytest.approx(0.9 ** (moves - 1))


def test_a_maze_is_fixed_by_its_seed_and_has_one_route_between_any_two_cells():
    from scipy.ndimage import label

    first = jaxrl.Maze(height=7, width=11)
    mazes = [first.replace(seed=seed) for seed in range(20)]
    assert mazes[3] == jaxrl.make("Maze-v0", height=7, width=11, seed=3)
    assert len({str(maze.map) for maze in mazes}) == 20
    assert len({jax.tree.structure(maze) for maze in mazes}) == 1
    for maze in mazes:
        is_open = np.array([list(row) for row in str(maze.map).split()]) != "#"
        passages = (is_open[1:] & is_open[:-1]).sum() + (is_open[:, 1:] & is_open[:, :-1]).sum()
        assert (label(is_open)[1], passages) == (1, is_open.sum() - 1)


def test_a_bandit_pays_its_means_with_its_noise():
    bandit = jaxrl.make("Bandit-v0", means=[-1, 2], noise=0.5)
    pulls = jax.device_get(jaxrl.rollout(bandit, None, jax.random.key(0), num_envs=4096, num_steps=4))
    for arm, mean in enumerate([-1, 2]):
        rewards = pulls.reward[pulls.action == arm]
        assert (rewards.mean(), rewards.std()) == pytest.approx((mean, 0.5), abs=0.03)
    drawn = jax.vmap(lambda seed: jaxrl.make("Bandit-v0", seed=seed).arm_means)(np.arange(2000))
    assert (drawn.std(), drawn.max(1).mean()) == pytest.approx((1, 1.539), abs=0.05)  # the best of ten normals


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxrl.make("Taxi-v4", rainy_probability=0.5), "without is_rainy"),
        (lambda: jaxrl.make("WindyGrid-v0", wind=(1, 2)), "each of 10 columns"),
        (lambda: jaxrl.make("Maze-v0", width=8), "must be odd"),
        (lambda: jaxrl.make("Maze-v0", map="S.G"), "follows from its seed"),
        (lambda: jax.jit(lambda seed: jaxrl.Maze(seed=seed))(1), "cannot be traced"),
        (lambda: jaxrl.make("Bandit-v0", means=[0, 1], arms=3), "not both"),
        (lambda: jaxrl.MDP.from_dense(TRANSITIONS, REWARDS), "sum to 1"),
        (lambda: jaxrl.MDP.from_dense(TRANSITIONS.swapaxes(0, 1), REWARDS), r"\[state, action, next_state\]"),
        (lambda: jaxrl.MDP.from_dense(TRANSITIONS, REWARDS.T), "rewards must have the shape"),
        (lambda: jaxrl.MDP.from_dense(TRANSITIONS, REWARDS * np.nan), "no NaN"),
        (lambda: jaxrl.MDP.from_dense([[[1]], [[0, 1]]], REWARDS), "differ in length"),
        (lambda: jaxrl.MDP.from_dense(TRANSITIONS, REWARDS, terminal=[2]), "True or False for each state"),
        (lambda: small_mdp(start=3), "start must hold integers from 0 to 2"),
        (lambda: small_mdp().replace(next_state=-1), "next_state must hold integers"),
        (lambda: small_mdp().replace(reward=REWARDS), "three axes"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(jaxrl.InputError, match=message):
        call()
