"""The arguments of `gymnasium.make`, as jaxrl's settings."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxrl.core.errors import InputError, unknown
from jaxrl.core.settings import FRACTION, plain, require
from jaxrl.envs.base import Env
from jaxrl.envs.tabular.gridworld import MAP_FILES, GridWorld

LAKES = {"4x4": "frozen-lake.txt", "8x8": "frozen-lake-8x8.txt"}
ICE = 2 / 3  # Gymnasium's slippery ground moves the walker in each of three directions alike


def translated(env: Env, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """`arguments` with each of Gymnasium's that has a meaning for `env` replaced by the setting that it stands for."""
    given, meant, inner = dict(arguments), {}, env.unwrapped

    def take(name: str) -> Any:
        return None if name in env.fields or name in inner.fields else plain(given.pop(name, None))

    if (limit := take("max_episode_steps")) is not None:
        meant["max_steps"] = None if limit == -1 else limit
    if isinstance(inner, GridWorld):
        wants_random_map = given.get("map_name", "") is None and given.get("desc") is None
        require(not wants_random_map, "For a random lake, give desc=generate_random_map() from Gymnasium.")
        meant |= _map(take("desc"), take("map_name"))
        meant |= _slip(inner, take("is_slippery"), take("success_rate"))
        if (rewards := take("reward_schedule")) is not None:
            require(np.shape(rewards) == (3,), "reward_schedule is the rewards of the goal, a hole and frozen ground.")
            meant |= dict(zip(("goal_reward", "pit_reward", "step_reward"), rewards))
    for name in meant.keys() & given.keys():
        raise InputError(f"{name} is given twice: under that name, and under Gymnasium's.")
    return given | meant


def _map(desc: Any, map_name: Any) -> dict[str, Any]:
    if desc is not None:  # it overrides map_name, as in Gymnasium
        return {"map": desc}
    if map_name is None:
        return {}
    if map_name not in LAKES:
        raise unknown("map_name", map_name, LAKES)
    return {"map": GridWorld.from_file(MAP_FILES / LAKES[map_name]).map}


def _slip(world: GridWorld, is_slippery: Any, success_rate: Any) -> dict[str, Any]:
    is_flag = is_slippery is None or isinstance(is_slippery, bool)
    require(is_flag, f"is_slippery must be true or false, not {is_slippery!r}; slip takes a probability.")
    if success_rate is None:
        return {} if is_slippery is None else {"slip": (world.slip or ICE) * is_slippery}
    require(is_slippery is not False, "success_rate has no effect with is_slippery=False.")
    is_chance = isinstance(success_rate, int | float) and FRACTION.holds(success_rate)
    require(is_chance, f"success_rate must be {FRACTION}, not {success_rate!r}.")
    return {"slip": 1 - success_rate}
