import base64
import io

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from PIL import Image, ImageSequence

import jaxrl

WORLD = jaxrl.GridWorld("S..\n..G", step_reward=-1, goal_reward=10, max_steps=20)
SPACES = {"observation_space": WORLD.observation_space, "action_space": WORLD.action_space}


class Script(jaxrl.Policy):
    """Goes down, right and right, knowing where it is from its memory alone. Its samples go right for ever."""

    def init(self):
        return jnp.int32(0)

    def act(self, carry, obs, key):
        return carry + 1, jnp.array([2, 1, 1] if key is None else [1, 1, 1])[jnp.minimum(carry, 2)]


class Undrawn(jaxrl.GridWorld):
    draw = jaxrl.Env.draw


def frames(animation):
    """Each frame's pixels, and its milliseconds."""
    sequence = ImageSequence.Iterator(Image.open(io.BytesIO(animation.gif)))
    return list(zip(*((np.asarray(frame.convert("RGB"), int), frame.info["duration"]) for frame in sequence)))


def test_the_frames_are_the_states_of_the_episode_from_first_to_last():
    animation = jaxrl.animate(Script(**SPACES), WORLD, size=120, fps=5)
    pictures, durations = frames(animation)
    cells = [WORLD.render(jaxrl.EnvState(cell, 0), 120) for cell in range(6)]
    assert [np.argmin([np.abs(picture - cell).sum() for cell in cells]) for picture in pictures] == [0, 3, 4, 5]
    assert np.abs(pictures[0] - cells[0]).mean() < 2
    assert (durations, animation.returns) == ((200, 200, 200, 1000), (8,))


def test_memory_starts_afresh_in_each_episode():
    assert jaxrl.animate(Script(**SPACES), WORLD, episodes=2, size=32).returns == (8, 8)


def test_sampling_and_limits_take_effect():
    def returns(env, **arguments):
        return jaxrl.animate(Script(**SPACES), env, greedy=False, size=32, **arguments).returns

    assert returns(WORLD) == (-20,)
    assert returns(WORLD, max_steps=7) == (-7,)
    assert returns(WORLD.replace(max_steps=None)) == (-1000,)


def test_the_seed_decides_the_episode():
    first, again, other = (jaxrl.animate(None, WORLD, seed=seed, size=32).gif for seed in (0, 0, 1))
    assert first == again != other


def test_a_long_episode_is_thinned_and_keeps_its_length():
    pictures, durations = frames(jaxrl.animate(None, jaxrl.make("Pendulum-v1", max_steps=1000), size=48))
    assert 200 < len(pictures) <= 251
    assert sum(durations) == 1000 * 20 + 1000


def test_it_saves_and_plays_inline(tmp_path):
    animation = jaxrl.animate(None, WORLD, size=32)
    animation.save(tmp_path / "new" / "walk.gif")
    assert (tmp_path / "new" / "walk.gif").read_bytes() == animation.gif
    assert base64.b64encode(animation.gif).decode() in animation._repr_html_()
    with pytest.raises(jaxrl.InputError, match="must end in .gif"):
        animation.save(tmp_path / "walk.mp4")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policy": jax.random.key}, "takes a policy"),
        ({"policy": Script(**SPACES), "env": "CartPole-v1"}, "observations are"),
        ({"env": Undrawn("SG")}, "no draw"),
        ({"fps": 0}, "fps must be"),
        ({"episodes": 1000}, "episodes must be at most"),
        ({"max_steps": 10**9}, "max_steps must be at most"),
        ({"size": 10**5}, "size must be at most"),
        ({"seed": -1}, "seed must be at least"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.animate(**{"policy": None, "env": WORLD} | arguments)


class Fussy(jaxrl.Env):
    """One of five actions is legal, another at each step, and any other costs 1."""

    @property
    def observation_space(self):
        return jaxrl.Dict({"action_mask": jaxrl.Box(0, 1, (5,), bool), "state": jaxrl.Discrete(5)})

    @property
    def action_space(self):
        return jaxrl.Discrete(5)

    def reset(self, key):
        return self.deal(key)

    def deal(self, key):
        legal = jax.random.randint(key, (), 0, 5)
        return legal, {"action_mask": jnp.arange(5) == legal, "state": legal}

    def step(self, key, state, action):
        legal, obs = self.deal(key)
        return legal, jaxrl.Step(obs, -1.0 * (action != state))

    def draw(self, canvas, state):
        WORLD.draw(canvas, state)


def test_random_play_takes_only_legal_actions():
    assert jaxrl.animate(None, Fussy(max_steps=30), size=32).returns == (0,)


def test_it_replaces_only_its_own_gifs(tmp_path):
    path, (first, second) = tmp_path / "walk.gif", (jaxrl.animate(None, WORLD, seed=seed, size=32) for seed in (0, 1))
    first.save(path)
    second.save(path)
    assert path.read_bytes() == second.gif
    Image.new("RGB", (4, 4), "red").save(path)
    theirs = path.read_bytes()
    with pytest.raises(jaxrl.InputError, match="left alone"):
        first.save(path)
    assert path.read_bytes() == theirs
