"""The sets that observations and actions come from."""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxrl.core import keys
from jaxrl.core.errors import InputError
from jaxrl.core.settings import COUNT, Settings, require, static

ACTION_MASK = "action_mask"  # the entry of a Dict observation that marks the legal actions


class Space(Settings):
    """A set of values. Its bounds may be traced, since they can follow from swept physics."""

    def example(self) -> Any:
        """Zeros with the structure, shape and dtype of one value."""
        raise NotImplementedError

    def sample(self, key: Array) -> Any:
        """One value at random."""
        raise NotImplementedError

    def contains(self, value: Any) -> Array:
        """Whether one value lies in the set."""
        raise NotImplementedError


Kind = TypeVar("Kind", bound=Space)


def narrow(space: Space, kind: type[Kind]) -> Kind:
    """`space`, typed as the kind that it must be: `narrow(env.action_space, Discrete).n`."""
    if not isinstance(space, kind):
        raise InputError(f"This needs a {kind.__name__} space, not a {type(space).__name__} one.")
    return space


class Discrete(Space):
    """The integers from 0 to `n - 1`."""

    positional = ("n",)
    n: int = static(doc="Number of values.", within=COUNT)

    if TYPE_CHECKING:

        def __init__(self, n: int) -> None: ...

    def example(self) -> Array:
        return jnp.zeros((), jnp.int32)

    def sample(self, key: Array) -> Array:
        return keys.index_below(key, self.n)

    def contains(self, value: Any) -> Array:
        value = jnp.asarray(value)
        if value.shape != () or not jnp.issubdtype(value.dtype, jnp.integer):
            return jnp.asarray(False)
        return (value >= 0) & (value < self.n)


class MultiDiscrete(Space):
    """Vectors of integers, in which entry `i` runs from 0 to `nvec[i] - 1`."""

    positional = ("nvec",)
    nvec: tuple[int, ...] = static(doc="Number of values of each entry.", within=COUNT)

    if TYPE_CHECKING:

        def __init__(self, nvec: Sequence[int] | np.ndarray | Array) -> None: ...

    def convert(self, name: str, value: Any) -> Any:
        counts = np.asarray(value, object)
        require(counts.ndim == 1, f"MultiDiscrete takes a flat list of counts, such as [3, 5], not {value!r}.")
        return super().convert(name, counts.tolist())

    def validate(self) -> None:
        require(len(self.nvec) > 0, "MultiDiscrete needs the number of values of at least one entry.")

    def example(self) -> Array:
        return jnp.zeros(len(self.nvec), jnp.int32)

    def sample(self, key: Array) -> Array:
        return keys.index_below(key, jnp.array(self.nvec), (len(self.nvec),))

    def contains(self, value: Any) -> Array:
        value = jnp.asarray(value)
        if value.shape != (len(self.nvec),) or not jnp.issubdtype(value.dtype, jnp.integer):
            return jnp.asarray(False)
        return jnp.all((value >= 0) & (value < np.array(self.nvec)))


class Box(Space):
    """Arrays whose entries lie between `low` and `high`, which may be infinite.

    The bounds are broadcast against each other, and to `shape` when it is given.
    """

    low: Any
    high: Any
    shape: tuple[int, ...] = static((), "Shape of one value.", COUNT)
    dtype: str = static("float32", "Type of the entries.")

    def __init__(self, low: Any, high: Any, shape: tuple[int, ...] | None = None, dtype: Any = "float32") -> None:
        is_traced = any(isinstance(bound, jax.core.Tracer) for bound in jax.tree.leaves((low, high)))
        arrays: Any = jnp if is_traced else np
        try:
            lows, highs = arrays.asarray(low, dtype), arrays.asarray(high, dtype)
            shape = np.broadcast_shapes(lows.shape, highs.shape) if shape is None else shape
            lows, highs = arrays.broadcast_to(lows, shape), arrays.broadcast_to(highs, shape)
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"A Box's bounds must fit each other, its shape and its dtype: {error}") from None
        super().__init__(low=lows, high=highs, shape=shape, dtype=np.dtype(dtype).name)

    def validate(self) -> None:
        require(self.low <= self.high, "A Box's low must not exceed its high.")

    def example(self) -> Array:
        return jnp.zeros(self.shape, self.dtype)

    def sample(self, key: Array) -> Array:
        """Uniform where both bounds are finite; an open side reaches 2 beyond the other, or from -1 to 1."""
        unit = keys.uniform(key, self.shape)
        if not jnp.issubdtype(self.dtype, jnp.floating):
            unsigned = jax.dtypes.canonicalize_dtype(f"uint{8 * self.low.dtype.itemsize}")  # holds any distance
            low, high = self.low.astype(unsigned), self.high.astype(unsigned)
            return (low + (unit * ((high - low).astype(jnp.float32) + 1)).astype(unsigned)).astype(self.dtype)
        low = jnp.where(jnp.isfinite(self.low), self.low, jnp.where(jnp.isfinite(self.high), self.high - 2, -1))
        high = jnp.where(jnp.isfinite(self.high), self.high, low + 2)
        return self._between(low, high, 2 * unit - 1)

    def contains(self, value: Any) -> Array:
        value = jnp.asarray(value)
        is_fraction = jnp.issubdtype(value.dtype, jnp.floating) and not jnp.issubdtype(self.dtype, jnp.floating)
        if value.shape != self.shape or is_fraction:
            return jnp.asarray(False)
        return jnp.all((value >= self.low) & (value <= self.high))

    def from_unit(self, unit: Array) -> Array:
        """Stretch [-1, 1] over the bounds and clip to them. An unbounded entry is not stretched."""
        is_bounded = jnp.isfinite(self.low) & jnp.isfinite(self.high)
        low, high = jnp.where(is_bounded, self.low, -1), jnp.where(is_bounded, self.high, 1)
        return self._between(low, high, unit)

    def _between(self, low: Array, high: Array, unit: Array) -> Array:
        # Halved first, since the distance between the widest finite bounds overflows.
        value = (low / 2 + high / 2) + unit * (high / 2 - low / 2)
        value = value if jnp.issubdtype(self.dtype, jnp.floating) else jnp.round(value)
        return jnp.clip(value, self.low, self.high).astype(self.dtype)


class Dict(Space):
    """Dictionaries with a space for each name. In an observation, the entry `action_mask` marks the legal actions."""

    positional = ("spaces",)
    spaces: dict[str, Space]

    if TYPE_CHECKING:

        def __init__(self, spaces: dict[str, Space]) -> None: ...

    def validate(self) -> None:
        parts = self.spaces.values() if isinstance(self.spaces, dict) else ()
        require(
            len(parts) > 0 and all(isinstance(part, Space) for part in parts),
            "A Dict takes a dictionary of one or more spaces, each a jaxrl.Box, Discrete, MultiDiscrete or Dict.",
        )

    def example(self) -> dict[str, Any]:
        return {name: space.example() for name, space in self.spaces.items()}

    def sample(self, key: Array) -> dict[str, Any]:
        names = sorted(self.spaces)
        return {name: self.spaces[name].sample(k) for name, k in zip(names, jax.random.split(key, len(names)))}

    def contains(self, value: Any) -> Array:
        if not isinstance(value, dict) or value.keys() != self.spaces.keys():
            return jnp.asarray(False)
        return functools.reduce(jnp.logical_and, (space.contains(value[name]) for name, space in self.spaces.items()))
