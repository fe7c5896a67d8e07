"""Float32 products on tensor cores, which multiply bfloat16.

Each operand is split into a high and a low bfloat16 part, which together keep 16 bits where TF32 keeps 11. A product
is the sum of the parts' products, accumulated in float32.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import mosaic_gpu as plgpu

Ref = Any  # Pallas has no public type for a view of a reference
Operand = Any  # an array in registers, or a reference to shared memory


class Parts(NamedTuple):
    """A matrix as `high + low`, in registers or in shared memory."""

    high: Operand
    low: Operand

    def rows(self, rows: slice) -> "Parts":
        return Parts(self.high.at[rows], self.low.at[rows])

    def transposed(self) -> "Parts":
        return Parts(transposed(self.high), transposed(self.low))

    def load(self) -> Array:
        high, low = (plgpu.load(part, layout=plgpu.Layout.WGMMA).astype(jnp.float32) for part in self)
        return high + low

    def store(self, values: "Parts") -> None:
        """Tensor cores see these values only after `plgpu.commit_smem`."""
        self.high[...], self.low[...] = values


def shared(*shape: int) -> Any:
    """A buffer in shared memory. Operands of a product need the same swizzle, and only this one fits a size of 16."""
    transforms = plgpu.TilingTransform((8, 16)), plgpu.SwizzleTransform(32)  # type: ignore[abstract]
    return plgpu.SMEM(shape, jnp.bfloat16, transforms=transforms)


def split(values: Array) -> Parts:
    # A mask, since converting to bfloat16 and back takes several times the instructions.
    high = lax.bitcast_convert_type(lax.bitcast_convert_type(values, jnp.int32) & -(2**16), jnp.float32)
    return Parts(high.astype(jnp.bfloat16), (values - high).astype(jnp.bfloat16))


def transposed(ref: Ref) -> Ref:
    return ref.transpose((1, 0))


def load(ref: Ref) -> Array:
    """A matrix from device memory, as tensor cores hold it in registers."""
    return plgpu.load(ref, layout=plgpu.Layout.WGMMA, optimized=False)


def load_transposed(ref: Ref) -> Array:
    values = plgpu.load(transposed(ref), layout=plgpu.Layout.WGMMA_TRANSPOSED, optimized=False)
    return plgpu.layout_cast(values, plgpu.Layout.WGMMA)


def product(left: Parts, right: Parts) -> Array:
    """`left @ right`, without the product of the low parts, which is below their rounding."""
    return _sum_of_products([(left.low, right.high), (left.high, right.low), (left.high, right.high)])


# A narrow operand has both its parts in one buffer, since a product needs an inner size of 16 and it may have only 8.


def product_with_stacked(left: Array, right: Ref) -> Array:
    """`left @ right`, where the rows of `right` are its high part and then its low part."""
    high, low = split(left)
    return _sum_of_products([(jnp.concatenate([part, part], axis=1), right) for part in (low, high)])


def product_with_adjoined(left: Parts, right: Ref) -> Array:
    """`left @ right`, where the columns of `right` are its high part and then its low part."""
    halves, columns = _sum_of_products([(left.low, right), (left.high, right)]), right.shape[1] // 2
    return halves[:, :columns] + halves[:, columns:]


def _sum_of_products(pairs: Sequence[tuple[Operand, Ref]]) -> Array:
    def accumulate(total: Ref) -> Array:
        for left, right in pairs:
            plgpu.wgmma(total, left, right)
        return total[...]

    return pl.run_scoped(accumulate, plgpu.ACC((pairs[0][0].shape[0], pairs[0][1].shape[1]), jnp.float32))
