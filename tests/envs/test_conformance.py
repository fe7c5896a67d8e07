"""What holds for every built-in environment."""

import subprocess
import sys

import jax
import pytest

import jaxrl
from jaxrl.envs.registry import ENVIRONMENTS

EVERY = ENVIRONMENTS | {
    "drifting Catch, stacked": lambda: jaxrl.FrameStack(jaxrl.make("Catch-v0", drift=0.5)),
    "GridImage": lambda: jaxrl.GridImage(jaxrl.GridWorld("S.C\nS#G")),
    "GridWindow, stacked": lambda: jaxrl.FrameStack(jaxrl.GridWindow(jaxrl.make("Pits-v0")), 2),
}


@pytest.fixture
def drawn(monkeypatch):
    """The picture of each distinct state that gets rendered."""
    pictures, render = {}, jaxrl.Env.render

    def record(env, state):
        pictures[repr(state.inner)] = picture = render(env, state)
        return picture

    monkeypatch.setattr(jaxrl.Env, "render", record)
    return pictures


@pytest.mark.parametrize("x64", [False, True], ids=["x32", "x64"])
@pytest.mark.parametrize("name", EVERY)
def test_it_passes_check_env_and_draws(name, x64, drawn):
    with jax.enable_x64(x64):
        env = EVERY[name]()
        jaxrl.check_env(env, num_steps=120)
        state, _ = jax.eval_shape(env.reset, key := jax.random.key(0))
        after, step = jax.eval_shape(env.step, key, state, env.action_space.example())
    assert not any(leaf.weak_type for leaf in jax.tree.leaves((state, after, step)))
    assert all(leaf.dtype.itemsize <= 4 for leaf in jax.tree.leaves((state, step)))

    assert {(picture.dtype.name, max(picture.shape), picture.shape[2]) for picture in drawn.values()} == {
        ("uint8", 480, 3)
    }
    assert len({picture.tobytes() for picture in drawn.values()}) >= min(len(drawn), 2)


def test_only_drawing_loads_pillow_and_nothing_needs_gymnasium():
    program = """
import sys
sys.modules["gymnasium"] = sys.modules["pygame"] = sys.modules["matplotlib"] = None
import jax, jaxrl, numpy as np
from jaxrl.envs.registry import ENVIRONMENTS
envs = [jaxrl.make(name) for name in ENVIRONMENTS]
jaxrl.FrameStack, jaxrl.GridWindow, jaxrl.check_env
assert "PIL" not in sys.modules
key = jax.eval_shape(jax.random.key, 0)
for env in envs:
    state = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), jax.eval_shape(env.reset, key)[0])
    assert env.render(state, size=64).std() > 0
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=200)
