import gymnasium
import jax
import numpy as np
import pytest

import jaxrl
from jaxrl.envs.base import EnvState

KEY = jax.random.key(0)
UP, RIGHT, DOWN, LEFT = range(4)


def tables(env):
    return jax.device_get(jax.jit(type(env).tables)(env))


def merged(branches):
    """(probability, next state, reward, terminated) tuples as the probability of each distinct outcome."""
    outcomes = {}
    for probability, state, reward, terminated in branches:
        if probability > 0:
            outcome = int(state), round(float(reward), 5), bool(terminated)
            outcomes[outcome] = outcomes.get(outcome, 0) + float(probability)
    return outcomes


def outcomes(table, state, action):
    return merged(zip(*(column[state, action] for column in table[:4])))


@pytest.mark.parametrize(
    ("name", "ours", "theirs", "reachable"),
    [
        ("FrozenLake-v1", {}, {}, 11),
        ("FrozenLake-v1", {"slip": 0}, {"is_slippery": False}, 11),
        (
            "FrozenLake-v1",
            {"slip": 0.25, "goal_reward": 5, "pit_reward": -3, "step_reward": -1},
            {"success_rate": 0.75, "reward_schedule": (5, -3, -1)},
            11,
        ),
        ("FrozenLake8x8-v1", {}, {}, 53),
        ("CliffWalking-v1", {}, {}, 37),
        ("CliffWalking-v1", {"slip": 2 / 3}, {"is_slippery": True}, 37),
    ],
)
def test_tables_equal_gymnasium(name, ours, theirs, reachable):
    env, reference = jaxrl.make(name, **ours), gymnasium.make(name, **theirs)
    table, transitions = tables(env), reference.unwrapped.P
    assert env.max_steps == reference.spec.max_episode_steps
    np.testing.assert_array_equal(table.start, reference.unwrapped.initial_state_distrib)
    states = [int(table.start.argmax())]
    for state in states:
        for action in range(4):
            expected = merged(transitions[state][action])
            assert outcomes(table, state, action) == pytest.approx(expected, abs=1e-6)
            states += {after for after, _, terminated in expected if not terminated} - set(states)
    assert len(states) == reachable


def test_each_kind_of_cell():
    table = tables(jaxrl.GridWorld("#G.\nC.X\n.S.", step_reward=-0.5, goal_reward=3, pit_reward=-2, cliff_reward=-9))
    assert outcomes(table, 4, UP) == {(1, 3, True): 1}
    assert outcomes(table, 4, RIGHT) == {(5, -2, True): 1}
    assert outcomes(table, 4, DOWN) == {(7, -0.5, False): 1}
    assert outcomes(table, 4, LEFT) == {(7, -9, False): 1}
    for state, action in ((2, UP), (2, RIGHT), (6, LEFT), (6, DOWN)):
        assert outcomes(table, state, action) == {(state, -0.5, False): 1}
    assert outcomes(tables(jaxrl.GridWorld("S#G")), 0, RIGHT) == {(0, 0, False): 1}


def test_stepping_draws_from_the_tables_with_slip_and_several_starts():
    world, draws = jaxrl.GridWorld("SG#\nC.X\n.SS", slip=0.3, step_reward=-0.5), 20_000
    table, keys = tables(world), jax.random.split(KEY, draws)
    assert outcomes(table, 4, UP) == pytest.approx(
        {(1, 1, True): 0.7, (5, -1, True): 0.15} | {(start, -100, False): 0.05 for start in (0, 7, 8)}
    )
    starts = jax.jit(jax.vmap(world.reset))(keys)[1]
    np.testing.assert_allclose(np.bincount(starts) / draws, np.array([1, 0, 0, 0, 0, 0, 0, 1, 1]) / 3, atol=0.015)
    take = jax.jit(jax.vmap(world.step, (0, None, None)))
    for action in range(4):
        step = jax.device_get(take(keys, EnvState(4, 0), action)[1])
        seen = merged(zip([1 / draws] * draws, step.obs, step.reward, step.terminated))
        assert seen == pytest.approx(outcomes(table, 4, action), abs=0.015)


def test_maps_of_one_shape_share_a_program():
    worlds = [jaxrl.GridWorld("SG."), jaxrl.GridWorld("XS#", step_reward=-3)]
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *worlds)
    step = jax.jit(jax.vmap(lambda world: world.step(KEY, world.reset(KEY)[0], RIGHT)[1]))(batch)
    assert (step.obs.tolist(), step.reward.tolist(), step.terminated.tolist()) == ([1, 1], [1, -3], [True, False])


def test_a_map_may_be_a_list_of_rows():
    assert jaxrl.GridWorld(["SF", "HG"]) == jaxrl.GridWorld("S.\nXG") != jaxrl.GridWorld("SX\n.G")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"slip": 1.5}, "slip must be at least 0 and at most 1"),
        ({"actions": "UUDL"}, "must order U, R, D and L"),
        ({"actions": 4}, "must order U, R, D and L"),
        ({"map": 7}, "A map is text"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.GridWorld(**{"map": "SG"} | settings)
