"""Training for the tests of agents, with as little compiling as will do."""

from unittest import mock

import jaxrl
from jaxrl.engine import compiler

SMALL_GRID = jaxrl.GridWorld("S..\n.X.\n..G", step_reward=-0.02, pit_reward=-0.2, max_steps=20)
SHORTEST_ROUTE = 1 - 3 * 0.02
UNOPTIMISED = {"xla_backend_optimization_level": 0}  # for runs so short that compiling is all their cost


def train(agent, env, steps=None, seeds=3, **arguments):
    """One run at a time, which compiles sooner than several side by side."""
    return jaxrl.train(agent, env, steps=steps, seeds=seeds, tile_width=1, progress=False, **arguments)


def scores(*task, **arguments):
    return train(*task, **arguments).runs.score.to_numpy()


def short_sweep(*task, **arguments):
    with mock.patch.object(compiler, "compiler_options", lambda: UNOPTIMISED):
        return jaxrl.sweep(*task, progress=False, **arguments)
