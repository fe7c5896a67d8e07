import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxrl.core import keys
from jaxrl.data.minibatches import for_each_minibatch, permutation


def orders(size, count):
    return np.asarray(jax.jit(jax.vmap(lambda key: permutation(key, size)))(jax.random.split(keys.seed_key(0), count)))


@pytest.mark.parametrize("size", [1, 7, 26, 512, 896])
def test_a_shuffle_holds_every_index_once(size):
    assert (np.sort(orders(size, 8)) == np.arange(size)).all()


@pytest.mark.parametrize("size", [128, 500])
def test_places_are_uniform_and_neighbours_part_as_often_as_chance_has_it(size):
    place = np.argsort(orders(size, 20_000))
    assert stats.chisquare(np.bincount(place[:, 3], minlength=size)).pvalue > 1e-4
    minibatch, chance = place // (size // 4), (size / 4 - 1) / (size - 1)
    for gap in (1, 4, 16, 25):
        assert (minibatch[:, 0] == minibatch[:, gap]).mean() == pytest.approx(chance, abs=0.015)


def test_each_epoch_sees_every_sample_once_in_a_new_order_with_its_fields_together():
    samples = {"id": jnp.arange(24), "half": jnp.arange(24) / 2, "image": jnp.tile(jnp.arange(24)[:, None], 100)}

    def record(carry, batch):
        count, seen = carry
        agrees = (batch["half"] * 2 == batch["id"]) & (batch["image"][:, 50] == batch["id"])
        return count + 1, seen.at[count].set(jnp.where(agrees, batch["id"], -1))

    count, seen = for_each_minibatch(record, (0, jnp.zeros((6, 8), int)), samples, keys.seed_key(0), 2, 3)
    epochs = np.asarray(seen).reshape(2, 24)
    assert count == 6
    assert (np.sort(epochs) == np.arange(24)).all()
    assert (epochs[0] != epochs[1]).any()
