"""The environments and wrappers that call for memory or for a convolution."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from tests import probes

KEY = jax.random.key(0)
UP, RIGHT, DOWN, LEFT = range(4)


def play(env, actions, copies=1):
    """The first observations as [copy, ...], and the steps as [copy, time, ...], with no reset."""

    def episode(key):
        state, obs = env.reset(key)
        return obs, jax.lax.scan(lambda state, action: env.step(key, state, action), state, jnp.array(actions))[1]

    return jax.device_get(jax.jit(jax.vmap(episode))(jax.random.split(KEY, copies)))


def test_cartpole_without_velocities_only_hides_them():
    (first, steps), (blind_first, blind) = (
        play(jaxrl.make(name, length=0.3), [1] * 12) for name in ("CartPole-v1", "CartPoleNoVelocity-v1")
    )
    np.testing.assert_allclose(blind_first, first[..., ::2])
    np.testing.assert_allclose(blind.obs, steps.obs[..., ::2], rtol=1e-5)
    assert blind.terminated.tolist() == steps.terminated.tolist() and blind.terminated.any()


@pytest.mark.parametrize(("turn", "right_sign"), [(UP, 0), (DOWN, 1)])
def test_the_t_maze_shows_its_sign_only_at_the_start(turn, right_sign):
    maze = jaxrl.make("TMaze-v0", length=2, goal_reward=5, wrong_reward=-2, bump_reward=-1)
    sign, steps = play(maze, [LEFT, UP, RIGHT, DOWN, RIGHT, RIGHT, LEFT, RIGHT, turn], copies=2000)
    assert sign.mean() == pytest.approx(0.5, abs=0.04)
    assert (steps.obs[:, :2] == sign[:, None]).all() and (steps.obs[:, 2:] == [2, 2, 3, 3, 2, 3, 3]).all()
    assert (steps.reward[:, :-1] == [-1, -1, 0, -1, 0, -1, 0, 0]).all()
    np.testing.assert_array_equal(steps.reward[:, -1], np.where(sign == right_sign, 5, -2))
    assert (steps.terminated == [False] * 8 + [True]).all()


def test_catch_pays_for_the_ball_above_the_paddle():
    env = jaxrl.make("Catch-v0", rows=6, columns=3)
    first, steps = play(env, [0, 0, 2, 2, 1], copies=3000)
    ball = first[:, 0, :, 0].argmax(axis=1)
    np.testing.assert_allclose(np.bincount(ball) / 3000, 1 / 3, atol=0.04)
    for time, paddle in enumerate([0, 0, 1, 2, 2]):
        expected = np.zeros((3000, 6, 3, 1))
        expected[np.arange(3000), time + 1, ball] = expected[:, -1, paddle] = 1
        np.testing.assert_array_equal(steps.obs[:, time], expected)
    assert (steps.terminated == [False] * 4 + [True]).all() and not steps.reward[:, :-1].any()
    np.testing.assert_array_equal(steps.reward[:, -1], np.where(ball == 2, 1, -1))
    assert env.time_limit == 5


def test_a_drifting_ball_bounces_off_the_walls():
    first, steps = play(jaxrl.make("Catch-v0", rows=6, columns=3, drift=0.6), [1] * 4, copies=6000)
    paths = np.concatenate([first[:, None], steps.obs], axis=1)[:, :, :-1, :, 0].sum(axis=2).argmax(axis=2)
    seen, counts = np.unique(paths[paths[:, 0] == 1], axis=0, return_counts=True)
    assert seen.tolist() == [[1, 0, 1, 2, 1], [1, 1, 1, 1, 1], [1, 2, 1, 0, 1]]
    np.testing.assert_allclose(counts / counts.sum(), [0.3, 0.4, 0.3], atol=0.04)


class Parts(probes.Counter):
    @property
    def observation_space(self):
        count, pair, image = jaxrl.Box(0, 3, ()), jaxrl.Box([0, -3], [3, 0]), jaxrl.Box(0, 3, (2, 1, 1), "uint8")
        return jaxrl.Dict({"count": count, "pair": pair, "image": image, "parity": jaxrl.Discrete(2)})

    def observe(self, state):
        count, image = jnp.float32(state), jnp.full((2, 1, 1), state, jnp.uint8)
        return {"count": count, "pair": jnp.array([count, -count]), "image": image, "parity": state % 2}

    def reset(self, key):
        return 1, self.observe(1)

    def step(self, key, state, action):
        return state + 1, jaxrl.Step(self.observe(state + 1), 1.0)


def test_frames_are_stacked_oldest_first_and_never_across_episodes():
    env = jaxrl.FrameStack(Parts(max_steps=2), 3)
    t = jax.device_get(jaxrl.rollout(env, None, KEY, num_envs=1, num_steps=4))
    assert t.obs["count"][:, 0].tolist() == [[1, 1, 1], [1, 1, 2]] * 2
    last = {name: part[1, 0] for name, part in t.next_obs.items()}
    assert {name: part.tolist() for name, part in last.items()} == {
        "count": [1, 2, 3],
        "pair": [1, -1, 2, -2, 3, -3],
        "image": [[[1, 2, 3]]] * 2,
        "parity": [0, 1, 1, 0, 0, 1],
    }
    assert env.observation_space.spaces["pair"] == jaxrl.Box([0, -3] * 3, [3, 0] * 3)
    jaxrl.check_env(env, num_steps=4)


def test_a_stack_follows_swept_bounds():
    stacked = jaxrl.FrameStack(jaxrl.make("Pendulum-v1"), 2)
    highs = jax.vmap(lambda speed: stacked.replace(max_speed=speed).observation_space.high)(jnp.array([4.0]))
    assert highs.tolist() == [[1, 1, 4, 1, 1, 4]]


def as_text(image):
    """The rows of a grid's image, with @ for the walker."""
    assert set(np.unique(image)) <= {0, 1} and image.sum(axis=-1).max() == 1
    symbols = np.where(image.any(axis=-1), np.array(list("#CGX@"))[image.argmax(axis=-1)], ".")
    return ["".join(row) for row in symbols]


def test_a_grid_as_an_image():
    first, steps = play(jaxrl.GridImage(jaxrl.GridWorld("S.#\nXCG")), [RIGHT])
    assert as_text(first[0]) == ["@.#", "XCG"]
    assert as_text(steps.obs[0, 0]) == [".@#", "XCG"]


def test_a_window_follows_the_walker_and_shows_walls_beyond_the_map():
    first, steps = play(jaxrl.GridWindow(jaxrl.GridWorld("S.#.\nX..G\n.C.."), 1), [RIGHT, DOWN, RIGHT, DOWN, RIGHT])
    assert as_text(first[0]) == ["###", "#..", "#X."]
    assert as_text(steps.obs[0, 1]) == ["..#", "X..", ".C."]
    assert as_text(steps.obs[0, 4]) == [".G#", "..#", "###"]


def test_a_grid_view_needs_a_grid():
    for env in (jaxrl.make("CartPole-v1"), jaxrl.FrameStack(jaxrl.make("Pits-v0"))):
        with pytest.raises(jaxrl.InputError, match="GridImage needs a GridWorld"):
            jaxrl.GridImage(env)
