import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.data.replay import Batch, Cursor, Experience, Replay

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
def windows(replay, cursor, steps):
    return replay.window(replay.draw(KEY, cursor, 8_000), cursor, steps)


@pytest.mark.parametrize("prioritized", [False, True])
@pytest.mark.parametrize(("iterations", "oldest", "newest"), [(1, 1, 9), (3, 8, 27), (7, 44, 63)])
def test_windows_never_cross_the_write_head_or_read_an_empty_slot(iterations, oldest, newest, prioritized):
    window = jax.device_get(windows(*fill(20, 9, iterations, prioritized=prioritized), 3))
    assert set(window.action) == set(range(oldest, newest + 1))
    consecutive = window.action[:, None] + np.arange(3)
    np.testing.assert_array_equal(window.rewards, np.where(consecutive <= newest, consecutive, 0))
    np.testing.assert_array_equal(window.next_obs, np.minimum(window.action + 2, newest) + 0.5)


def test_draws_are_uniform_over_rows_and_copies_and_windows_stay_in_their_copy():
    window = jax.device_get(windows(*fill(4, 2, 3, num_envs=2), 3))
    ids, counts = np.unique(window.action, return_counts=True)
    assert ids.tolist() == [3, 4, 5, 6, 103, 104, 105, 106]
    np.testing.assert_allclose(counts, 1_000, rtol=0.12)
    np.testing.assert_array_equal(window.next_obs // 100, window.action // 100)


def test_n_step_returns_stop_at_either_end_and_only_a_termination_stops_the_bootstrap():
    replay, cursor = fill(20, 9, 1, terminated=[4], truncated=[6])
    batch = jax.jit(lambda: Batch.of(replay.window(jnp.arange(9), cursor, 3), 0.5))()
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
