import os

import pytest

# Set before anything loads matplotlib or Gymnasium's drawing, so that tests need no display.
os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")


@pytest.fixture
def kernels(monkeypatch, capsys):
    """Runs the kernels on the card if there is one, and else in the interpreter, which prints or raises on a race."""
    import jax

    from jaxrl.nn.kernels import coverage

    if coverage.unsupported_reason():
        monkeypatch.setenv(coverage.INTERPRET, "1")
    if reason := coverage.unsupported_reason():
        pytest.skip(f"the kernels need {reason}")
    with jax.default_matmul_precision("highest"):
        yield
    jax.effects_barrier()
    assert "RACE DETECTED" not in capsys.readouterr().out
