"""The calls that wrote the archives in this folder. They use public names only, and must run on every release."""

import functools
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxrl

FOLDER = Path(__file__).parent


class Flipped(jaxrl.Env):
    """Pays 1 for naming the side, or the other side when flipped."""

    @property
    def observation_space(self):
        return jaxrl.Dict({"flip": jaxrl.Discrete(2), "side": jaxrl.Box(-1, 1, (1,))})

    @property
    def action_space(self):
        return jaxrl.Discrete(2)

    def reset(self, key):
        flip, side = jax.random.bernoulli(key, shape=(2,)).astype(jnp.int32)
        obs = {"flip": flip, "side": jnp.float32(2 * side[None] - 1)}
        return obs, obs

    def step(self, key, state, action):
        return state, jaxrl.Step(state, action == (state["side"][0] > 0) ^ state["flip"], True)


class Gated(nn.Module):
    width: int = 6

    @nn.compact
    def __call__(self, obs):
        offset = self.variable("constants", "offset", jnp.ones, self.width).value
        return nn.Dense(self.width)(obs["side"]) * nn.Dense(self.width)(obs["flip"]) + 0.1 * offset


class Case(NamedTuple):
    agent: Callable[[], Any]
    env: Callable[[], Any]
    steps: int
    options: dict[str, Any] = {}
    init_from: str | None = None  # the case whose first finished run this one starts from
    needs_like: bool = False

    @property
    def like(self):
        return [self.agent(), self.env()] if self.needs_like else None

    def sweep(self, out):
        options = {"seeds": 2, "log_points": 4, "eval_episodes": 4, "eval_max_steps": 30, "tile_width": 1}
        if self.init_from is not None:
            options["init"] = jaxrl.load(unpack(self.init_from, out.parent) / "finished").state(0)
        return jaxrl.sweep(
            self.agent(), self.env(), steps=self.steps, out=out, progress=False, **options | self.options
        )


def unpack(name, folder):
    with zipfile.ZipFile(FOLDER / f"{name}.zip") as archive:
        archive.extractall(folder / name)
    return folder / name


def play(policy, observations, is_sampled):
    """The actions for a few successive batches of observations, with the memory carried from each to the next."""
    carry, actions = policy.init(), []
    for time in range(len(jax.tree.leaves(observations)[0])):
        obs = jax.tree.map(lambda leaf, time=time: leaf[time], observations)
        carry, action = policy.step(carry, obs, jax.random.key(time) if is_sampled else None)
        actions.append(action)
    return np.array(actions)


def world():
    return jaxrl.GridWorld("S..\n.X.\n..G", slip=0.2, step_reward=-0.02, max_steps=12)


def two_states():
    probability = np.array([[[0.8, 0.2], [0.3, 0.7]], [[0.5, 0.5], [0.1, 0.9]]])
    next_state = np.broadcast_to(np.arange(2), (2, 2, 2))
    return jaxrl.MDP(probability=probability, next_state=next_state, reward=probability - 0.6 * next_state, max_steps=6)


def cartpole():
    return jaxrl.make("CartPole-v1", max_steps=15)


def pendulum():
    return jaxrl.make("Pendulum-v1", max_steps=10)


def ppo():
    return jaxrl.PPO(**EPOCHS, **NORMALIZED)


def sac():
    return jaxrl.SAC(**REPLAY)


def td3():
    return jaxrl.TD3(**REPLAY)


NORMALIZED = {"normalize_obs": True, "normalize_rewards": True}
ROLLOUTS = {"hidden": (6,), "num_envs": 4, "rollout_steps": 4, "learning_rate": 0.01}
EPOCHS = ROLLOUTS | {"epochs": 2, "minibatches": 2}
REPLAY = {"hidden": (6,), "num_envs": 2, "buffer_size": 48, "batch_size": 8, "learning_starts": 16}
Q_REPLAY = REPLAY | {"target_period": 7, "learning_rate": 0.01}
SEARCH = {"space": {"learning_rate": [0.0001, 0.003, 0.02, 0.1]}, "seeds": 1, "tile_width": 2}

CASES = {
    "q-learning": Case(
        lambda: jaxrl.QLearning(td_lambda=0.8, visit_decay=0.6, epsilon=0.3),
        lambda: jaxrl.Shaped(world(), np.arange(9) / 9, strength=0.5),
        200,
    ),
    "double-q-learning": Case(
        lambda: jaxrl.DoubleQLearning(exploration="ucb"),
        lambda: jaxrl.Discretize(cartpole(), (1, 1, 3, 3), low=(-2.4, -1.5, -0.1, -1), high=(2.4, 1.5, 0.1, 1)),
        200,
    ),
    "sarsa": Case(lambda: jaxrl.Sarsa(n_step=3, exploration="softmax", num_envs=2), world, 400),
    # A lambda is stored by its bytecode, which belongs to one version of Python.
    f"expected-sarsa-python-{sys.version_info.major}.{sys.version_info.minor}": Case(
        lambda: jaxrl.ExpectedSarsa(exploration_fraction=0.9),
        lambda: jaxrl.Shaped(world(), lambda state: state / 9),
        200,
        needs_like=True,
    ),
    "monte-carlo": Case(lambda: jaxrl.MonteCarlo(horizon=8, epsilon=0.5), two_states, 200),
    "td-prediction": Case(lambda: jaxrl.TDPrediction(td_lambda=0.5, replacing_traces=False), world, 200),
    "monte-carlo-prediction": Case(
        lambda: jaxrl.MonteCarloPrediction(horizon=12, target_policy=np.array([1, 1, 2, 2, 0, 2, 1, 1, 0])), world, 200
    ),
    "dqn": Case(lambda: jaxrl.DQN(**Q_REPLAY, noise_correlation=0.5), lambda: jaxrl.GridWindow(world(), radius=1), 100),
    "dqn-own-parts": Case(
        lambda: jaxrl.DQN(
            **Q_REPLAY | NORMALIZED | {"learning_rate": optax.cosine_decay_schedule(0.05, 50)},
            network=Gated(),
            optimizer=functools.partial(optax.sgd, momentum=0.9),
            dueling=True,
        ),
        Flipped,
        100,
        needs_like=True,
    ),
    "rainbow": Case(lambda: jaxrl.Rainbow(**Q_REPLAY, n_step=3, atoms=5, normalize_obs=True), cartpole, 100),
    "pqn": Case(
        lambda: jaxrl.PQN(**EPOCHS, **NORMALIZED, network=jaxrl.ConvTorso(channels=(2,), kernels=(2,))),
        lambda: jaxrl.GridImage(world()),
        240,
    ),
    "reinforce": Case(
        lambda: jaxrl.Reinforce(**ROLLOUTS | {"rollout_steps": 16}, baseline=False),
        lambda: jaxrl.from_gymnax("CartPole-v1", max_steps=12),
        960,
        needs_like=True,
    ),
    "a2c": Case(lambda: jaxrl.A2C(**ROLLOUTS, **NORMALIZED, noise_correlation=0.7), pendulum, 240),
    "ppo": Case(ppo, lambda: jaxrl.FrameStack(cartpole(), frames=2), 240, {"evaluations": 2}),
    "ppo-init": Case(ppo, lambda: jaxrl.FrameStack(cartpole(), frames=2), 240, init_from="ppo"),
    "ppo-own-parts": Case(
        lambda: jaxrl.PPO(**EPOCHS, network=Gated(), optimizer=optax.lamb, normalize_obs=True),
        Flipped,
        240,
        needs_like=True,
    ),
    "recurrent-ppo": Case(lambda: jaxrl.RecurrentPPO(**EPOCHS, memory_size=4), world, 240),
    "recurrent-ppo-continuous": Case(
        lambda: jaxrl.RecurrentPPO(**EPOCHS, **NORMALIZED, memory_size=4, noise_correlation=0.5), pendulum, 240
    ),
    "sac": Case(sac, pendulum, 100),
    "sac-init": Case(sac, pendulum, 100, init_from="sac"),
    "sac-options": Case(
        lambda: jaxrl.SAC(
            **REPLAY | NORMALIZED,
            temperature=0.2,
            target_entropy=None,
            prioritized=True,
            n_step=2,
            noise_correlation=0.5,
        ),
        pendulum,
        100,
    ),
    "td3-halving": Case(td3, pendulum, 120, SEARCH | {"strategy": jaxrl.Halving(factor=2, rungs=2)}),
    "td3-population": Case(td3, pendulum, 120, SEARCH | {"strategy": jaxrl.Population(generations=3)}),
}
