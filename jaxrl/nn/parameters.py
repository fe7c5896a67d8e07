"""A network's parameters as one vector, and the optimiser step on them."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxrl.core import derivatives, trees
from jaxrl.core.settings import Settings, static

# Under Adam's square root, this is too small to change a step, but keeps the step's own derivative finite.
ADAM_EPS_ROOT = 1e-36


class Parameters(Settings):
    """Nested dictionaries and lists of float32 arrays, laid end to end; `tree` gives them back.

    Adam, gradient clipping and target networks then cost one kernel each, not one for every layer.
    """

    vector: Array
    layout: Any = static()  # a pytree definition, and the shape of each leaf

    @classmethod
    def pack(cls, tree: Any) -> "Parameters":
        """Any pytree of arrays as one vector."""
        leaves, structure = jax.tree.flatten(tree)
        vector = jnp.concatenate([jnp.ravel(leaf) for leaf in leaves], dtype=jnp.float32)
        return cls(vector=vector, layout=(structure, tuple(jnp.shape(leaf) for leaf in leaves)))

    @property
    def tree(self) -> Any:
        """The pytree that was packed."""
        structure, shapes = self.layout
        edges = list(itertools.accumulate(map(math.prod, shapes), initial=0))
        return structure.unflatten(self.vector[a:b].reshape(shape) for a, b, shape in zip(edges, edges[1:], shapes))

    def polyak_update(self, online: "Parameters", tau: Array | float, enabled: Array | None = None) -> "Parameters":
        """These target parameters moved `tau` of the way to the online ones (Lillicrap et al., 2016).

        A `tau` of 1 copies exactly. Nothing changes unless `enabled`.
        """
        share = jnp.asarray(tau if enabled is None else jnp.where(enabled, tau, 0), jnp.float32)
        return self.replace(vector=(1 - share) * self.vector + share * online.vector)


class OptimizerState(NamedTuple):
    """The number of steps taken so far, and Optax's own state."""

    updates: Array
    inner: optax.OptState


class Optimizer(NamedTuple):
    """Clipping by global norm, then Adam (Kingma and Ba, 2015) or the Optax optimiser that `factory` makes.

    `factory` takes the learning rate, which may be a schedule of the number of steps and is multiplied by `rate_scale`.
    """

    learning_rate: float | optax.Schedule
    max_grad_norm: float | None = None
    factory: Callable[[Any], optax.GradientTransformation] | None = None
    rate_scale: Array | float = 1.0

    def init(self, params: Parameters) -> OptimizerState:
        """The state before any step."""
        updates = jnp.zeros((), jnp.int32)
        return OptimizerState(updates, self._transformation(updates).init(self._view(params)))

    def step(
        self, params: Parameters, state: OptimizerState, gradient: Any, enabled: Array | None = None
    ) -> tuple[Parameters, OptimizerState]:
        """One step down `gradient`, which is shaped like `params.tree`. Nothing changes unless `enabled`."""
        gradient = Parameters.pack(gradient)
        if self.max_grad_norm is not None:
            norm = derivatives.sqrt(jnp.vdot(gradient.vector, gradient.vector, precision="highest"))
            # An overflowed norm would scale the step to zero, and hide a diverged run behind frozen parameters.
            scale = jnp.where(jnp.isinf(norm), jnp.nan, self.max_grad_norm / jnp.maximum(norm, self.max_grad_norm))
            gradient = gradient.replace(vector=gradient.vector * scale.astype(jnp.float32))
        change, inner = self._transformation(state.updates).update(
            self._view(gradient), state.inner, self._view(params)
        )
        moved = params.replace(vector=params.vector + Parameters.pack(change).vector)
        stepped = moved, OptimizerState(state.updates + 1, inner)
        return stepped if enabled is None else trees.select(enabled, stepped, (params, state))

    def _transformation(self, updates: Array) -> optax.GradientTransformation:
        rate = self.learning_rate(updates) if callable(self.learning_rate) else self.learning_rate
        factory = self.factory or functools.partial(optax.adam, eps_root=ADAM_EPS_ROOT)
        return factory(jnp.asarray(rate * self.rate_scale, jnp.float32))

    def _view(self, params: Parameters) -> Any:
        # Adam treats every number alike. A user's optimiser may work layer by layer, so it sees the layers.
        return params.vector if self.factory is None else params.tree
