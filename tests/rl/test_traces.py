"""Each trace against its definition, with every step in a cell of its own, so that a cell ends up at its return."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxrl.rl.tables import Table
from jaxrl.rl.traces import UNROLLED_STEPS, EligibilityTrace, MonteCarloTrace, NStepTrace, TDStep

GAMMA, STEPS, COPIES = 0.9, 300, 2


def learn_all(trace, experiences, cells, learn, learning_rate=1.0):
    def step(carry, now):
        return learn(*carry, *now), None

    first = trace, Table(jnp.zeros(cells), None, learning_rate, None)
    return np.asarray(jax.lax.scan(step, first, (experiences, jnp.arange(len(experiences.cell))))[0][1].values)


@pytest.fixture(scope="module")
def steps():
    """Episodes that end both ways, and actions of which some are not greedy. Every value so far is 0."""
    random, shape = np.random.default_rng(0), (STEPS, COPIES)
    reward, best = random.normal(size=shape), random.random(shape) * (random.random(shape) < 0.1)
    terminated, truncated = random.random((2, *shape)) < 0.04
    target = reward + GAMMA * ~terminated * random.normal(size=shape)
    cell = np.arange(STEPS * COPIES).reshape(shape)
    return TDStep(cell, np.zeros(shape), reward, target, terminated | truncated, best)


def n_step_return(steps, time, copy, n):
    if n == 1 or steps.done[time, copy] or time == STEPS - 1:
        return steps.target[time, copy]
    strays = steps.best is not None and steps.best[time + 1, copy] > 0
    rest = steps.best[time + 1, copy] if strays else n_step_return(steps, time + 1, copy, n - 1)
    return steps.reward[time, copy] + GAMMA * rest


@pytest.mark.parametrize(
    ("n", "greedy"), [(2, False), (4, True), (UNROLLED_STEPS + 1, False), (UNROLLED_STEPS + 1, True)]
)
def test_a_window_gives_n_step_returns(steps, n, greedy):
    steps = steps if greedy else steps._replace(best=None)
    values = learn_all(NStepTrace.init(n, COPIES), steps, steps.cell.size, lambda w, t, now, _: w.update(t, now, GAMMA))
    expected = [[n_step_return(steps, time, copy, n) for copy in range(COPIES)] for time in range(STEPS - n + 1)]
    np.testing.assert_allclose(values.reshape(STEPS, COPIES), np.pad(expected, [(0, n - 1), (0, 0)]), atol=1e-5)


@pytest.mark.parametrize("horizon", [1, 7, 100])
def test_episodes_give_whole_returns_and_keep_up(steps, horizon):
    steps, done = steps._replace(best=None), steps.done.copy()
    for copy in range(COPIES):
        length = 0
        for time in range(STEPS):
            done[time, copy] |= length + 1 == horizon
            length = 0 if done[time, copy] else length + 1
    values = learn_all(
        MonteCarloTrace.init(horizon, COPIES),
        steps,
        steps.cell.size,
        lambda e, t, now, time: e.update(t, now, GAMMA, time),
    ).reshape(STEPS, COPIES)
    cut = steps._replace(done=done)
    expected = np.array([[n_step_return(cut, time, copy, STEPS) for copy in range(COPIES)] for time in range(STEPS)])
    assert (values[: STEPS - 2 * horizon + 1] != 0).all()
    np.testing.assert_allclose(values[values != 0], expected[values != 0], atol=1e-5)


def test_an_early_long_episode_leaves_no_lasting_delay():
    time = np.arange(100)[:, None]
    steps = TDStep(time, 0.0 * time, 1.0 + 0 * time, 1.0 + 0 * time, time >= 39)
    values = learn_all(MonteCarloTrace.init(50, 1), steps, 100, lambda e, t, now, time: e.update(t, now, 1.0, time))
    np.testing.assert_array_equal(values, np.maximum(40 - np.arange(100), 1))


def test_eligibility_gives_lambda_returns_that_stop_at_ends_and_strays(steps):
    values = learn_all(
        EligibilityTrace.init(steps.cell.size, COPIES),
        steps,
        steps.cell.size,
        lambda e, t, now, _: e.update(t, now, GAMMA * 0.8, True),
    )
    expected = steps.target.copy()
    for time in reversed(range(STEPS - 1)):
        expected[time] += GAMMA * 0.8 * expected[time + 1] * ~steps.done[time] * (steps.best[time + 1] == 0)
    np.testing.assert_allclose(values.reshape(STEPS, COPIES), expected, atol=1e-5)


def test_q_lambda_is_not_off_by_one():
    column = np.array([[0, 1, 2], [0, 10, 20], [1, 1, 1], [1 + 9, 1 + 18, 1 + 27], [0, 0, 0]])[..., None]
    steps = TDStep(column[0], *column[1:4].astype(float), column[4] > 0, best=column[1].astype(float))
    changes = learn_all(EligibilityTrace.init(3, 1), steps, 3, lambda e, t, now, _: e.update(t, now, 0.9 * 0.5, True))
    np.testing.assert_allclose(changes + steps.value[:, 0], [15.67, 22.6, 28], atol=1e-4)


@pytest.mark.parametrize(("replacing", "expected"), [(True, 0.5), (False, 0.75)])
def test_a_second_visit_replaces_or_adds_and_copies_share_a_step(replacing, expected):
    zeros = np.zeros((2, 3))
    steps = TDStep(zeros.astype(int), zeros, zeros, zeros + np.array([[0], [1]]), zeros > 0)
    values = learn_all(
        EligibilityTrace.init(1, 3), steps, 1, lambda e, t, now, _: e.update(t, now, 0.5, replacing), 0.5
    )
    assert values[0] == pytest.approx(expected)
