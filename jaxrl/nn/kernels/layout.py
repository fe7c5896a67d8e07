"""How a network and a batch are padded, laid out in memory and divided among a card's blocks."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

CHUNK = 64  # rows of one tensor-core product; hidden layers are padded to a multiple of it
NARROW = 8  # inputs and outputs are padded to a multiple of this
MULTIPROCESSORS = 132
SHARED_BYTES = 220 * 1024  # of the 227 kB that a block can have; the compiler takes some too


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


class Wanted(NamedTuple):
    """The gradients that a backward pass must give."""

    params: bool = True
    inputs: bool = True


class Weights(NamedTuple):
    """A network's padded parameters, as arrays or as a kernel's references to them.

    The small ones are joined, so that padding them costs one launch. The large ones seldom need padding, and stay
    apart so that no loop around the network copies them.
    """

    ends: Any  # a column for each hidden unit; the rows are the first kernel, the last transposed, and the biases
    inner: tuple[Any, ...]  # the kernels between hidden layers


class Layout(NamedTuple):
    """The padded sizes of a network, and of the tiles into which its batch is cut."""

    inputs: int
    hidden: tuple[int, ...]
    outputs: int
    tile: int  # rows of the batch that a block works on at once
    blocks: int  # for each run
    steps: int  # tiles that each block takes, one after another

    @classmethod
    def of(cls, sizes: Sequence[int], batch: int, runs: int | None = None) -> "Layout":
        """For a network whose inputs, hidden layers and outputs have these `sizes`, with a block for each tile.

        Each block of a backward pass writes gradients of its own, so given the number of `runs`, a batch is split
        only as far as it takes to fill the card.
        """
        inputs, outputs = round_up(sizes[0], NARROW), round_up(sizes[-1], NARROW)
        hidden = tuple(round_up(size, CHUNK) for size in sizes[1:-1])

        def cut(tile: int) -> Layout:
            tiles = math.ceil(batch / tile)
            steps = 1 if runs is None else math.ceil(tiles / math.ceil(2 * MULTIPROCESSORS / runs))
            return cls(inputs, hidden, outputs, tile, math.ceil(tiles / steps), steps)

        # A long tile halves the work on the weights. In a loop or with more units it would spill registers, and with
        # more shared memory it would leave a block alone on its multiprocessor.
        long = cut(2 * CHUNK)
        fits = long.steps == 1 and sum(hidden) <= 2 * CHUNK and long.shared_bytes <= SHARED_BYTES // 2
        return long if fits and batch > CHUNK else cut(CHUNK)

    @property
    def padded_batch(self) -> int:
        return self.blocks * self.steps * self.tile

    @property
    def shared_bytes(self) -> int:
        """The most shared memory that a block's buffers take: those of a backward pass with every gradient."""
        return 4 * (self.tile * (self.inputs + sum(self.hidden) + self.outputs) + self.hidden[0] * self.inputs)
