"""Counting what JAX compiles, in any thread."""

import contextlib

import jax


@contextlib.contextmanager
def counting_compiles():
    """A list that gains the name of each program compiled, or fetched from the persistent cache."""
    names = []

    def listen(event, duration, fun_name="", **_):
        if event.endswith("backend_compile_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
