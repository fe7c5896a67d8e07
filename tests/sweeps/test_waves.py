"""The engine's path for accelerators, run on whatever device there is: wide tiles, waves and fixed strides."""

import contextlib
import json
import re
from unittest import mock

import jax
import numpy as np
import optax
import pytest

import jaxrl
from jaxrl.engine import placement, tiles
from jaxrl.sweeps import execution
from jaxrl.sweeps.api import Request
from tests.sweeps.common import AGENT, WORLD, assert_same, interrupted, sweep

# Plain descent, since Adam would blow the rounding of a zero gradient up into a whole step.
DEEP = {"hidden": (8,), "num_envs": 2, "optimizer": optax.sgd, "learning_rate": 0.01}
REPLAY = DEEP | {"buffer_size": 64, "batch_size": 4, "learning_starts": 8}
FAMILIES = {
    "table": (AGENT, WORLD, 300),
    "on-policy": (jaxrl.PPO(**DEEP, rollout_steps=4, epochs=1, minibatches=2), "CartPole-v1", 80),
    "replay": (jaxrl.DQN(**REPLAY), "CartPole-v1", 150),
    "twin critics": (jaxrl.SAC(**REPLAY), "Pendulum-v1", 80),
}


@contextlib.contextmanager
def accelerator(memory=10**9):
    one_lane = placement.Machine.local()._replace(memory=memory)
    with (
        mock.patch.object(jax, "default_backend", lambda: "gpu"),
        mock.patch.object(placement.Machine, "local", lambda _=False: one_lane._replace(lanes=one_lane.lanes[:1])),
    ):
        yield


def programs_of(agent, env, **arguments):
    plan, machine, (cohort,) = execution.prepare(Request(agent, env, None, **arguments).plan, None, False)
    programs = cohort.programs(machine.lanes[0], None, plan.options)
    for future in programs.awaited(with_assess=True):
        future.result()
    return cohort, programs


@pytest.mark.parametrize(("agent", "env", "steps"), FAMILIES.values(), ids=list(FAMILIES))
def test_each_family_trains_as_on_a_cpu_with_no_loop_that_waits_for_the_host(agent, env, steps):
    arguments = {"steps": steps, "seeds": 3, "log_points": 2}
    with accelerator():
        result = jaxrl.train(agent, env, **arguments)
        cohort, programs = programs_of(agent, env, **arguments)
    assert cohort.width == 3 and set(result.runs.status) == {"finished"}
    for program in programs.strides.values():
        text = program.executable.compiled.result().as_text()
        assert all("known_trip_count" in line for line in re.findall(r" while\(.*", text))
        assert " conditional(" not in text

    state, curves = jaxrl.fit(agent, env, jax.random.key(2), steps=steps, log_points=2)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), result.state(2), agent.learned(state))
    for name, curve in curves.items():
        np.testing.assert_allclose(result.curves.query("run == 2")[name], curve, rtol=1e-3, atol=1e-4)


def test_the_host_waits_once_a_chunk_and_a_resume_changes_no_bit(tmp_path):
    def call(**arguments):
        return sweep(None, seeds=3, tile_width=None, log_points=2, **arguments)

    with accelerator():
        with mock.patch.object(jax, "block_until_ready", wraps=jax.block_until_ready) as waits:
            whole = call()
        assert 0 < waits.call_count < 900 / 32
        assert 0 < interrupted(lambda: call(out=tmp_path), 3).runs.steps[0] < 900
        assert_same(call(out=tmp_path), whole)


def wide(**arguments):
    return sweep(None, seeds=12, tile_width=None, eval_episodes=2000, **arguments)


def stored_widths(folder):
    return set(json.loads((folder / "sweep.json").read_text())["tile_width"])


@pytest.fixture(scope="module")
def room():
    """Enough for all twelve runs by the estimate, and for six by the compiler's count, which includes scoring."""
    with accelerator():
        cohort, programs = programs_of(AGENT, WORLD, steps=900, seeds=12, log_points=10, eval_episodes=2000)
    memory = int(0.55 * programs.peak_bytes)
    assert 12 * cohort.workload.peak_bytes < memory
    return memory


def test_a_sweep_larger_than_memory_narrows_and_runs_in_waves(room, tmp_path):
    with accelerator(room):
        result = wide(out=tmp_path)
    assert set(result.plan.tile_width) == stored_widths(tmp_path) == {6}
    with accelerator():
        np.testing.assert_allclose(result.runs.score, wide().runs.score, rtol=1e-5)


def test_a_folder_from_a_large_device_is_finished_on_a_small_one(room, tmp_path):
    with accelerator():
        partial, whole = interrupted(lambda: wide(out=tmp_path), 3), wide()
    assert stored_widths(tmp_path) == {12}
    with accelerator(room), pytest.warns(UserWarning, match="Tiles of 12 runs do not fit"):
        result = wide(out=tmp_path)
    assert 0 < result.timing.steps == 12 * 900 - partial.timing.steps
    np.testing.assert_allclose(result.runs.score, whole.runs.score, rtol=1e-5)
    assert stored_widths(tmp_path) == {6}


@contextlib.contextmanager
def failing_above(width):
    def train(trainer, tile, lane):
        if len(tile.inputs.seed) > width:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 1 bytes.")
        return usual(trainer, tile, lane)

    usual = tiles.Trainer.train
    with mock.patch.object(tiles.Trainer, "train", train):
        yield


@pytest.mark.parametrize("strategy", [None, jaxrl.Population(generations=2)], ids=["plain", "population"])
def test_a_failed_allocation_halves_the_tile(tmp_path, strategy):
    space = {"learning_rate": np.linspace(0.1, 0.9, 12)}
    with accelerator(), failing_above(6):
        result = sweep(space, seeds=1, tile_width=None, eval_episodes=2000, strategy=strategy, out=tmp_path)
    assert set(result.runs.status) == {"finished"} and stored_widths(tmp_path) == {6}


def test_a_width_that_never_worked_is_not_stored(tmp_path):
    with accelerator(), failing_above(0), pytest.raises(jaxrl.InputError, match="One run needs more memory"):
        sweep(None, seeds=3, tile_width=None, log_points=2, out=tmp_path)
    assert stored_widths(tmp_path) == {0}
