"""The process-wide JAX settings that the command makes, and that the library leaves alone."""

import contextlib
import ipaddress
import os
import re
import socket
import sys
from pathlib import Path

from jaxrl.core.errors import InputError

CACHE_BYTES = 2**30
CACHE_ENTRY = re.compile(r".+-[0-9a-f]{64}-(cache|atime)")


def keep_compiled_programs() -> None:
    """Use a compile cache in the user's cache folder, and every core, unless JAX's own variables say otherwise."""
    import platformdirs

    from jaxrl.core import resources

    if "jax" in sys.modules:  # JAX reads these once, as it loads
        return
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        trim_cache(folder := platformdirs.user_cache_path("jaxrl") / "compiled")
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if (devices := -(-resources.cores() // resources.PROGRAMS_PER_CPU_DEVICE)) > 1:
        os.environ.setdefault("JAX_NUM_CPU_DEVICES", str(devices))


def trim_cache(folder: Path) -> None:
    """Delete the programs that were read longest ago. JAX's own limit would list the whole folder at every write."""
    with contextlib.suppress(OSError):  # there is no cache yet, or another command is trimming it
        entries = [(entry.stat(), entry.path) for entry in os.scandir(folder) if CACHE_ENTRY.fullmatch(entry.name)]
        size = 0
        for status, path in sorted(entries, key=lambda entry: -entry[0].st_atime):
            if (size := size + status.st_size) > CACHE_BYTES:
                os.unlink(path)


def join_hosts(detect: bool, coordinator: str | None, processes: int | None, process_id: int | None) -> bool:
    """Join the other processes of a sweep if asked to, and say whether this is the first, which prints."""
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # it would swallow SIGTERM
    if coordinator is not None and processes is not None and process_id is not None and not detect:
        if not 0 <= process_id < processes:
            raise InputError(f"--process-id must be from 0 to {processes - 1}, not {process_id}.")
        jax.distributed.initialize(
            coordinator,
            processes,
            process_id,
            cluster_detection_method="deactivate",
            coordinator_bind_address=listening_address(coordinator),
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


def listening_address(coordinator: str) -> str:
    """That address alone, unless it is a host's name for its own loopback, which no other host could reach."""
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdecimal()):
        raise InputError(f"--coordinator takes HOST:PORT, not {coordinator!r}.")
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(host.strip("[]"))
        return coordinator
    try:
        found = [ipaddress.ip_address(address[0]) for *_, address in socket.getaddrinfo(host, int(port))]
    except OSError:
        raise InputError(f"--coordinator names the host {host}, which is not known here.") from None
    return f"[::]:{port}" if host != "localhost" and all(one.is_loopback for one in found) else coordinator
