"""The files that users copy from the top-level envs/ and agents/."""

import ast
import runpy
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxrl
from agents.cross_entropy import CrossEntropy
from envs.lander import Lander

ROOT = Path(__file__).parents[2]
PROGRAMS = sorted([*ROOT.glob("envs/*.py"), *ROOT.glob("agents/*.py")])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("examples")


@pytest.fixture(scope="module")
def result(folder):
    space = {"learning_rate": [0.0, 0.7], "env.gravity": [1.62, 3.0]}
    agent = CrossEntropy(horizon=200)
    return jaxrl.sweep(agent, Lander(), space, steps=128_000, seeds=4, out=folder / "sweep", progress=False)


@pytest.mark.parametrize("x64", [False, True])
def test_the_lander_is_sound(x64):
    with jax.enable_x64(x64):
        jaxrl.check_env(Lander())


def test_the_agent_learns_to_land_under_each_gravity(result):
    for gravity, runs in result.runs.groupby("env.gravity"):
        # Without learning the rocket never burns, and hits the ground at √(2gh) from a height of 8 on average.
        falling, learned = (runs.score[runs.learning_rate == rate] for rate in (0, 0.7))
        np.testing.assert_allclose(falling, 10 - 2 * np.sqrt(16 * gravity), atol=0.4)
        assert learned.median() > falling.max() + 3
    assert result.curves[["episode_return", "fitness", "spread"]].notna().any().all()


def test_the_sweep_and_its_policy_load_with_like(result, folder):
    run, like = int(result.runs.score.idxmax()), (CrossEntropy(), Lander())
    policy, obs = result.policy(run), np.random.default_rng(0).uniform([0, -6], [10, 2], (200, 2))
    assert 0 < policy(obs).mean() < 1
    policy.save(path := folder / "lander.safetensors")
    np.testing.assert_array_equal(jaxrl.load_policy(path, like=CrossEntropy())(obs), policy(obs))
    np.testing.assert_array_equal(jaxrl.load(folder / "sweep", like=like).policy(run)(obs), policy(obs))
    assert jaxrl.load(folder / "sweep").runs.score.tolist() == result.runs.score.tolist()
    with pytest.raises(jaxrl.InputError, match="like="):
        jaxrl.load_policy(path)


def test_the_agent_refuses_what_it_cannot_do():
    with pytest.raises(jaxrl.InputError, match="needs Discrete actions"):
        jaxrl.train(CrossEntropy(), "Pendulum-v1", steps=1)
    with pytest.raises(jaxrl.InputError, match="fewer than num_envs"):
        CrossEntropy(num_envs=4)


@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)
def test_it_uses_public_names_only(path):
    runpy.run_path(str(path))
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert "jaxrl." not in ast.unparse(node)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "jaxrl":
            assert node.attr in jaxrl.__all__


@pytest.mark.slow
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.name)
def test_it_runs_as_a_program(path):
    finished = subprocess.run([sys.executable, path], check=True, capture_output=True, text=True, timeout=280)
    assert "iqm" in finished.stdout


@pytest.mark.parametrize("path", sorted(ROOT.glob("envs/*.txt")), ids=lambda path: path.name)
def test_the_map_loads_and_its_goal_can_be_reached(path):
    world = jaxrl.make(path)
    t = jaxrl.rollout(world, None, jax.random.key(0), num_envs=256, num_steps=200)
    assert (t.terminated & (t.reward == world.goal_reward)).any()


@pytest.mark.parametrize(("name", "file"), [("Pits-v0", "pits.txt"), ("Traps-v0", "traps.txt")])
def test_the_named_worlds_are_the_shipped_maps(name, file):
    assert jaxrl.make(name) == jaxrl.make(ROOT / "envs" / file)
