import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxrl.core import keys

SIZE = 2**18
UNLIKELY = 1e-5


def by_seed(draw):
    return jax.vmap(lambda seed: draw(keys.seed_key(seed)))(jnp.arange(SIZE))


def by_fold(key):
    return jax.vmap(lambda index: keys.uniform(jax.random.fold_in(key, index)))(jnp.arange(SIZE))


STREAMS = {
    "one key": lambda: keys.uniform(keys.seed_key(0), (SIZE,)),
    "consecutive seeds": lambda: by_seed(keys.uniform),
    "consecutive iterations": lambda: by_fold(keys.split(keys.seed_key(0))[1]),
    "copies": lambda: jax.vmap(keys.uniform)(jax.random.split(keys.seed_key(0), SIZE)),
}


@pytest.mark.parametrize("stream", STREAMS)
def test_draws_are_uniform_alone_and_in_runs_of_three(stream):
    draws = np.asarray(STREAMS[stream]())
    assert stats.kstest(draws, "uniform").pvalue > UNLIKELY
    for digits in (draws * 16, draws * 2**23 % 16):  # the highest bits, then the lowest
        cells = digits[: SIZE // 3 * 3].astype(int).reshape(-1, 3) @ [256, 16, 1]
        assert UNLIKELY < stats.chisquare(np.bincount(cells, minlength=4096)).pvalue < 1 - UNLIKELY


def test_neighbouring_seeds_and_sibling_keys_are_uncorrelated():
    seeds = [by_fold(keys.split(keys.seed_key(seed))[1]) for seed in range(4)]
    siblings = [by_seed(lambda key, child=child: keys.uniform(keys.split(key, 4)[child])) for child in range(4)]
    for streams in (seeds, siblings):
        assert np.abs(np.corrcoef(streams) - np.eye(4)).max() < 5 / SIZE**0.5


def test_children_never_collide():
    children = jax.vmap(lambda seed: jax.random.split(keys.seed_key(seed), 512))(jnp.arange(512))
    assert len(np.unique(np.asarray(jax.random.key_data(children)).view(np.uint64))) == 512**2


def test_a_seed_means_the_same_as_a_jax_key_of_that_seed():
    assert keys.uniform(keys.fast_key(jax.random.key(7))) == keys.uniform(keys.seed_key(7))
    assert keys.uniform(keys.fast_key(jax.random.PRNGKey(7))) == keys.uniform(keys.seed_key(7))


def test_index_below_covers_its_range_evenly():
    counts = np.bincount(keys.index_below(keys.seed_key(0), 7, (70_000,)))
    assert len(counts) == 7
    assert stats.chisquare(counts).pvalue > UNLIKELY


def test_keys_keep_the_bits_that_stored_runs_resume_with():
    grandchild = keys.split(keys.split(keys.seed_key(7))[1], 3)[2]
    assert jax.random.key_data(grandchild).tolist() == [2729256283, 2776185681]
