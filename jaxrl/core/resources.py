"""The cores and memory that this process may use, within the limits of a container or a SLURM job."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

PROGRAMS_PER_CPU_DEVICE = 32  # the most that JAX 0.10.2 runs at once on one
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By the controller that /proc names: none for version 2 of control groups, and its own folder for version 1.
MEMORY_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}


def cores() -> int:
    import loky  # it reads the affinity mask, and a container's quota

    return min(int(loky.cpu_count()), _slurm("CPUS_PER_TASK") or 2**31)


def memory() -> int:
    """In bytes. The tasks of a SLURM job on one node each get an equal share."""
    on_node = _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE")
    of_task = on_node * 2**20 // (_slurm("NTASKS_PER_NODE") or 1)
    return int(min(psutil.virtual_memory().total, of_task or 2**63, *_group_limits()))


def _slurm(name: str) -> int:
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


def _group_limits() -> Iterator[int]:
    """Of this process's control group and of those above it, since SLURM limits the job and not the task."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else ():
        _, controller, name = line.split(":", 2)
        for group in (Path(name), *Path(name).parents) if controller in MEMORY_FILES else ():
            with contextlib.suppress(OSError, ValueError):  # not visible from here, or "max"
                yield int((GROUPS / controller / group.relative_to("/") / MEMORY_FILES[controller]).read_text())
