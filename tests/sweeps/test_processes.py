"""Real processes: signals, kills, a limit on file sizes, two writers, several devices and several hosts."""

import json
import os
import random
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxrl
from tests.sweeps import worker
from tests.sweeps.common import STRATEGIES, assert_same, sweep

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="These need POSIX signals.")
CHUNKS = {"plain": 72, "halving": 28, "population": 72}  # at least this many, of 50 iterations


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """With a compile cache of their own, which a kill may damage."""
    cache = {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path_factory.mktemp("cache")),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    return {name: value for name, value in os.environ.items() if "proxy" not in name.lower()} | cache


@pytest.fixture
def start(environment, tmp_path):
    started = []

    def start(module="worker", devices=1, typed=None, **arguments):
        words = [f"tests.sweeps.{module}", json.dumps({"out": str(tmp_path)} | arguments)]
        command = [sys.executable, "-m", *(["jaxrl", *typed.split(), "--out", str(tmp_path)] if typed else words)]
        variables = environment | {"JAX_NUM_CPU_DEVICES": str(devices)}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, cwd=Path(__file__).parents[2], env=variables, **pipes))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


def wait_for_chunks(process, count):
    for _ in range(count):
        assert process.stdout.readline() == "chunk\n", process.communicate()[1]


def report(process):
    printed, errors = process.communicate()
    assert process.returncode == 0, errors
    return json.loads(printed.splitlines()[-1])


def resume(out, name):
    return sweep(out=out, **worker.arguments(name))


@pytest.mark.parametrize(
    ("name", "chunk", "number"), [("ppo", 10, signal.SIGINT), ("dqn", 50, signal.SIGTERM)], ids=["ppo", "dqn"]
)
def test_a_signal_saves_optimiser_and_replay_for_another_process(start, tmp_path, name, chunk, number):
    process = start(name=name, chunk=chunk, hold_at=7)
    wait_for_chunks(process, 7)
    process.send_signal(number)
    assert "the same call resumes it" in process.communicate()[1] and process.returncode != 0
    done, resumed, whole = jaxrl.load(tmp_path).runs.steps.sum(), resume(tmp_path, name), resume(None, name)
    assert 0 < resumed.timing.steps == whole.timing.steps - done < whole.timing.steps
    assert_same(resumed, whole)


@pytest.mark.parametrize(
    "moment", [pytest.param(n, marks=[pytest.mark.slow] * (n not in (1, 2, 3))) for n in range(20)]
)
def test_a_kill_at_any_moment_resumes_to_the_uninterrupted_result(start, uninterrupted, tmp_path, moment):
    name, chance = list(STRATEGIES)[moment % 3], random.Random(moment)
    if is_in_save := moment % 4 == 3:
        process = start(name=name, save_seconds=1e-9, die_in_save=chance.randint(1, 20))
    else:
        process = start(name=name, save_seconds=1e-9, hold_at=CHUNKS[name])
        wait_for_chunks(process, chance.randint(1, CHUNKS[name]))
        time.sleep(chance.uniform(0, 0.01))
        process.kill()
    assert process.wait() == -signal.SIGKILL
    assert not is_in_save or list(tmp_path.rglob("*.partial"))
    assert_same(resume(tmp_path, name), uninterrupted(name))
    assert not list(tmp_path.rglob("*.partial"))


def test_a_second_writer_is_refused_until_the_first_has_died(start, uninterrupted, tmp_path):
    process = start(save_seconds=1e-9, hold_at=30)
    wait_for_chunks(process, 30)
    with pytest.raises(jaxrl.InputError, match="Another process is writing"):
        sweep(out=tmp_path)
    assert len(jaxrl.load(tmp_path).runs) == 16  # a reader needs no lock
    process.kill()
    process.wait()
    resumed = sweep(out=tmp_path)
    assert resumed.timing.steps < 16 * 900
    assert_same(resumed, uninterrupted())


def test_a_write_that_the_system_cuts_short_says_so_and_resumes(start, uninterrupted, tmp_path):
    process = start(file_limit=3_000)
    assert "Cannot write" in process.communicate()[1].splitlines()[-1] and process.returncode == 1
    assert (tmp_path / "sweep.json").exists()
    assert_same(sweep(out=tmp_path), uninterrupted())


def test_four_devices_give_what_one_does(start, uninterrupted, tmp_path):
    used = report(start("devices_worker", devices=4))
    assert used == {"plain": 4, "halving": 4, "population": 2, "shapes": 2, "spread": 4}
    for name in STRATEGIES:
        assert_same(jaxrl.load(tmp_path / name), uninterrupted(name))

    spread, whole = jaxrl.load(tmp_path / "spread"), sweep(**worker.arguments("ppo") | {"steps": 256, "seeds": 1})
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-5), spread.state(0), whole.state(0))
    np.testing.assert_allclose(spread.curves, whole.curves, rtol=1e-3, atol=1e-5)


def free_address():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{free.getsockname()[1]}"


def hosts(start, count, each=(), **arguments):
    address = free_address()
    return [start(host=[address, count, index], **arguments | dict(each).get(index, {})) for index in range(count)]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name != "halving")) for name in STRATEGIES]
)
def test_two_hosts_share_a_sweep_and_both_get_all_of_it(start, uninterrupted, tmp_path, name):
    first, second = map(report, hosts(start, 2, name=name, keep=8))
    expected = uninterrupted(name)
    assert first["scores"] == second["scores"] == expected.runs.score.tolist()
    assert first["best"] == second["best"] == str(expected.policy()(0))
    assert 0 < first["steps"] == expected.timing.steps - second["steps"] < expected.timing.steps
    assert sorted(os.listdir(tmp_path / "results")) == ["host-0", "host-1"]
    assert_same(jaxrl.load(tmp_path), expected)


def test_two_commands_share_a_sweep_and_only_the_first_prints(start, tmp_path):
    line = f"train q-learning Pits-v0 --seeds 4 --tile-width 2 --json --coordinator {free_address()} --processes 2"
    first, second = (start(typed=f"{line} --process-id {index}") for index in range(2))
    printed = report(first)
    assert "runs" not in second.communicate()[0] and second.returncode == 0
    assert printed["timing"]["steps"] == 2 * 20_000 and len(printed["runs"]) == 4
    assert_same(jaxrl.load(tmp_path), jaxrl.train("q-learning", "Pits-v0", seeds=4, tile_width=2))


@pytest.mark.parametrize("then", [1, pytest.param(3, marks=pytest.mark.slow)])
def test_a_killed_host_ends_the_other_and_another_number_resumes(start, uninterrupted, tmp_path, then):
    first, second = hosts(start, 2, {1: {"hold_at": 12}}, save_seconds=1e-9)
    wait_for_chunks(second, 12)
    second.kill()
    first.communicate()
    assert first.returncode != 0
    assert set(jaxrl.load(tmp_path).runs.status) == {"finished", "unfinished"}
    steps = sweep(out=tmp_path).timing.steps if then == 1 else sum(report(one)["steps"] for one in hosts(start, then))
    assert 0 < steps < 8 * 900
    assert_same(jaxrl.load(tmp_path), uninterrupted())


def test_a_signal_to_one_host_has_both_save_and_stop(start, uninterrupted, tmp_path):
    first, second = processes = hosts(start, 2, hold_at=5)
    for process in processes:
        wait_for_chunks(process, 5)
    second.terminate()
    assert "Process 1 stopped" in first.communicate()[1] and "Stopped early" in second.communicate()[1]
    done, resumed = jaxrl.load(tmp_path).runs.steps.sum(), sweep(out=tmp_path)
    assert resumed.timing.steps == 16 * 900 - done < 16 * 900 - 2 * 4 * 150
    assert_same(resumed, uninterrupted())
