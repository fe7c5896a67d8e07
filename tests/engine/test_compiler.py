"""Compiled programs are shared, let go, and never waited for after a signal."""

import gc
import subprocess
import sys
import weakref

import psutil
import pytest

import jaxrl
from jaxrl.engine import compiler
from tests import probes
from tests.compiles import counting_compiles

QUICK = {"steps": 20, "log_points": 2, "progress": False}
STALLED = """
import os, signal, threading, jax, jaxrl

def never_ends(*_):
    os.kill(os.getpid(), signal.SIGTERM)
    threading.Event().wait()

once = iter([never_ends])
jax.stages.Lowered.compile = lambda *_: next(once, threading.Event().wait)()
jaxrl.train("q-learning", "Pits-v0", steps=10)
"""


def test_sigterm_ends_a_process_whose_compile_never_does():
    ended = subprocess.run([sys.executable, "-c", STALLED], capture_output=True, text=True, timeout=100)
    assert ended.returncode == 143 and "Stopped early" in ended.stderr


@pytest.mark.parametrize("successive", [False, True])
def test_programs_are_freed_once_others_have_taken_their_place(monkeypatch, successive):
    def watching(executable, *arguments):
        make(executable, *arguments)
        alive.add(executable)

    def note(_):
        gc.collect()
        held.append((len(alive), len(psutil.Process().memory_maps(grouped=False))))

    alive, held, make = weakref.WeakSet(), [], compiler.Executable.__init__
    monkeypatch.setattr(compiler.Executable, "__init__", watching)
    monkeypatch.setattr(compiler._kept, "size", 3)
    monkeypatch.setattr("jaxrl.sweeps.runner.TILES_AHEAD", 0)
    counts = list(range(2, 8))
    for some in [[count] for count in counts] if successive else [counts]:
        jaxrl.sweep("q-learning", probes.Endless(), {"num_envs": some}, callback=note, **QUICK | {"log_points": 1})
    programs, mappings = zip(*held)
    assert len(held) == len(counts) and max(programs) <= 6
    assert mappings[-1] - mappings[2] < 150  # one shape holds about a hundred


def test_shapes_share_the_programs_that_they_have_in_common():
    agent = jaxrl.PPO(hidden=(), num_envs=1, rollout_steps=4, minibatches=1)
    jaxrl.train(agent, probes.Endless(), **QUICK)
    with counting_compiles() as compiled:
        jaxrl.train(agent.replace(epochs=2), probes.Endless(), **QUICK)
    assert len(compiled) == 1  # starting and scoring do not depend on the epochs
