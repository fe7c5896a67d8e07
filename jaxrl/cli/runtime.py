"""The process-wide JAX settings that the command makes, and that the library leaves alone."""

import os
import sys

from jaxrl.core.errors import InputError

CACHE_BYTES = 2**30


def keep_compiled_programs() -> None:
    """Use a compile cache in the user's cache folder, unless JAX's own variables say otherwise."""
    import platformdirs

    if "jax" not in sys.modules:  # JAX reads these once, as it loads
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(platformdirs.user_cache_path("jaxrl") / "compiled"))
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
        os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


def join_hosts(detect: bool, coordinator: str | None, processes: int | None, process_id: int | None) -> bool:
    """Join the other processes of a sweep if asked to, and say whether this is the first, which prints."""
    import jax

    if coordinator is not None and processes is not None and process_id is not None and not detect:
        if not 0 <= process_id < processes:
            raise InputError(f"--process-id must be from 0 to {processes - 1}, not {process_id}.")
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator,
        )
    elif (coordinator, processes, process_id) != (None, None, None):
        raise InputError("Give all of --coordinator, --processes and --process-id, or else --distributed alone.")
    elif detect:
        try:
            jax.distributed.initialize()
        except ValueError as error:
            advice = "launch with srun or mpirun, or give --coordinator, --processes and --process-id"
            raise InputError(f"--distributed found no cluster ({str(error).rstrip('.')}); {advice}.") from None
    return jax.process_index() == 0
