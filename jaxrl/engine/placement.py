"""How many runs share a compiled program, and how many programs run at once, on this machine."""

import math
from typing import NamedTuple

import jax

from jaxrl.core import resources
from jaxrl.core.compiling import ENVS_AXIS, on_cpu
from jaxrl.core.errors import InputError
from jaxrl.engine.workload import Workload

USABLE_HOST_MEMORY = 0.75
USABLE_DEVICE_MEMORY = 0.95  # of what JAX has reserved, which is by default 75% of a GPU
ASSUMED_DEVICE_MEMORY = 8 * 10**9
# Without a network a step is a few instructions, so a CPU needs hundreds of copies to fill its vectors.
CPU_COPIES = 512
CPU_TILE_BYTES = 64 * 2**20
VECTOR_LANES = 16
# A rough picture of an accelerator, to size programs so that the host, which takes 0.2 ms to queue one, keeps ahead.
PROGRAM_SECONDS, OPERATION_SECONDS, FLOPS, LONGEST_STRIDE = 2e-3, 1e-7, 2e13, 32

Lane = jax.sharding.Sharding


def gigabytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e8 else f"{size / 1e6:,.1f} MB"


def host_memory() -> int:
    return int(USABLE_HOST_MEMORY * resources.memory())


def stride(workload: Workload, width: int) -> int:
    """The iterations in one program on an accelerator, a power of two; 0 on a CPU, where one serves any number."""
    seconds = max(workload.operations * OPERATION_SECONDS, width * workload.matmul_flops / FLOPS)
    return 0 if on_cpu() else 1 << int(math.log2(min(max(PROGRAM_SECONDS / seconds, 1), LONGEST_STRIDE)))


class Machine(NamedTuple):
    """This process's lanes. Each trains one tile of runs at a time, on the devices of its sharding."""

    lanes: list[Lane]
    memory: int  # of one device
    is_measured: bool = True  # if not, `memory` only sizes tiles, and a failed allocation tells what is too large

    @classmethod
    def local(cls, spread_envs: bool = False) -> "Machine":
        devices = jax.local_devices()
        if devices[0].platform == "cpu":
            room = host_memory(), True
        else:
            limits = [(device.memory_stats() or {}).get("bytes_limit", 0) for device in devices]
            room = int(USABLE_DEVICE_MEMORY * min(limits)) or ASSUMED_DEVICE_MEMORY, all(limits)
        if spread_envs:
            mesh = jax.sharding.Mesh(devices, (ENVS_AXIS,), axis_types=(jax.sharding.AxisType.Auto,))
            return cls([jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec())], *room)
        # vmap does not share runs among a CPU's cores, so each core gets a lane of its own.
        threads = min(resources.cores(), resources.PROGRAMS_PER_CPU_DEVICE * len(devices)) if on_cpu() else 0
        lanes = (devices[lane % len(devices)] for lane in range(max(len(devices), threads)))
        return cls([jax.sharding.make_single_device_sharding(device) for device in lanes], *room)

    def require_room(self, size: int, what: str) -> None:
        if size > self.memory and self.is_measured:
            raise InputError(f"{what} needs {gigabytes(size)} of memory, and {gigabytes(self.memory)} can be used.")

    def tile_width(self, workload: Workload, num_envs: int, runs: int) -> int:
        """The runs to vmap together: few enough for a CPU's cache or an accelerator's memory, and evenly shared.

        Memory is only estimated here. `narrower` follows the compiler's own count.
        """
        if not on_cpu():
            widest = self.memory // workload.peak_bytes
        elif workload.matmul_flops:
            widest = 1
        else:
            widest = min(CPU_COPIES // num_envs, CPU_TILE_BYTES // workload.peak_bytes)
        return self._even(runs, widest)

    def narrower(self, width: int, runs: int, needed: int | None) -> int:
        """The width to try after one that `needed` this many bytes, or for which an allocation failed."""
        return self._even(runs, width // 2 if needed is None else min(width - 1, width * self.memory // needed))

    def _even(self, runs: int, widest: int) -> int:
        waves = math.ceil(runs / (max(widest, 1) * len(self.lanes)))
        width = math.ceil(runs / (waves * len(self.lanes)))
        return width if width <= VECTOR_LANES else min(widest, VECTOR_LANES * math.ceil(width / VECTOR_LANES))

    def lanes_for(self, tile_bytes: int) -> list[Lane]:
        """The lanes to use for tiles of this size: on a CPU they share one memory."""
        return self.lanes[: max(1, self.memory // tile_bytes)] if on_cpu() else self.lanes
