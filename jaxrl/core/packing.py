"""Many small arrays side by side in one, so that a sample is one gather rather than one for each field."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxrl.core.settings import Settings, static

MAX_PACKED_SIZE = 32  # a larger field, such as an image, stays apart and keeps its compact dtype
# With this bit flipped, an integer's bits are those of an ordinary float, and not of one that hardware flushes to 0.
EXPONENT_BIT = np.uint32(0x40000000)


class Packed(Settings):
    """A pytree whose leaves share their leading axes. Index it leaf by leaf, then `unpack`."""

    words: Array  # [..., word]: the small fields as float32, so that derivatives pass through those that are floats
    large: list[Array]
    layout: Any = static()

    @classmethod
    def pack(cls, tree: Any, leading_axes: int) -> "Packed":
        leaves, structure = jax.tree.flatten(tree)
        fields = tuple((leaf.shape[leading_axes:], leaf.dtype) for leaf in leaves)
        small = [leaf for leaf, field in zip(leaves, fields) if is_small(*field)]
        columns = [_to_words(leaf).reshape(*leaf.shape[:leading_axes], -1) for leaf in small]
        words = jnp.concatenate(columns, axis=-1) if columns else jnp.zeros((*leaves[0].shape[:leading_axes], 0))
        large = [leaf for leaf, field in zip(leaves, fields) if not is_small(*field)]
        return cls(words=words, large=large, layout=(structure, fields))

    def unpack(self) -> Any:
        structure, fields = self.layout
        leaves, large, start = [], iter(self.large), 0
        for shape, dtype in fields:
            if is_small(shape, dtype):
                words = self.words[..., start : (start := start + math.prod(shape))]
                leaves.append(_from_words(words, dtype).reshape(*words.shape[:-1], *shape))
            else:
                leaves.append(next(large))
        return structure.unflatten(leaves)


def is_small(shape: tuple[int, ...], dtype: Any) -> bool:
    return math.prod(shape) <= MAX_PACKED_SIZE and (dtype.itemsize == 4 or dtype == jnp.bool_)


def _to_words(leaf: Array) -> Array:
    if leaf.dtype == jnp.float32:
        return leaf
    bits = leaf.astype(jnp.uint32) if leaf.dtype == jnp.bool_ else lax.bitcast_convert_type(leaf, jnp.uint32)
    return lax.bitcast_convert_type(bits ^ EXPONENT_BIT, jnp.float32)


def _from_words(words: Array, dtype: Any) -> Array:
    if dtype == jnp.float32:
        return words
    bits = lax.bitcast_convert_type(words, jnp.uint32) ^ EXPONENT_BIT
    return bits != 0 if dtype == jnp.bool_ else lax.bitcast_convert_type(bits, dtype)
