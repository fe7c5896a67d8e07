"""The built-in agents by name, and their tuned presets."""

import functools
import os
import tomllib
from pathlib import Path
from typing import Any

import jax

from jaxrl.agents.base import Agent
from jaxrl.agents.off_policy.dqn import DQN
from jaxrl.agents.off_policy.rainbow import Rainbow
from jaxrl.agents.off_policy.sac import SAC
from jaxrl.agents.off_policy.td3 import TD3
from jaxrl.agents.on_policy.a2c import A2C
from jaxrl.agents.on_policy.ppo import PPO
from jaxrl.agents.on_policy.pqn import PQN
from jaxrl.agents.on_policy.recurrent_ppo import RecurrentPPO
from jaxrl.agents.on_policy.reinforce import Reinforce
from jaxrl.agents.policies import Policy
from jaxrl.agents.tabular.double_q_learning import DoubleQLearning
from jaxrl.agents.tabular.expected_sarsa import ExpectedSarsa
from jaxrl.agents.tabular.monte_carlo import MonteCarlo
from jaxrl.agents.tabular.prediction import MonteCarloPrediction, TDPrediction
from jaxrl.agents.tabular.q_learning import QLearning
from jaxrl.agents.tabular.sarsa import Sarsa
from jaxrl.core.errors import InputError, unknown
from jaxrl.envs.base import Env
from jaxrl.envs.registry import EnvLike, make
from jaxrl.storage.policy_file import read_policy

AGENTS: dict[str, type[Agent]] = {
    "q-learning": QLearning,
    "double-q-learning": DoubleQLearning,
    "sarsa": Sarsa,
    "expected-sarsa": ExpectedSarsa,
    "monte-carlo": MonteCarlo,
    "td-prediction": TDPrediction,
    "monte-carlo-prediction": MonteCarloPrediction,
    "dqn": DQN,
    "rainbow": Rainbow,
    "pqn": PQN,
    "reinforce": Reinforce,
    "a2c": A2C,
    "ppo": PPO,
    "recurrent-ppo": RecurrentPPO,
    "sac": SAC,
    "td3": TD3,
}


def preset(name: str | type[Agent], env: EnvLike) -> Agent:
    """The agent called `name` with the settings tuned for `env`, or with its defaults if none were.

    Give your own class in place of a name, and it takes the preset of the agent that it subclasses or was copied from.

    >>> preset("q-learning", "FrozenLake8x8-v1").num_envs
    1
    """
    tuned, kind = _tuned(_preset_name(name), env), AGENTS[name] if isinstance(name, str) else name
    # A subclass may have fixed one of the original's settings, and a copy may have dropped one.
    own = {setting: value for setting, value in tuned.items() if setting in kind.fields or isinstance(name, str)}
    return kind(**{setting: value for setting, value in own.items() if setting != "steps"})


def preset_steps(name: str | type[Agent], env: EnvLike) -> int | None:
    """The step budget that goes with `preset(name, env)`, if there is one."""
    return _tuned(_preset_name(name), env).get("steps")


def load_policy(path: str | os.PathLike[str], like: object = None) -> Policy:
    """The policy in a file from `policy.save`. If it uses your own network or class, pass its agent as `like`."""
    policy: Policy = jax.device_put(read_policy(path, like))
    return policy


@functools.cache
def presets() -> dict[str, dict[str, dict[str, Any]]]:
    """Settings by agent name, then by environment name. Among them, `steps` is the budget."""
    files = sorted(Path(__file__).with_name("presets").glob("*.toml"))
    return {file.stem: tomllib.loads(file.read_text(encoding="utf-8")) for file in files}


def _preset_name(agent: str | type[Agent]) -> str:
    if isinstance(agent, str):
        return agent
    if not (isinstance(agent, type) and issubclass(agent, Agent)):
        raise InputError(f"A preset is for an agent's name or class, not {agent!r}.")
    names = {kind: name for name, kind in AGENTS.items()}
    for base in agent.__mro__:
        if name := vars(base).get("preset_name") or names.get(base):
            return name
    raise InputError(f'{agent.__name__} has no presets; give it a built-in agent\'s with preset_name = "ppo".')


def _tuned(name: str, env: EnvLike) -> dict[str, Any]:
    if name not in AGENTS:
        raise unknown("agent", name, AGENTS)
    by_env, given = presets().get(name, {}), make(env)
    if isinstance(env, str) and env in by_env:
        return by_env[env]
    for env_name, settings in by_env.items():
        # Changed physics keeps the preset; another map is another task.
        if _task(make(env_name)) == _task(given):
            return settings
    return {}


def _task(env: Env) -> tuple[Any, ...]:
    return type(env), type(env.unwrapped), getattr(env.unwrapped, "map", None)
