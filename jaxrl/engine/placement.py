"""How many runs share a compiled program, and how many programs run at once, on this machine."""

import math
import os
from typing import NamedTuple

import jax
import psutil

from jaxrl.core.compiling import ENVS_AXIS, on_cpu
from jaxrl.core.errors import InputError
from jaxrl.engine.workload import Workload

USABLE_MEMORY = 0.75
# Without a network a step is a few instructions, so a CPU needs hundreds of copies to fill its vectors.
CPU_COPIES = 512
CPU_TILE_BYTES = 64 * 2**20
VECTOR_LANES = 16

Lane = jax.sharding.Sharding


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e8 else f"{size / 1e6:,.1f} MB"


def host_memory() -> int:
    return int(USABLE_MEMORY * psutil.virtual_memory().total)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Machine(NamedTuple):
    """This process's lanes. Each trains one tile of runs at a time, on the devices of its sharding."""

    lanes: list[Lane]
    memory: int  # of one device

    @classmethod
    def local(cls, spread_envs: bool = False) -> "Machine":
        devices = jax.local_devices()
        limit = (devices[0].memory_stats() or {}).get("bytes_limit")
        memory = host_memory() if on_cpu() or limit is None else int(USABLE_MEMORY * limit)
        if spread_envs:
            mesh = jax.sharding.Mesh(devices, (ENVS_AXIS,), axis_types=(jax.sharding.AxisType.Auto,))
            return cls([jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())], memory)
        # vmap does not share runs among a CPU's cores, so each core gets a lane of its own.
        count = max(len(devices), cores()) if on_cpu() else len(devices)
        return cls(
            [jax.sharding.make_single_device_sharding(devices[lane % len(devices)]) for lane in range(count)], memory
        )

    def require_room(self, size: int, what: str) -> None:
        if size > self.memory:
            raise InputError(f"{what} needs {gigabytes(size)} of memory, and {gigabytes(self.memory)} can be used.")

    def tile_width(self, workload: Workload, num_envs: int, runs: int) -> int:
        """The runs to vmap together: few enough for a CPU's cache or an accelerator's memory, and evenly shared."""
        if not on_cpu():
            widest = self.memory // (workload.run_bytes + workload.peak_bytes)
        elif workload.matmul_flops:
            widest = 1
        else:
            widest = min(CPU_COPIES // num_envs, CPU_TILE_BYTES // workload.peak_bytes)
        waves = math.ceil(runs / (max(widest, 1) * len(self.lanes)))
        width = math.ceil(runs / (waves * len(self.lanes)))
        return width if width <= VECTOR_LANES else min(widest, VECTOR_LANES * math.ceil(width / VECTOR_LANES))

    def lanes_for(self, tile_bytes: int) -> list[Lane]:
        """The lanes to use for tiles of this size: on a CPU they share one memory."""
        return self.lanes[: max(1, self.memory // tile_bytes)] if on_cpu() else self.lanes
