import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

from jaxrl.nn.parameters import Optimizer, Parameters

TREE = {"kernel": jnp.arange(6.0).reshape(2, 3), "bias": jnp.array([1.0, -1.0, 0.5])}


@pytest.mark.parametrize("factory", [None, optax.lamb])
def test_steps_on_the_flat_vector_equal_optax_on_the_tree(factory):
    ours, theirs = Optimizer(0.1, 2.0, factory), optax.chain(optax.clip_by_global_norm(2), (factory or optax.adam)(0.1))
    params, tree = Parameters.pack(TREE), TREE
    state, their_state = ours.init(params), theirs.init(tree)
    for scale in (0.01, 1.0, -0.3):
        gradient = jax.tree.map(lambda leaf, scale=scale: scale * (leaf + 1.5), TREE)
        params, state = ours.step(params, state, gradient)
        change, their_state = theirs.update(gradient, their_state, tree)
        tree = optax.apply_updates(tree, change)
    for name in TREE:
        np.testing.assert_allclose(params.tree[name], tree[name], atol=1e-5)


def test_a_disabled_step_changes_nothing():
    optimizer, params = Optimizer(0.1), Parameters.pack(TREE)
    before = params, optimizer.init(params)
    after = optimizer.step(*before, TREE, enabled=jnp.asarray(False))
    assert all(map(np.array_equal, jax.tree.leaves(before), jax.tree.leaves(after)))


def test_an_overflowed_gradient_shows_as_nan_rather_than_freezing_the_run():
    optimizer, params = Optimizer(0.1, 1.0), Parameters.pack(TREE)
    moved, _ = optimizer.step(params, optimizer.init(params), jax.tree.map(lambda leaf: leaf + 1e30, TREE))
    assert jnp.isnan(moved.vector).all()


def test_moving_toward_other_parameters_is_exact_at_both_ends():
    first, second = Parameters.pack(jnp.array([0.1, 1e8])), Parameters.pack(jnp.array([0.7, 1e-8]))
    assert first.polyak_update(second, 0) == first
    assert first.polyak_update(second, 1) == second
    assert first.polyak_update(second, 0.5).vector[0] == pytest.approx(0.4)


def test_a_step_has_a_finite_derivative_where_the_gradient_is_zero():
    def moved(gradient):
        optimizer, params = Optimizer(0.1, 1.0), Parameters.pack(jnp.ones(2))
        return optimizer.step(params, optimizer.init(params), gradient * jnp.array([0.0, 1.0]))[0].vector.sum()

    for derivative in (jax.jacfwd(moved), jax.jacrev(moved)):
        assert np.isfinite(jax.jit(jax.vmap(derivative))(jnp.array([0.0, 0.5]))).all()
