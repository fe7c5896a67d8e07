import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.rl import tables


@jax.jit
def moved(values, cells, targets, where=None):
    return tables.Table(values, None, 0.5, None).update_to(cells, targets, where).values


def test_a_thousand_copies_in_one_cell_take_one_step_in_any_order():
    for order in (np.arange(1000), np.random.default_rng(0).permutation(1000)):
        targets = np.repeat([0.0, 2.0], 500)[order]
        np.testing.assert_allclose(moved(np.zeros(2), np.zeros(1000, int), targets), [0.5, 0], atol=1e-5)


# One size for each way of counting collisions.
@pytest.mark.parametrize(("copies", "size"), [(1, 4), (8, 100), (200, 100), (200, 200_000)])
def test_each_cell_moves_toward_the_mean_of_its_marked_targets(copies, size):
    random = np.random.default_rng(1)
    cells, targets = size - 1 - random.integers(4, size=copies), random.normal(size=copies)
    for where in (random.random(copies) < 0.6, np.ones(copies, bool), np.zeros(copies, bool)):
        expected = np.zeros(size)
        for cell in set(cells[where]):
            expected[cell] = targets[where & (cells == cell)].mean() / 2
        np.testing.assert_allclose(moved(np.zeros(size), cells, targets, where), expected, atol=1e-6)


@pytest.mark.parametrize("copies", [1, 3])
def test_steps_of_one_over_n_give_the_plain_mean(copies):
    def add(table, target):
        return table.update_to(jnp.ones(copies, int), target), None

    targets = np.random.default_rng(2).normal(size=(50, copies))
    table, _ = jax.lax.scan(add, tables.Table(jnp.full(2, 9.0), jnp.zeros(2), 1.0, 1.0), targets)
    np.testing.assert_allclose(table.values, [9, targets.mean()], atol=1e-5)
    np.testing.assert_array_equal(table.updates, [0, 50])


@pytest.mark.parametrize("copies", [7, 300])
@pytest.mark.parametrize("is_partial", [False, True])
def test_an_accelerator_writes_each_cell_once_and_agrees_with_a_cpu(monkeypatch, copies, is_partial):
    random = np.random.default_rng(0)
    table, cells, changes = random.normal(size=(3, 2)), random.integers(1, 6, copies), random.normal(size=copies)
    arguments = table, cells, changes, random.random(copies) < 0.5 if is_partial else None
    expected = jax.jit(tables.add_mean)(*arguments)
    monkeypatch.setattr(tables, "on_cpu", lambda: False)
    traced = jax.jit(lambda *given: tables.add_mean(*given)).trace(*arguments)
    assert "unique_indices=True" in str(traced.jaxpr) and "unique_indices=False" not in str(traced.jaxpr)
    np.testing.assert_allclose(traced.lower().compile()(*arguments), expected, atol=1e-6)
