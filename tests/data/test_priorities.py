import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.core import keys
from jaxrl.data.priorities import Priorities, importance_weights, priority_of

draw = jax.jit(lambda tree: tree.draw(keys.seed_key(1), 200_000))
assign = jax.jit(Priorities.assign)


def test_sums_do_not_drift_over_100_000_updates():
    used = 700

    def churn(tree, key):
        slot_key, size_key = keys.split(key)
        return tree.assign(keys.index_below(slot_key, used, (4,)), 1e6 ** keys.uniform(size_key, (4,))), None

    tree, _ = jax.lax.scan(churn, Priorities.empty(1_000), jax.random.split(keys.seed_key(0), 25_000))
    # Tiny next to what the sums once held, so that any rounding left in them would outweigh these.
    wanted = 1e-3 * (1 + np.arange(used, dtype=np.float32) // 100)
    tree, _ = jax.lax.scan(
        lambda tree, step: (tree.assign(*step), None), tree, (jnp.arange(used).reshape(-1, 4), wanted.reshape(-1, 4))
    )
    counts = np.bincount(draw(tree))
    assert len(counts) == used
    expected = counts.sum() * wanted / wanted.sum()
    assert ((counts - expected) ** 2 / expected).sum() < used + 4 * np.sqrt(2 * used)  # a χ² test, at four deviations


@pytest.mark.parametrize("slots", [1, 9])
def test_only_a_slot_with_a_priority_is_drawn(slots):
    tree = assign(Priorities.empty(slots), jnp.array([slots - 1]), jnp.array([1e-6]))
    assert set(np.asarray(draw(tree))) == {slots - 1}


def test_a_slot_named_twice_takes_the_higher_and_new_slots_take_the_highest_ever():
    tree = assign(Priorities.empty(9), jnp.array([0, 0, 0]), jnp.array([2.0, 7.0, 3.0]))
    assert tree.levels[0][0, 0] == 7
    tree = assign(tree, jnp.array([0]), jnp.array([0.5]))
    tree = jax.jit(Priorities.admit)(tree, jnp.array([8]))
    assert tree.of(jnp.array([0, 8])).tolist() == [0.5, 7]


def test_priorities_and_weights_by_hand():
    np.testing.assert_allclose(priority_of(jnp.array([-4.0, 9.0, 0.0]), 0.5), [2, 3, 1e-3], rtol=1e-5)
    np.testing.assert_allclose(importance_weights(jnp.array([2.0, 8.0, 32.0]), 0.5), [1, 0.5, 0.25], rtol=1e-6)
