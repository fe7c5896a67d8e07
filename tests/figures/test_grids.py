import io

import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image

import jaxrl
from jaxrl.figures import grids

WORLD = jaxrl.GridWorld("S.X\n#.G")
SPACES = {"observation_space": WORLD.observation_space, "action_space": WORLD.action_space}
NAN = np.nan
RIGHT, DOWN, LEFT = (1, 0), (0, -1), (-1, 0)


class AlwaysRight(jaxrl.Policy):
    def act(self, carry, obs, key):
        return carry, jnp.ones_like(obs)


class NoWayDown(jaxrl.GridWorld):
    @property
    def observation_space(self):
        return jaxrl.Dict({"state": jaxrl.Discrete(6), "action_mask": jaxrl.Box(0, 1, (4,), bool)})

    def legal_actions(self, state):
        return (jnp.arange(4) != 2) | (state != 0)


def values(ax):
    return ax.images[-1].get_array().filled(np.nan)


def arrows(ax):
    """The heading on the page, with y up, in each (row, column)."""
    drawn = ax.collections[-1]
    return {(round(y), round(x)): (u, v) for x, y, u, v in zip(drawn.X, drawn.Y, drawn.U, drawn.V)}


@pytest.mark.parametrize("actions", ["URDL", "LDRU"])
def test_the_optimum_points_the_way_whatever_the_order_of_the_actions(actions):
    ax = jaxrl.plot_values(WORLD.replace(actions=actions), gamma=0.5)
    np.testing.assert_allclose(values(ax), [[0.25, 0.5, NAN], [NAN, 1, NAN]])
    assert arrows(ax) == {(0, 0): RIGHT, (0, 1): DOWN, (1, 1): RIGHT}


def test_learned_values_stand_beside_the_optimum_on_one_scale():
    q = np.zeros((6, 4), np.float32)
    q[0, 3], q[1, 2] = 2, 0.5
    learned, optimal = jaxrl.plot_values(jaxrl.TablePolicy(q=q, **SPACES), WORLD, gamma=0.5)
    np.testing.assert_allclose(values(learned), [[2, 0.5, NAN], [NAN, 0, NAN]])
    assert arrows(learned) == {(0, 0): LEFT, (0, 1): DOWN}  # and none where nothing was learned
    assert learned.images[-1].get_clim() == optimal.images[-1].get_clim() == (0, 2)


def test_no_arrow_points_along_a_forbidden_action():
    world, q = NoWayDown("S..\n.G."), np.zeros((6, 4), np.float32)
    q[0] = 0, 1, 5, 0
    policy = jaxrl.TablePolicy(q=q, observation_space=world.observation_space, action_space=world.action_space)
    learned, optimal = jaxrl.plot_values(policy, world, gamma=0.5)
    assert (values(learned)[0, 0], arrows(learned), arrows(optimal)[0, 0]) == (1, {(0, 0): RIGHT}, RIGHT)
    assert grids._sweeps(world.replace(map="S..\nG.."), 0.5, limit=9, stop_early=False)[-1].actions[0] == 1


def test_a_policy_without_values_shows_what_following_it_is_worth():
    learned, _ = jaxrl.plot_values(AlwaysRight(**SPACES), WORLD, gamma=0.5)
    np.testing.assert_allclose(values(learned), [[-0.5, -1, NAN], [NAN, 1, NAN]])


def test_a_result_brings_its_own_world_and_gamma():
    result = jaxrl.train(jaxrl.QLearning(gamma=0.5, learning_rate=1, epsilon=1), WORLD, steps=2_000)
    learned, optimal = jaxrl.plot_values(result)
    np.testing.assert_allclose(values(learned), values(optimal))
    assert optimal.get_title() == "Optimal, γ = 0.5"


def test_value_spreads_one_cell_in_each_sweep_and_each_is_a_frame():
    sweeps = grids._sweeps(WORLD, 0.5, limit=100, stop_early=True)
    assert [panel.values[[0, 1, 4]].tolist() for panel in sweeps] == [[0, 0, 0], [0, 0, 1], [0, 0.5, 1], [0.25, 0.5, 1]]
    assert Image.open(io.BytesIO(jaxrl.animate_values(WORLD, 0.5).gif)).n_frames == 4
    assert Image.open(io.BytesIO(jaxrl.animate_values(WORLD, 0.5, sweeps=2).gif)).n_frames == 3


def test_many_sweeps_are_thinned_evenly_and_end_on_the_last():
    titles = [panel.title for panel in grids._sweeps(WORLD, 0.5, limit=501, stop_early=False)]
    assert titles == [f"Sweep {number}" for number in (*range(0, 501, 16), 501)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("CartPole-v1",), "on a GridWorld, not CartPole"),
        ((AlwaysRight(**SPACES),), "needs the policy's environment"),
        ((AlwaysRight(**SPACES), WORLD), "Give the gamma"),
        ((np.zeros((6, 4)), WORLD), "not ndarray"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.plot_values(*arguments)
