"""One small sweep that most tests vary. Its shapes stay the same, so it compiles once."""

import contextlib
import itertools
import signal
import threading
from unittest import mock

import jax
import numpy as np
import pandas as pd

import jaxrl
from jaxrl.engine import programs, tiles
from jaxrl.sweeps.runner import Runner

AGENT = jaxrl.QLearning(gamma=0.95, exploration_fraction=0.5)
WORLD = jaxrl.GridWorld("S..\n.X.\n..G", slip=0.2, step_reward=-0.02, max_steps=30)
GRID = {"learning_rate": [0.001, 0.05, 0.3, 0.9], "epsilon": [0.1, 0.8]}
OPTIONS = {"steps": 900, "seeds": 2, "log_points": 10, "tile_width": 4, "progress": False}
STRATEGIES = {"plain": None, "halving": jaxrl.Halving(), "population": jaxrl.Population(generations=3)}


def sweep(space=GRID, agent=AGENT, env=WORLD, **changes):
    return jaxrl.sweep(agent, env, space, **OPTIONS | changes)


def assert_same_runs(result, expected, runs=None, expected_runs=None):
    """The scores, curves and learned states of these runs are equal to the last bit."""
    runs = list(result.runs.run if runs is None else runs)
    expected_runs = runs if expected_runs is None else list(expected_runs)
    for table in ("runs", "curves"):
        ours, theirs = (
            getattr(one, table).set_index("run").loc[numbers].reset_index(drop=True)
            for one, numbers in ((result, runs), (expected, expected_runs))
        )
        columns = ["seed", "steps", "score", "auc", "status"] if table == "runs" else list(ours)
        pd.testing.assert_frame_equal(ours[columns], theirs[columns], check_exact=True)
    for run, other in zip(runs, expected_runs, strict=True):
        jax.tree.map(np.testing.assert_array_equal, result.state(run), expected.state(other))


def assert_same(result, expected):
    pd.testing.assert_frame_equal(result.runs, expected.runs, check_exact=True)
    pd.testing.assert_frame_equal(result.lineage, expected.lineage, check_exact=True)
    pd.testing.assert_frame_equal(result.summary(), expected.summary(), check_exact=True)
    assert_same_runs(result, expected)


@contextlib.contextmanager
def chunks_of(iterations, after_each=lambda number, runner: None):
    """Train in chunks of a fixed size and save as often as asked. `after_each` runs in the lane's thread."""
    report, numbers = Runner._report, itertools.count(1)

    def reporting(runner, chunk):
        report(runner, chunk)
        if not chunk.is_resumed:
            after_each(next(numbers), runner)

    def adjust(pace, *_):
        pace.iterations = iterations

    with (
        mock.patch.object(Runner, "_report", reporting),
        mock.patch.object(tiles.Pace, "adjust", adjust),
        mock.patch.object(tiles, "MAX_SAVING_SHARE", 1),
    ):
        yield


def interrupted(call, at_chunk, iterations=50):
    """What `call` had done when Ctrl-C came after that many chunks."""

    def interrupt(number, runner):
        if number == at_chunk:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        if number >= at_chunk:
            assert runner.trainer.stop.wait(60)

    with chunks_of(iterations, interrupt):
        try:
            call()
        except jaxrl.Interrupted as stop:
            return stop.result
    raise AssertionError("The sweep ended before it was interrupted.")


@contextlib.contextmanager
def counting_programs():
    """The distinct training programs that are asked for, whether or not they were compiled before."""
    found, build = set(), programs.Programs.build

    def building(*arguments):
        built = build(*arguments)
        found.add(built.advance)
        return built

    with mock.patch.object(programs.Programs, "build", building):
        yield found
