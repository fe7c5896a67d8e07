"""Telling a forked process that JAX would hang in it.

A fork copies no threads, and JAX starts those of its compiler only once. So a child can compile only if its parent
has not, and an accelerator cannot be shared with a child at all.
"""

import functools
import os

import jax.extend

from jaxrl.core.errors import InputError

COMPILER_STARTS_LATE = jax.__version_info__ >= (0, 12)  # JAX 0.10 hangs as soon as the parent has a backend

_is_jax_in_use = False  # at this process's latest fork
_is_jax_lost = False


@functools.cache
def watch_forks() -> None:
    if hasattr(os, "register_at_fork"):  # Windows has no fork
        os.register_at_fork(before=_before, after_in_child=_after_in_child)


def require_usable_jax() -> None:
    if _is_jax_lost:
        raise InputError(
            "JAX would hang in this process, which was forked after JAX had run; give AsyncVectorEnv "
            'context="spawn", or use jaxrl.to_gymnasium_vector, which needs no processes.'
        )


def _before() -> None:
    global _is_jax_in_use
    from jax._src.xla_bridge import backends_are_initialized  # every public way to ask would start one

    if backends_are_initialized():
        backend = jax.extend.backend.get_backend()
        _is_jax_in_use |= not COMPILER_STARTS_LATE or backend.platform != "cpu" or len(backend.live_executables()) > 0


def _after_in_child() -> None:
    global _is_jax_lost
    _is_jax_lost = _is_jax_in_use
