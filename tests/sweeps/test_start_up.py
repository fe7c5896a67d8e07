"""What a sweep must get right before its first chunk: a signal during start-up, and the widths to begin with."""

import os
import signal
import subprocess
import sys

import pytest

import jaxrl
from tests.sweeps.test_processes import free_address

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="These need POSIX signals.")

# The budgets take hours, so only the signal can end these.
COMMAND = """
import os, signal, sys
import jax
from jaxrl.cli.main import main

def join_and_be_signalled(*args, join=jax.distributed.initialize, **options):
    join(*args, **options)
    os.kill(os.getpid(), signal.SIGTERM)

jax.distributed.initialize = join_and_be_signalled
address, processes, index, out = sys.argv[1:]
joining = ["--coordinator", address, "--processes", processes, "--process-id", index]
main([*"train q-learning Pits-v0 --steps 2e9 --seeds 1000 --out".split(), out, *joining])
"""
JOINED = """
import os, signal, sys
import jax, jaxrl

train = jaxrl.train
address, processes, index, out = sys.argv[1:]
jax.distributed.initialize(
    address, int(processes), int(index), cluster_detection_method="deactivate", coordinator_bind_address=address
)
"""
PYTHON = f"""{JOINED}
if int(index) == int(processes) - 1:
    os.kill(os.getpid(), signal.SIGTERM)
try:
    train("q-learning", "Pits-v0", steps=2e9, seeds=1000, out=out, progress=False)
except jaxrl.Interrupted as stopped:
    os._exit(128 + stopped.signal_number)
"""
# The first process reads of the signal before the one that was sent it does.
LATE_READER = f"""{JOINED}
import time

jax.devices()  # waits for both
if int(index) == 1:
    os.kill(os.getpid(), signal.SIGTERM)
time.sleep(2 + 2 * int(index))
train("q-learning", "Pits-v0", steps=2e9, seeds=1000, out=out, progress=False)
"""
UNEQUAL_HOSTS = f"""{JOINED}
from jaxrl.core import resources

resources.cores = lambda: 1 + int(index)
print(*train("q-learning", "Pits-v0", steps=100, seeds=12, out=out, progress=False).runs.status)
"""


@pytest.fixture
def launch(tmp_path):
    started = []

    def launch(script, processes):
        variables = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
        command = [sys.executable, "-c", script, free_address(), str(processes)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        for index in range(processes):
            started.append(subprocess.Popen([*command, str(index), str(tmp_path)], env=variables, **pipes))
        return started

    yield launch
    for process in started:
        with process:
            process.kill()


@pytest.mark.parametrize(
    ("script", "processes"),
    [(COMMAND, 1), (PYTHON, 1), (PYTHON, 2), (LATE_READER, 2)],
    ids=["command", "python", "two-hosts", "late-reader"],
)
def test_a_sigterm_during_start_up_ends_the_process(launch, script, processes):
    signalled = launch(script, processes)[-1]
    _, errors = signalled.communicate(timeout=300)
    assert signalled.returncode in (-signal.SIGTERM, 128 + signal.SIGTERM), errors


def test_unequal_hosts_agree_on_who_trains_the_runs_added_to_a_folder(launch, tmp_path, monkeypatch):
    # The first host sizes tiles for the 8 new runs as the old ones were; the second, with two lanes, would not.
    monkeypatch.setattr("jaxrl.core.resources.cores", lambda: 1)
    jaxrl.train("q-learning", "Pits-v0", steps=100, seeds=4, out=tmp_path)
    for process in launch(UNEQUAL_HOSTS, 2):
        printed, errors = process.communicate(timeout=300)
        assert printed.splitlines()[-1:] == [" ".join(["finished"] * 12)], errors
