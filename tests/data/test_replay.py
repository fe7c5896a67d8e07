import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.data import Cursor, Experience, Replay

KEY = jax.random.key(0)


def numbered(ids, terminated=(), truncated=()):
    """Transitions that each lead from their id to id + 0.5, and pay their id."""
    number = jnp.asarray(ids, jnp.float32)
    return Experience(number, ids, number, number + 0.5, np.isin(ids, terminated), np.isin(ids, truncated))


def fill(rows, steps, iterations, num_envs=1, prioritized=False, **ends):
    """A buffer whose first column got the ids 1, 2, 3 and so on; each further column's are 100 higher."""
    replay = Replay.empty(jax.tree.map(jnp.asarray, numbered(np.int32(0))), rows, num_envs, prioritized)
    for iteration in range(iterations):
        cursor = cursor_at(iteration, steps, rows)
        ids = iteration * steps + np.arange(1, steps + 1)[:, None] + 100 * np.arange(num_envs)
        replay = jax.jit(Replay.write)(replay, cursor, numbered(ids.astype(np.int32), **ends))
    return replay, cursor


cursor_at = jax.jit(Cursor.at, static_argnums=(1, 2))


@functools.partial(jax.jit, static_argnums=2)
def batches(replay, cursor, steps):
    return replay.batch(replay.draw(KEY, cursor, 8_000), cursor, steps, 0.5)


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize(("iterations", "oldest", "newest"), [(1, 1, 9), (3, 8, 27), (7, 44, 63)])
def test_windows_never_cross_the_write_head_or_read_an_empty_slot(iterations, oldest, newest, prioritized):
    batch = jax.device_get(batches(*fill(20, 9, iterations, prioritized=prioritized), 3))
    assert set(batch.action) == set(range(oldest, newest + 1))
    consecutive = batch.action[:, None] + np.arange(3)
    np.testing.assert_array_equal(batch.reward, np.where(consecutive <= newest, consecutive, 0) @ [1, 0.5, 0.25])
    np.testing.assert_array_equal(batch.next_obs, np.minimum(batch.action + 2, newest) + 0.5)


def test_draws_are_uniform_over_rows_and_copies_and_windows_stay_in_their_copy():
    batch = jax.device_get(batches(*fill(4, 2, 3, num_envs=2), 3))
    ids, counts = np.unique(batch.action, return_counts=True)
    assert ids.tolist() == [3, 4, 5, 6, 103, 104, 105, 106]
    np.testing.assert_allclose(counts, 1_000, rtol=0.12)
    np.testing.assert_array_equal(batch.next_obs // 100, batch.action // 100)


def test_n_step_returns_stop_at_either_end_and_only_a_termination_stops_the_bootstrap():
    replay, cursor = fill(20, 9, 1, terminated=[4], truncated=[6])
    batch = jax.jit(lambda: replay.batch(jnp.arange(9), cursor, 3, 0.5))()
    # From 1: 1 + 2/2 + 3/4. From 3: 3 + 4/2, and the end. From 5: 5 + 6/2, and the time limit. 9 is the newest.
    np.testing.assert_allclose(batch.reward, [2.75, 4.5, 5, 4, 8, 6, 13.25, 12.5, 9])
    np.testing.assert_allclose(batch.discount, [0.125, 0.125, 0.25, 0.5, 0.25, 0.5, 0.125, 0.25, 0.5])
    np.testing.assert_array_equal(batch.next_obs, [3.5, 4.5, 4.5, 4.5, 6.5, 6.5, 9.5, 9.5, 9.5])
    np.testing.assert_array_equal(batch.terminated, [0, 1, 1, 1, 0, 0, 0, 0, 0])


def test_the_cursor_holds_when_the_step_count_passes_32_bits():
    iteration = 2**31 - 5_000
    cursor = cursor_at(iteration, 9, 20)
    assert cursor.written.tolist() == [(iteration * 9 + step) % 20 for step in range(9)]
    assert cursor.filled == 20


def test_derivatives_reach_what_was_stored():
    def replayed(scale):
        steps = numbered(np.int32([[1], [2]]))
        blank = Replay.empty(jax.tree.map(jnp.asarray, numbered(np.int32(0))), 2, 1)
        return blank.write(Cursor.at(0, 2, 2), steps._replace(obs=scale * steps.obs)).read(jnp.array([1, 1])).obs.sum()

    assert jax.jit(jax.jacfwd(replayed))(1.0) == jax.jit(jax.jacrev(replayed))(1.0) == 4


def test_integers_of_any_size_come_back_exactly():
    ids = np.int32([[0], [1], [-1], [2**24 + 1], [2**30], [2**31 - 1], [-(2**31)]])
    blank = Replay.empty(jax.tree.map(jnp.asarray, numbered(np.int32(0))), 7, 1)
    stored = jax.jit(lambda steps: blank.write(Cursor.at(0, 7, 7), steps).read(jnp.arange(7)))(numbered(ids))
    np.testing.assert_array_equal(stored.action, ids[:, 0])
