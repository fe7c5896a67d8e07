import jax
import numpy as np
import pytest

import jaxrl


def test_cells_count_the_last_entry_fastest_and_clip_to_the_outer_bins():
    env = jaxrl.Discretize(jaxrl.make("Pendulum-v1"), (2, 1, 5), low=(-1, -1, 0), high=(1, 1, 5))
    obs = np.array([[-1, 0, 0], [-0.1, 0, 1.5], [0.1, 0, 1.5], [1, 1, 5], [-1e30, 9, -0.5], [1e30, 9, 1e30]])
    assert env.observation_space == jaxrl.Discrete(10)
    np.testing.assert_array_equal(jax.vmap(env.cell)(obs), [0, 1, 6, 9, 0, 9])


def test_the_bins_follow_swept_bounds():
    def cell(max_speed):
        return jaxrl.Discretize(jaxrl.make("MountainCar-v0"), (1, 10)).replace(max_speed=max_speed).cell([0, 0.05])

    np.testing.assert_array_equal(jax.vmap(cell)(np.array([0.07, 0.7])), [8, 5])


def test_it_passes_check_env():
    jaxrl.check_env("MountainCarDiscretized-v0", num_envs=8, num_steps=20)


@pytest.mark.parametrize(("env", "least"), [("MountainCarDiscretized-v0", -160), ("CartPoleDiscretized-v1", 400)])
def test_a_table_learns_it(env, least):
    assert jaxrl.train("expected-sarsa", env, seeds=8).summary().iqm[0] > least


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("CartPole-v1", {}, "unbounded; give low and high"),
        ("Pits-v0", {}, "needs Box observations"),
        ("MountainCar-v0", {"bins": (2, 3, 4)}, "bins needs one number or 2"),
        ("MountainCar-v0", {"bins": 0}, "bins must be at least 1"),
        ("MountainCar-v0", {"bins": 100_000}, "limit of"),
        ("MountainCar-v0", {"low": 1}, "below high"),
    ],
)
def test_bad_input_is_refused(name, settings, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.Discretize(jaxrl.make(name), **settings)
