"""PPO with memory, for tasks in which one observation does not tell the state."""

import optax

from jaxrl.agents.on_policy.ppo import PPO


class RecurrentPPO(PPO):
    """PPO with a `memory_size`, and other defaults to suit: the actor and the critic each have a recurrent unit.

    Memory is cleared when an episode ends and kept from one rollout to the next. Gradients reach back to the start
    of the rollout, so a minibatch holds the whole rollouts of some of the copies.
    """

    preset_name = "recurrent-ppo"

    learning_rate: float | optax.Schedule = 3e-3
    learning_rate_decay: float = 1.0
    hidden: tuple[int, ...] = (32,)
    num_envs: int = 32
    rollout_steps: int = 16
    minibatches: int = 2
    memory_size: int | None = 16
