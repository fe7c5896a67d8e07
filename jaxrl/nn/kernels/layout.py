"""How a network and a batch are padded, laid out in memory and divided among a card's blocks."""

from collections.abc import Sequence
from typing import Any, NamedTuple

CHUNK = 64  # rows of one tensor-core product; hidden layers are padded to a multiple of it
NARROW = 8  # inputs and outputs are padded to a multiple of this
MULTIPROCESSORS = 132
# Beyond these, a tile of two chunks would spill registers, or leave room for only one block on a multiprocessor.
WIDEST_FOR_LONG_TILES, BYTES_FOR_LONG_TILES = 128, 110 * 1024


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
    blocks: int = 1  # for each run
    steps: int = 1  # tiles that each block takes, one after another

    @classmethod
    def of(cls, sizes: Sequence[int], batch: int, runs: int = 1) -> "Layout":
        """For a network whose inputs, hidden layers and outputs have these `sizes`."""
        hidden = tuple(round_up(size, CHUNK) for size in sizes[1:-1])
        layout = cls(round_up(sizes[0], NARROW), hidden, round_up(sizes[-1], NARROW), 2 * CHUNK)
        if batch <= CHUNK or max(hidden) > WIDEST_FOR_LONG_TILES or layout.shared_bytes > BYTES_FOR_LONG_TILES:
            layout = layout._replace(tile=CHUNK)
        # Each block writes gradients of its own, so a run is split only as far as it takes to fill the card.
        tiles = -(-batch // layout.tile)
        steps = -(-tiles // min(tiles, -(-2 * MULTIPROCESSORS // runs)))
        return layout._replace(blocks=-(-tiles // steps), steps=steps)

    @property
    def padded_batch(self) -> int:
        return self.blocks * self.steps * self.tile

    @property
    def shared_bytes(self) -> int:
        """The most shared memory that a block's buffers take: those of a backward pass with every gradient."""
        return 4 * (self.tile * (self.inputs + sum(self.hidden) + self.outputs) + self.hidden[0] * self.inputs)
