import gymnasium
import jax
import numpy as np
import pytest

import jaxrl

LAKE = ["SFH", "FFG"]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("FrozenLake-v1", {"desc": LAKE}),
        ("FrozenLake-v1", {"desc": [list(row) for row in LAKE], "map_name": None, "is_slippery": False}),
        ("FrozenLake-v1", {"desc": np.asarray(LAKE, "c"), "success_rate": 0.8, "reward_schedule": (5, -2, -1)}),
        ("FrozenLake-v1", {"desc": None, "map_name": "8x8", "is_slippery": True, "max_episode_steps": 30}),
        ("FrozenLake8x8-v1", {"map_name": "4x4", "max_episode_steps": -1}),
        ("CliffWalking-v1", {"is_slippery": True}),
    ],
)
def test_the_same_arguments_give_gymnasiums_task(name, arguments):
    ours, theirs = jaxrl.make(name, **arguments), gymnasium.make(name, **arguments)
    assert ours.max_steps == theirs.spec.max_episode_steps
    tables, expected = jax.device_get(jax.jit(type(ours).tables)(ours)), theirs.unwrapped.P
    assert len(tables.start) == len(expected)
    for state in np.flatnonzero(~np.asarray(ours.resting())):
        for action in range(4):
            branches = np.array([column[state, action] for column in tables[:4]]), np.array(expected[state][action]).T
            # The mean of each of the next state, the reward and the ending.
            np.testing.assert_allclose(*(columns[1:] @ columns[0] for columns in branches), atol=1e-4)


def test_they_reach_any_environment_through_wrappers_and_adapters():
    assert jaxrl.make("MountainCarDiscretized-v0", max_episode_steps=7).time_limit == 7
    assert jaxrl.to_gymnasium("FrozenLake-v1", desc=LAKE, render_mode="rgb_array").observation_space.n == 6


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("CartPole-v1", {"render_mode": "human"}, r"env.render\(state\)"),
        ("CartPole-v1", {"max_episode_steps": 5, "max_steps": 6}, "max_steps is given twice"),
        ("Taxi-v4", {"fickle_passenger": True}, "keeps to one destination"),
        ("FrozenLake-v1", {"map_name": "8X8 "}, "did you mean '8x8'"),
        ("FrozenLake-v1", {"map_name": None}, "generate_random_map"),
        ("FrozenLake-v1", {"desc": [[1, 2]]}, "A map is text"),
        ("FrozenLake-v1", {"is_slippery": 0.5}, "slip takes a probability"),
        ("FrozenLake-v1", {"is_slippery": False, "success_rate": 0.5}, "no effect"),
        ("FrozenLake-v1", {"reward_schedule": (1, 0)}, "the goal, a hole and frozen ground"),
    ],
)
def test_what_cannot_work_says_why(name, arguments, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.make(name, **arguments)


def test_a_sweep_of_gymnasiums_name_is_told_ours():
    with pytest.raises(jaxrl.InputError, match="use slip"):
        jaxrl.sweep("q-learning", "FrozenLake-v1", {"env.is_slippery": [True, False]}, steps=10)
