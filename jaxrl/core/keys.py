"""A random generator cheap enough to run inside a stepping loop.

JAX's Threefry is a loop of its own on CPU, and costs more than a gridworld step. This generator is a few
integer operations that fuse into the kernel that uses them. Its keys work with `jax.random` as usual.
"""

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import define_prng_impl

from jaxrl.core.errors import InputError

GOLDEN = np.uint32(0x9E3779B9)  # 2**32 divided by the golden ratio: consecutive counters land far apart


def mix(word: Array) -> Array:
    """A bijection on uint32 in which every input bit flips half the output bits (Wellons' lowbias32 constants)."""
    word = (word ^ (word >> 16)) * np.uint32(0x7FEB352D)
    word = (word ^ (word >> 15)) * np.uint32(0x846CA68B)
    return word ^ (word >> 16)


def _counters(shape: tuple[int, ...]) -> Array:
    return jnp.arange(math.prod(shape), dtype=jnp.uint32).reshape(shape)


def _keyed(words: Array, counter: Array) -> Array:
    return words[0] ^ mix(words[1] + GOLDEN * (counter + 1))


def _opaque(word: Array) -> Array:
    """`word` itself, as its maximum with a smaller number, which the compiler cannot see through.

    To learn if a value is the same throughout a loop, LLVM's vectoriser walks every path of plain arithmetic that leads
    to it. Each split of a key multiplies those paths by a hundred, so a few can take hours. A maximum ends the walk.
    """
    return jnp.maximum(word, (word >> 1) ^ (word >> 2))


def _fold_in(words: Array, counter: Array | int) -> Array:
    # Two Feistel rounds: distinct parents, or distinct counters, never give the same child.
    first = _keyed(words, jnp.asarray(counter).astype(jnp.uint32))
    # The opaque word is ready long before the mixed one, so nothing waits for it.
    return jnp.stack([first, _opaque(words[1]) ^ mix(first + GOLDEN)], axis=-1)


def _random_bits(words: Array, width: int, shape: tuple[int, ...]) -> Array:
    if width == 64:
        halves = _random_bits(words, 32, (2, *shape)).astype(jnp.uint64)
        return (halves[0] << 32) | halves[1]
    return mix(_keyed(words, _counters(shape))).astype(f"uint{width}")


_FAST = define_prng_impl(
    key_shape=(2,),
    seed=lambda seed: jnp.stack([jnp.uint32(0), seed.astype(jnp.uint32)]),
    split=lambda words, shape: _fold_in(words, _counters(shape)),
    random_bits=_random_bits,
    fold_in=_fold_in,
    name="jaxrl",
    tag="jaxrl",
)


def require_key(key: object) -> None:
    if isinstance(key, int | np.integer):
        raise InputError(f"A key is not a seed; pass jax.random.key({key}).")


def fast_key(key: Array) -> Array:
    """Any JAX key, or array of keys, as a key of the cheap generator."""
    require_key(key)
    words = jax.random.key_data(key)
    pairs = [words[..., start : start + 2] for start in range(0, words.shape[-1], 2)]
    return jax.random.wrap_key_data(functools.reduce(lambda a, b: mix(a) ^ b, pairs), impl=_FAST)


def standard_key(key: Array) -> Array:
    """A cheap key as a Threefry key, which some samplers insist on (`jax.random.poisson`)."""
    return jax.random.wrap_key_data(jax.random.key_data(key), impl="threefry2x32")


def seed_key(seed: Array | int) -> Array:
    """The cheap key with the same bits as `jax.random.key(seed)`."""
    return jax.random.key(jnp.asarray(seed, jnp.uint32), impl=_FAST)


def uniform(key: Array, shape: tuple[int, ...] = ()) -> Array:
    """Uniform float32 draws from [0, 1), the same whether or not JAX's 64-bit mode is on."""
    return jax.random.uniform(key, shape, jnp.float32)


def index_below(key: Array, count: Array | int, shape: tuple[int, ...] = ()) -> Array:
    """Uniform int32 draws from `range(count)`, at half the cost of `randint` for a bias of count / 2**32."""
    return (jax.random.bits(key, shape, jnp.uint32) % jnp.asarray(count, jnp.uint32)).astype(jnp.int32)


def split(key: Array, count: int = 2) -> list[Array]:
    """The keys of `jax.random.split`, never gathered in one array, which would stop their arithmetic from fusing."""
    return [jax.random.fold_in(key, index) for index in range(count)]
