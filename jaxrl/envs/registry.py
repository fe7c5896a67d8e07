"""The built-in environments, by name."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jaxrl.core.errors import InputError, unknown
from jaxrl.envs.base import Env
from jaxrl.envs.classic.acrobot import Acrobot
from jaxrl.envs.classic.blind_cartpole import CartPoleNoVelocity
from jaxrl.envs.classic.cartpole import CartPole
from jaxrl.envs.classic.catch import Catch
from jaxrl.envs.classic.mountain_car import MountainCar, MountainCarContinuous
from jaxrl.envs.classic.pendulum import Pendulum
from jaxrl.envs.gymnasium_arguments import translated
from jaxrl.envs.tabular.bandits import Bandit, MaximizationBias
from jaxrl.envs.tabular.chains import Corridor, RandomWalk
from jaxrl.envs.tabular.gridworld import MAP_FILES, GridWorld
from jaxrl.envs.tabular.maze import Maze
from jaxrl.envs.tabular.t_maze import TMaze
from jaxrl.envs.tabular.taxi import Taxi
from jaxrl.envs.tabular.windy_grid import WindyGrid
from jaxrl.envs.wrappers.discretize import Discretize


def _grid(file_name: str, kind: type[GridWorld] = GridWorld, **settings: Any) -> Callable[[], Env]:
    return functools.partial(kind.from_file, MAP_FILES / file_name, **settings)


ENVIRONMENTS: dict[str, Callable[[], Env]] = {
    "CartPole-v1": CartPole,
    "Acrobot-v1": Acrobot,
    "MountainCar-v0": MountainCar,
    "MountainCarContinuous-v0": MountainCarContinuous,
    "Pendulum-v1": Pendulum,
    "CartPoleNoVelocity-v1": CartPoleNoVelocity,
    "TMaze-v0": TMaze,
    "Catch-v0": Catch,
    "FrozenLake-v1": _grid("frozen-lake.txt"),
    "FrozenLake8x8-v1": _grid("frozen-lake-8x8.txt"),
    "CliffWalking-v1": _grid("cliff-walking.txt"),
    "CliffWalkingSlippery-v1": _grid("cliff-walking.txt", slip=2 / 3),
    "Taxi-v4": Taxi,
    "Pits-v0": _grid("pits.txt"),
    "Traps-v0": _grid("traps.txt"),
    "WindyGrid-v0": _grid("windy-grid.txt", WindyGrid),
    "FourRooms-v0": _grid("four-rooms.txt"),
    "Maze-v0": Maze,
    "Corridor-v0": Corridor,
    "RandomWalk-v0": RandomWalk,
    "RandomWalk19-v0": functools.partial(RandomWalk, length=19, left_reward=-1),
    "Bandit-v0": Bandit,
    "MaximizationBias-v0": MaximizationBias,
    "CartPoleDiscretized-v1": lambda: Discretize(
        CartPole(), (3, 3, 8, 10), low=(-2.4, -1.5, -0.21, -1.5), high=(2.4, 1.5, 0.21, 1.5)
    ),
    "MountainCarDiscretized-v0": lambda: Discretize(MountainCar(), 20),
}

EnvLike = Env | str | os.PathLike[str]


def make(env: EnvLike, /, **settings: Any) -> Env:
    """A built-in environment by name, or the gridworld in a map file, with some settings changed.

    It also takes Gymnasium's `max_episode_steps`, and for a gridworld the arguments of its FrozenLake, such as `desc`.

    >>> make("CartPole-v1", length=0.7)
    CartPole(length=0.7)
    """
    if isinstance(env, Env):
        built = env
    elif not isinstance(env, str | os.PathLike):
        raise InputError(f"An environment is a name, a map file or an instance of jaxrl.Env, not {env!r}.")
    elif env in ENVIRONMENTS:
        built = ENVIRONMENTS[str(env)]()
    elif Path(env).suffix or os.path.isfile(env):
        built = GridWorld.from_file(env)
    else:
        raise unknown("environment", env, ENVIRONMENTS)
    return built.replace(**translated(built, settings)) if settings else built
