"""The settings and set-up that agents with networks share."""

from collections.abc import Callable
from typing import Any

import jax
import optax

from jaxrl.agents.base import Agent
from jaxrl.core.errors import InputError
from jaxrl.core.settings import COUNT, FRACTION, NON_NEGATIVE, POSITIVE, require, setting, static
from jaxrl.envs.base import Env
from jaxrl.nn.convolution import ConvTorso
from jaxrl.nn.networks import ACTIVATIONS, PRECISIONS, Network
from jaxrl.nn.parameters import Optimizer
from jaxrl.rl.clock import Clock
from jaxrl.rl.normalizing import Observer


class DeepAgent(Agent):
    """An agent that learns networks by gradient descent."""

    learning_rate: float | optax.Schedule = setting(3e-4, "Step size, or an Optax schedule of updates.", NON_NEGATIVE)
    learning_rate_decay: float = setting(0.0, "Share of the step size that is gone by the end of the run.", FRACTION)
    hidden: tuple[int, ...] = static((64, 64), "Width of each hidden layer.", COUNT)
    activation: str = static("tanh", "Nonlinearity after each hidden layer.", tuple(ACTIVATIONS))
    max_grad_norm: float | None = setting(10.0, "Norm that gradients are clipped to; none for no clipping.", POSITIVE)
    normalize_obs: bool = static(False, "Standardise observations by their running mean and deviation.")
    normalize_rewards: bool = static(False, "Divide rewards by the running deviation of the discounted return.")
    network: ConvTorso | Any = static(None, "A ConvTorso or Flax module to go ahead of the hidden layers.")
    optimizer: Callable[..., Any] | None = static(None, "Makes an Optax optimiser from the step size; none for Adam.")
    precision: str = static("highest", "Of matrix products on accelerators; highest is full float32.", PRECISIONS)

    def validate(self) -> None:
        is_module = hasattr(self.network, "init") and hasattr(self.network, "apply")
        require(
            self.network is None or (is_module and not isinstance(self.network, type)),
            "network must be an instance of jaxrl.ConvTorso or of a Flax Linen module; flax.nnx.bridge.to_linen "
            "makes one from an NNX class.",
        )
        try:
            hash(self.network)
        except TypeError:
            raise InputError("network's fields must be hashable; give it tuples in place of lists.") from None
        is_factory = self.optimizer is None or callable(self.optimizer)
        require(is_factory, "optimizer must be a function of the learning rate, such as optax.adamw uncalled.")
        self.require_effect(bool(self.hidden), "without a hidden layer", "activation")

    def require_switch(self, switch: str, *names: str) -> None:
        self.require_effect(getattr(self, switch), f"unless {switch} is true", *names)

    def check(self, env: Env) -> None:
        if self.normalize_obs:
            moments = jax.eval_shape(lambda: Observer.create(env.observation_space, normalize=True).moments)
            require(bool(jax.tree.leaves(moments)), "normalize_obs has no effect on discrete observations.")

    def make_network(self, outputs: int, **options: Any) -> Network:
        shared: dict[str, Any] = {"hidden": self.hidden, "activation": self.activation, "encoder": self.network}
        return Network(outputs=outputs, precision=self.precision, **shared | options)

    def make_optimizer(self, clock: Clock | None = None) -> Optimizer:
        scale = 1.0 if clock is None else 1 - self.learning_rate_decay * clock.progress
        return Optimizer(self.learning_rate, self.max_grad_norm, self.optimizer, scale)
