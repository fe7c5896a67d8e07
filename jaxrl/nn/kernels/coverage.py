"""The networks, cards and JAX versions that the kernels cover."""

import os
from collections.abc import Sequence

import jax

from jaxrl.core.errors import InputError
from jaxrl.nn.kernels.layout import SHARED_BYTES, Layout

INTERPRET = "JAXRL_INTERPRET_KERNELS"
OLDEST_JAX = (0, 11, 2)
OLDEST_INTERPRETER = (0, 12, 2)  # that of 0.11.2 cannot take an operand from registers
ACTIVATIONS = ("tanh", "relu")
MOST_LAYERS, WIDEST_LAYER, MOST_UNITS, WIDEST_END = 3, 256, 512, 64


def is_interpreted() -> bool:
    """Whether kernels run in Pallas's interpreter, which needs no card and is very slow."""
    return os.environ.get(INTERPRET) == "1"


def unsupported_reason() -> str | None:
    """Why the kernels cannot run in this process, if they cannot."""
    oldest, purpose = (OLDEST_INTERPRETER, " to be interpreted") if is_interpreted() else (OLDEST_JAX, "")
    if jax.__version_info__ < oldest:
        return f"JAX {'.'.join(map(str, oldest))} or later{purpose}, and this is {jax.__version__}"
    if is_interpreted():
        return None
    for device in jax.local_devices():
        if device.platform != "gpu" or getattr(device, "compute_capability", None) != "9.0":
            return f"an NVIDIA Hopper card, such as an H100 or H200, and this device is {device.device_kind!r}"
    return None


def require_supported() -> None:
    if reason := unsupported_reason():
        raise InputError(f"fused=True needs {reason}.")


def require_covered(hidden: Sequence[int], activation: str, inputs: int = 1, outputs: int = 1) -> None:
    """Refuse a network that the kernels do not cover, with the reason."""
    if activation not in ACTIVATIONS:
        reason = f"the activations {' and '.join(ACTIVATIONS)}, not {activation}"
    elif not 1 <= len(hidden) <= MOST_LAYERS:
        reason = f"1 to {MOST_LAYERS} hidden layers, not {len(hidden)}"
    elif max(hidden) > WIDEST_LAYER:
        reason = f"hidden layers up to {WIDEST_LAYER} wide, not {max(hidden):,}"
    elif sum(hidden) > MOST_UNITS:
        reason = f"up to {MOST_UNITS} hidden units in all, not {sum(hidden)}"
    elif not 1 <= inputs <= WIDEST_END:
        reason = f"networks with 1 to {WIDEST_END} inputs, not {inputs:,}"
    elif not 1 <= outputs <= WIDEST_END:
        reason = f"networks with 1 to {WIDEST_END} outputs, not {outputs:,}"
    elif (needed := Layout.of((inputs, *hidden, outputs), 1).shared_bytes) > SHARED_BYTES:
        reason = (
            f"networks that fit in {SHARED_BYTES // 1024} kB of shared memory, and hidden={tuple(hidden)} "
            f"with {inputs} inputs and {outputs} outputs takes {needed // 1024} kB"
        )
    else:
        return
    raise InputError(f"fused=True covers {reason}.")
