import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxrl.core import keys, trees
from jaxrl.data import permutation, scan_minibatches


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
        return (count + 1, seen.at[count].set(jnp.where(agrees, batch["id"], -1))), {"id": batch["id"]}

    blank, rollout = (0, jnp.zeros((6, 8), int)), trees.take(samples, None)
    (count, seen), metrics = scan_minibatches(record, blank, rollout, keys.seed_key(0), 2, 3)
    assert metrics == {"id": 11.5}
    epochs = np.asarray(seen).reshape(2, 24)
    assert count == 6
    assert (np.sort(epochs) == np.arange(24)).all()
    assert (epochs[0] != epochs[1]).any()


def test_sequences_come_whole_and_in_order():
    def record(count, batch):
        steps = batch.reshape(3, 2)
        return count + 1, {"in_order": (jnp.diff(steps, axis=0) == 4).all(), "copy": steps[0]}

    rollout = jnp.arange(12).reshape(3, 4)
    count, metrics = scan_minibatches(record, 0, rollout, keys.seed_key(0), 3, 2, sequences=True)
    assert (count, metrics) == (6, {"in_order": 1, "copy": 1.5})


def test_an_array_that_the_update_never_reads_is_never_gathered():
    def total(batch):
        return scan_minibatches(lambda total, rows: (total + rows["a"].sum(), {}), 0.0, batch, keys.seed_key(0), 1, 2)

    read = {"a": jnp.ones((8, 8))}
    costs = [
        jax.jit(total).lower(batch).compile().cost_analysis() for batch in (read, read | {"b": jnp.ones((8, 8, 9))})
    ]
    assert costs[0]["bytes accessed"] == costs[1]["bytes accessed"]
