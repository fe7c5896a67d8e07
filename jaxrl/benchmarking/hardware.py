"""What this machine is, and how fast it can multiply matrices."""

import importlib.metadata
import platform
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core.compiling import jit, on_cpu
from jaxrl.core.resources import cores
from jaxrl.engine.placement import Machine

CPU_SIZES, ACCELERATOR_SIZES = (64, 128, 256, 512), (2048, 8192)
SECONDS = 0.2


def describe_machine() -> dict[str, Any]:
    """The hardware and the versions that a timing depends on."""
    listing = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", listing.read_text() if listing.exists() else "")
    processor = model[1] if model else platform.processor()
    return {
        "device": processor if on_cpu() else jax.devices()[0].device_kind,
        "backend": jax.default_backend(),
        "devices": jax.local_device_count(),
        "processor": processor,
        "cores": cores(),
        "system": platform.platform(),
        "python": platform.python_version(),
        **{package: importlib.metadata.version(package) for package in ("jaxrl", "jax", "jaxlib")},
    }


@jit
def _multiply(matrix: Array, times: int) -> Array:
    # A CPU multiplies in float32 whatever the precision, and naming one only slows it.
    precision = None if on_cpu() else "highest"
    return jax.lax.fori_loop(0, times, lambda _, product: jnp.dot(product, matrix, precision=precision), matrix)


def matmul_limit() -> float:
    """The most float32 operations a second that all lanes together reach, over several sizes of square matrix."""
    lanes = Machine.local().lanes

    def rate(size: int, times: int) -> float:
        matrices = [jax.device_put(jnp.full((size, size), 1 / size, jnp.float32), lane) for lane in lanes]
        began = time.perf_counter()
        list(pool.map(lambda matrix: _multiply(matrix, times).block_until_ready(), matrices))
        return 2 * size**3 * times * len(lanes) / (time.perf_counter() - began)

    rates = []
    with ThreadPoolExecutor(len(lanes)) as pool:
        for size in CPU_SIZES if on_cpu() else ACCELERATOR_SIZES:
            rates.append(rate(size, 1))  # compiles
            for _ in range(3):
                rates.append(rate(size, 1 + int(SECONDS * rates[-1] / (2 * size**3 * len(lanes)))))
    return max(rates)
