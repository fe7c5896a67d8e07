import types

import pytest

import jaxrl
from jaxrl.core import resources
from jaxrl.engine import placement
from jaxrl.engine.placement import Machine
from jaxrl.engine.workload import Workload

NETWORK, TABLE = Workload(10**8, 10**6, 10**6, 0, 0), Workload(0, 1000, 100, 0, 0)


@pytest.mark.parametrize("runs", [1, 3, 37, 4096, 100_000])
@pytest.mark.parametrize("lanes", [1, 2, 16])
def test_tiles_share_the_runs_among_the_lanes_with_little_padding(runs, lanes, monkeypatch):
    monkeypatch.setattr(placement, "on_cpu", lambda: True)
    width = Machine([None] * lanes, 2**34).tile_width(TABLE, 1, runs)
    waves = -(-runs // (width * lanes))
    assert waves * width <= 1.1 * runs / lanes + placement.VECTOR_LANES


def test_an_accelerator_takes_as_many_runs_at_once_as_fit(monkeypatch):
    monkeypatch.setattr(placement, "on_cpu", lambda: False)
    assert Machine([None], 6 * 10**10).tile_width(NETWORK, 4, 2048) == 2048
    assert Machine([None] * 4, 6 * 10**10).tile_width(NETWORK, 4, 2048) == 512
    assert 400 <= Machine([None], 10**9).tile_width(NETWORK, 4, 2048) <= 500


def test_a_run_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(jaxrl.InputError, match=r"One run needs [\d,.]+ GB"):
        jaxrl.train(jaxrl.PPO(hidden=(400_000, 400_000)), "CartPole-v1", steps=1000)


@pytest.mark.parametrize(
    ("statistics", "memory", "is_measured"), [({"bytes_limit": 60e9}, 57e9, True), (None, 8e9, False)]
)
def test_an_accelerators_memory_is_its_own(monkeypatch, statistics, memory, is_measured):
    card = types.SimpleNamespace(platform="gpu", memory_stats=lambda: statistics)
    monkeypatch.setattr("jax.local_devices", lambda: [card])
    monkeypatch.setattr("jax.sharding.make_single_device_sharding", lambda device: device)
    assert Machine.local()[1:] == (memory, is_measured)


def test_one_cpu_device_gets_no_more_lanes_than_it_can_run(monkeypatch):
    monkeypatch.setattr(resources, "cores", lambda: 96)
    assert len(Machine.local().lanes) == 32


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("0::/", "memory.max"),
        ("0::/slurm/job_7/step_0/task_0", "slurm/job_7/memory.max"),
        ("4:memory:/slurm/job_7/step_0", "memory/slurm/job_7/memory.limit_in_bytes"),
        ("4:memory:/docker/unseen", "memory/memory.limit_in_bytes"),
    ],
)
def test_a_control_groups_memory_limit_is_respected(tmp_path, monkeypatch, line, file):
    for name, text in {"own": f"3:cpu:/\n{line}\n", "slurm/job_7/step_0/memory.max": "max", file: "2000000\n"}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(resources, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(resources, "GROUPS", tmp_path)
    with pytest.raises(jaxrl.InputError, match=r"One run needs .* and 1.5 MB can be used"):
        jaxrl.dry_run(jaxrl.DQN(buffer_size=100_000), "CartPole-v1", steps=10_000)


def test_a_slurm_jobs_share_is_respected(monkeypatch):
    for name, value in {"CPUS_PER_TASK": 1, "MEM_PER_CPU": 100, "CPUS_ON_NODE": 8, "NTASKS_PER_NODE": 4}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    machine = Machine.local()
    assert (len(machine.lanes), machine.memory) == (1, 150 * 2**20)
