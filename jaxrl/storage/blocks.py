"""Arrays too large for the host, which pass between a device and a file a block at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

BLOCK_BYTES = 16 * 2**20
LINGERING_BYTES = 2**18  # arrays up to this size may all be on the host at once

Block = tuple[slice, ...]  # a start and a stop for every axis


class Blocked(NamedTuple):
    """An array that is read on demand."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Block], np.ndarray]

    @classmethod
    def of(cls, array: "np.ndarray | jax.Array | Blocked") -> "Blocked":
        if isinstance(array, Blocked):
            return array
        if not isinstance(array, jax.Array) or array.nbytes <= BLOCK_BYTES:
            return cls(array.shape, array.dtype, lambda block: np.asarray(_on_host(array)[block]))
        return cls(array.shape, array.dtype, lambda block: np.asarray(_cut(array, _starts(block), _sizes(block))))

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def first_rows(self, count: int) -> "Blocked":
        return self._replace(shape=(count, *self.shape[1:]))

    def blocks(self) -> Iterator[Block]:
        """In the order of the array's bytes."""
        whole = tuple(slice(0, size) for size in self.shape)
        if self.nbytes <= BLOCK_BYTES:
            yield whole
            return
        row_bytes = [math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize for axis in range(len(self.shape))]
        axis = next(axis for axis, size in enumerate(row_bytes) if size <= BLOCK_BYTES)
        step, length = BLOCK_BYTES // row_bytes[axis], self.shape[axis]
        for outer in np.ndindex(*self.shape[:axis]):
            for first in range(0, length, step):
                yield *(slice(at, at + 1) for at in outer), slice(first, min(first + step, length)), *whole[axis + 1 :]

    def whole(self) -> np.ndarray:
        return self.read(tuple(slice(0, size) for size in self.shape))

    def load(self, sharding: jax.sharding.Sharding | None) -> np.ndarray | jax.Array:
        """On the host if it is tiny, and otherwise on the device."""
        if self.nbytes <= BLOCK_BYTES:
            whole = self.whole()
            return whole if self.nbytes <= LINGERING_BYTES else jax.block_until_ready(jax.device_put(whole, sharding))
        array = jnp.zeros(self.shape, self.dtype, device=sharding)
        for block in self.blocks():  # waiting, or the blocks would queue up on the host
            array = jax.block_until_ready(_paste(array, self.read(block), _starts(block)))
        return array


def gathered(sources: Sequence[Blocked], source: np.ndarray, row: np.ndarray) -> Blocked:
    """The array whose row `i` is `sources[source[i]][row[i]]`."""

    def read(block: Block) -> np.ndarray:
        found, row_bytes = np.empty(_sizes(block), dtype), math.prod(_sizes(block[1:])) * dtype.itemsize
        owners, rows = source[block[0]], row[block[0]]
        stretches = rows // max(1, BLOCK_BYTES // max(row_bytes, 1))  # rows that lie far apart are read apart
        for owner, stretch in np.unique(np.column_stack([owners, stretches]), axis=0):
            wanted = rows[is_here := (owners == owner) & (stretches == stretch)]
            first, last = int(wanted.min()), int(wanted.max())
            found[is_here] = sources[owner].read((slice(first, last + 1), *block[1:]))[wanted - first]
        return found

    dtype = sources[0].dtype
    return Blocked((len(row), *sources[0].shape[1:]), dtype, read)


def _on_host(array: np.ndarray | jax.Array) -> np.ndarray:
    """An accelerator's array keeps the copy that NumPy asks for, so a passing copy is asked instead."""
    if isinstance(array, jax.Array) and array.nbytes > LINGERING_BYTES:
        array = jax.device_put(array, array.sharding, may_alias=False)
    return np.asarray(array)


def _starts(block: Block) -> tuple[int, ...]:
    return tuple(part.start for part in block)


def _sizes(block: Block) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in block)


_cut = jax.jit(jax.lax.dynamic_slice, static_argnums=2)
_paste = jax.jit(jax.lax.dynamic_update_slice, donate_argnums=0)
