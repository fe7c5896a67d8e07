"""Running a `ConvTorso` or a user's Flax module ahead of a network's own layers."""

from collections.abc import Mapping
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from jaxrl.core import keys
from jaxrl.core.liveness import live_parts
from jaxrl.core.settings import require

PROBE_ROWS = 1009  # a batch size that no layer's width is likely to equal


class Encoder(Protocol):
    """What a `ConvTorso` and a Flax Linen module have in common."""

    def init(self, key: Array, inputs: Any, /) -> Any: ...

    def apply(self, variables: Any, inputs: Any, /) -> Any: ...


def init_encoder(encoder: Encoder, key: Array, inputs: Any) -> Any:
    """A module's variables as plain arrays, without the boxes in which Flax keeps their metadata."""

    def is_boxed(variable: Any) -> bool:
        return hasattr(variable, "unbox")

    variables = encoder.init(keys.standard_key(keys.fast_key(key)), inputs)
    require(
        "batch_stats" not in variables,
        "network keeps batch statistics, which no agent updates; use layer normalisation or normalize_obs.",
    )
    variables = jax.tree.map(lambda leaf: leaf.unbox() if is_boxed(leaf) else leaf, variables, is_leaf=is_boxed)
    require(
        not _draws_noise(encoder, variables, inputs),
        "network draws random numbers, as dropout does, and would get the same ones at every call; switch that off.",
    )
    return variables


def apply_encoder(encoder: Encoder, variables: Any, inputs: Any, precision: str) -> Any:
    if isinstance(variables, Mapping):  # Flax's other collections hold constants, such as a fixed random projection
        variables = {name: one if name == "params" else jax.lax.stop_gradient(one) for name, one in variables.items()}
    with jax.default_matmul_precision(precision):
        return encoder.apply(variables, inputs)


def _draws_noise(encoder: Encoder, variables: Any, inputs: Any) -> bool:
    """Whether the outputs depend on a random mask, or on a draw for each row. A fixed random matrix is neither."""
    rows = jax.tree.map(lambda part: jax.ShapeDtypeStruct((PROBE_ROWS, *part.shape[1:]), part.dtype), inputs)
    equations, _ = live_parts(jax.make_jaxpr(lambda *given: encoder.apply(*given))(variables, rows).jaxpr)

    def shapes(atoms: Any) -> list[Any]:
        return [atom.aval for atom in atoms]

    return any(
        any(jnp.issubdtype(operand.dtype, jax.dtypes.prng_key) for operand in shapes(equation.invars))
        and any(drawn.dtype == bool or PROBE_ROWS in drawn.shape for drawn in shapes(equation.outvars))
        for equation in equations
    )
