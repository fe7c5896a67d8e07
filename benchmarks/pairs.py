"""Each of our agents beside rejax's, set to do the same work: networks, batches and gradient steps."""

from typing import Any, NamedTuple

import rejax

import jaxrl

SHARED = {"learning_rate": 3e-4, "gamma": 0.99, "max_grad_norm": 0.5}
OURS = SHARED | {"hidden": (64, 64), "learning_rate_decay": 0}
RELU = {"activation": "relu"}


class Pair(NamedTuple):
    env: str
    ours: jaxrl.Agent
    peer: Any  # a class of rejax
    settings: dict[str, Any]

    def build_peer(self, steps: int, **changes: Any) -> Any:
        """rejax's algorithm, without the evaluations that it makes by default."""
        built = self.peer.create(env=self.env, total_timesteps=steps, eval_freq=steps, **SHARED, **self.settings)
        return built.replace(**{"eval_callback": lambda *_: (), "skip_initial_evaluation": True} | changes)


def ppo(num_envs: int = 4, steps: int = 128, minibatches: int = 4) -> Pair:
    ours = jaxrl.PPO(
        **OURS, activation="tanh", num_envs=num_envs, rollout_steps=steps, epochs=4, minibatches=minibatches
    )
    batches = {"num_envs": num_envs, "num_steps": steps, "num_epochs": 4, "num_minibatches": minibatches}
    return Pair("CartPole-v1", ours, rejax.PPO, batches | {"agent_kwargs": {"activation": "tanh"}})


def pqn() -> Pair:
    ours = jaxrl.PQN(**OURS, **RELU, num_envs=32, rollout_steps=32, epochs=4, minibatches=8)
    return Pair(
        "CartPole-v1", ours, rejax.PQN, {"num_envs": 32, "num_steps": 32, "num_epochs": 4, "num_minibatches": 8}
    )


def dqn() -> Pair:
    replay = {"num_envs": 10, "buffer_size": 10_000, "batch_size": 128}
    schedule = {"rollout_steps": 1, "updates": 1, "learning_starts": 100, "target_period": 50, "tau": 1}
    ours = jaxrl.DQN(**OURS, **RELU, **replay, **schedule, double=True, epsilon=0.05, exploration_fraction=0.1)
    theirs = {"fill_buffer": 100, "target_update_freq": 500, "polyak": 0.0, "agent_kwargs": RELU}
    return Pair("CartPole-v1", ours, rejax.DQN, replay | theirs)


def _twin_critics(agent: Any, peer: Any, delay: int, networks: dict[str, Any]) -> Pair:
    replay = {"num_envs": 1, "buffer_size": 10_000, "batch_size": 128}
    schedule = {"rollout_steps": delay, "updates": delay, "policy_delay": delay, "target_period": delay}
    ours = agent(**OURS, **RELU, **replay, **schedule, learning_starts=10, tau=0.01)
    return Pair("Pendulum-v1", ours, peer, replay | networks | {"fill_buffer": 10, "polyak": 0.99})


def sac() -> Pair:
    return _twin_critics(jaxrl.SAC, rejax.SAC, 1, {"agent_kwargs": RELU})


def td3() -> Pair:
    return _twin_critics(jaxrl.TD3, rejax.TD3, 2, {"actor_kwargs": RELU, "critic_kwargs": dict(RELU)})
