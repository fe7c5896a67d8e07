"""A network together with all that training it takes, for agents that train several."""

from typing import Any, NamedTuple

from jax import Array

from jaxrl.nn.networks import Network
from jaxrl.nn.parameters import Optimizer, OptimizerState, Parameters


class Learner(NamedTuple):
    """A network, its parameters and their optimiser's state, and target parameters that follow them, or None."""

    network: Network
    params: Parameters
    optimizer: OptimizerState
    target: Parameters | None

    @classmethod
    def create(cls, network: Network, weights: Any, optimizer: Optimizer, has_target: bool = True) -> "Learner":
        """Before any step, from a pytree of first `weights`."""
        params = Parameters.pack(weights)
        return cls(network, params, optimizer.init(params), params if has_target else None)

    @property
    def target_tree(self) -> Any:
        """The target parameters as a pytree; without any, the parameters themselves."""
        return (self.target or self.params).tree

    def step(
        self, optimizer: Optimizer, gradient: Any, enabled: Array, tau: float = 1.0, period: int | None = None
    ) -> "Learner":
        """One step down `gradient` if `enabled`. The target then moves `tau` of the way, or does once in a `period`."""
        params, state = optimizer.step(self.params, self.optimizer, gradient, enabled)
        is_due = enabled if period is None else enabled & (state.updates % period == 0)
        return Learner(self.network, params, state, self.target and self.target.polyak_update(params, tau, is_due))
