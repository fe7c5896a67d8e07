import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import jaxrl
from jaxrl.planning.iteration import DENSE_STATES

METHODS = ("value-iteration", "policy-iteration")
SHAPE = STATES, ACTIONS, BRANCHES = 4, 3, 2  # one shape, so that each planner compiles once
seeded = settings(derandomize=True, database=None, deadline=None)


def mdps(rewards):
    def build(weights, next_state, reward, terminated):
        weights = weights + (weights.sum(-1, keepdims=True) == 0)
        probability = weights / weights.sum(-1, keepdims=True)
        return jaxrl.MDP(probability=probability, next_state=next_state, reward=reward, terminated=terminated)

    def table(dtype, elements):
        return arrays(dtype, SHAPE, elements=elements, fill=st.nothing())

    return st.builds(
        build,
        table(float, st.sampled_from([0, 0, 1, 3])),
        table(np.int32, st.integers(0, STATES - 1)),
        table(float, rewards),
        table(bool, st.sampled_from([False] * 5 + [True])),
    )


def chain(mdp, odds):
    """The dense transition matrix and rewards of following [state, action] probabilities."""
    weight, matrix = odds[..., None] * mdp.probability, np.zeros((STATES, STATES))
    np.add.at(matrix, (np.arange(STATES)[:, None, None], mdp.next_state), weight * ~mdp.terminated)
    return matrix, (weight * mdp.reward).sum((1, 2))


def linear_solve(mdp, odds, gamma):
    matrix, reward = chain(mdp, odds)
    return np.linalg.solve(np.eye(STATES) - gamma * matrix, reward)


def total_reward(mdp, odds):
    """A policy's undiscounted values, from where it spends its time in the long run."""
    matrix, reward = chain(mdp, odds)
    long_run = np.linalg.matrix_power((matrix + np.eye(STATES)) / 2, 2**20)
    is_recurrent, reaches = np.diag(long_run) > 1e-9, long_run > 1e-9
    values = np.linalg.solve(np.eye(STATES) - matrix * ~is_recurrent[:, None], reward * ~is_recurrent)
    values[reaches @ (reward != 0)] = -np.inf
    values[reaches @ (is_recurrent & (long_run @ reward > 1e-9))] = np.inf
    return values


def every_policy():
    return np.eye(ACTIONS)[list(itertools.product(range(ACTIONS), repeat=STATES))]


@settings(seeded, max_examples=60)
@given(mdps(st.floats(-10, 10, width=16)), st.floats(0, 0.999))
def test_all_three_planners_agree_with_a_linear_solve(mdp, gamma):
    best = np.max([linear_solve(mdp, odds, gamma) for odds in every_policy()], axis=0)
    close = {"rtol": 1e-6, "atol": 1e-5}
    for method in METHODS:
        solution = jaxrl.solve(mdp, gamma, method=method)
        np.testing.assert_allclose(solution.values, best, **close)
        np.testing.assert_allclose(np.max(np.asarray(solution.q), axis=1), best, **close)
        np.testing.assert_allclose(jaxrl.policy_values(mdp, solution.policy, gamma).values, best, **close)
    odds = np.random.default_rng(0).dirichlet(np.ones(ACTIONS), STATES)
    np.testing.assert_allclose(jaxrl.policy_values(mdp, odds, gamma).values, linear_solve(mdp, odds, gamma), **close)


@jax.jit
def undiscounted(mdp):
    solutions = [jaxrl.solve(mdp, 1, method=method) for method in METHODS]
    return solutions, jaxrl.policy_values(mdp, jnp.zeros(STATES, int), 1).values


@settings(seeded, max_examples=300)
@given(mdps(st.sampled_from([-2, -1, -1, 0, 0, 0, 0, 0, 0, 1])))
def test_without_a_discount_the_answer_is_the_best_of_all_policies(mdp):
    totals = [total_reward(mdp, odds) for odds in every_policy()]
    best = np.max(totals, axis=0)
    solutions, of_first = jax.device_get(undiscounted(mdp))
    np.testing.assert_allclose(of_first, totals[0], atol=1e-4)
    for solution in solutions:
        np.testing.assert_allclose(solution.values, best, atol=1e-4)
        earned = total_reward(mdp, np.eye(ACTIONS)[solution.policy])
        np.testing.assert_allclose(earned[np.isfinite(best)], best[np.isfinite(best)], atol=1e-4)


@pytest.mark.parametrize(("name", "gamma", "value"), [("Pits-v0", 0.95, 0.68329), ("Traps-v0", 0.9, 1.8098)])
def test_the_two_example_maps_have_their_known_values(name, gamma, value):
    for source in (name, f"envs/{name.removesuffix('-v0').lower()}.txt"):
        assert jaxrl.solve(source, gamma=gamma).start_value == pytest.approx(value, abs=5e-6)


@pytest.mark.parametrize(("name", "value"), [("FrozenLake-v1", 14 / 17), ("Pits-v0", 1.0)])
def test_ties_break_toward_ending_with_the_actions_in_any_order(name, value):
    # With nothing to pay for a step, walking into a wall is worth as much as walking on.
    tables = jax.device_get(jax.jit(jaxrl.GridWorld.tables)(jaxrl.make(name, step_reward=0)))
    for order in itertools.permutations(range(4)):
        given = {key: x for key, x in tables._asdict().items() if x is not None}
        mdp = jaxrl.MDP(**{key: x if key == "start" else x[:, order] for key, x in given.items()})
        solution = jaxrl.solve(mdp, gamma=1)
        assert solution.start_value == pytest.approx(value, abs=1e-6)
        np.testing.assert_allclose(jaxrl.policy_values(mdp, solution.policy, 1).values, solution.values, atol=1e-6)


def test_a_loop_that_pays_nothing_does_not_keep_a_passing_gain():
    # State 0 can wait, or take 1 and then pay 2. Sweeping up from zero would value waiting at 1.
    next_state, reward = np.zeros(SHAPE, np.int32), np.zeros(SHAPE)
    next_state[0, 1], reward[0, 1], reward[1:] = 1, 1, -2
    mdp = jaxrl.MDP(probability=np.full(SHAPE, 0.5), next_state=next_state, reward=reward, terminated=reward < 0)
    for solution in undiscounted(mdp)[0]:
        assert solution.start_value == 0
        assert solution.policy[0] != 1


@pytest.mark.parametrize(
    ("text", "step_reward", "message"),
    [("S..\n...\n..G", 0.01, "gather reward for ever"), ("S#.\n##.\n..G", -1, "paying for ever")],
)
def test_a_problem_with_no_finite_answer_gets_a_message(text, step_reward, message):
    with pytest.raises(jaxrl.InputError, match=f"no finite answer.*{message}"):
        jaxrl.solve(jaxrl.GridWorld(text, step_reward=step_reward), gamma=1)


def test_a_sealed_cell_does_not_spoil_the_answer():
    solution = jaxrl.solve(jaxrl.GridWorld("S.G\n.##\n.#.", step_reward=-1), gamma=1)
    assert (solution.start_value, solution.values[8]) == (0, -np.inf)


def test_a_policy_that_takes_a_billion_steps_to_end_is_valued():
    probability, ends = np.broadcast_to([1 - 1e-9, 1e-9], SHAPE), np.broadcast_to([False, True], SHAPE)
    mdp = jaxrl.MDP(
        probability=probability, next_state=np.zeros(SHAPE, np.int32), reward=-np.ones(SHAPE), terminated=ends
    )
    assert float(jaxrl.policy_values(mdp, np.zeros(STATES, int), 1).start_value) == pytest.approx(-1e9, rel=1e-5)


def test_a_problem_too_large_for_a_matrix_is_valued_by_sweeps():
    walk = jaxrl.make("RandomWalk-v0", length=DENSE_STATES + 1)
    np.testing.assert_allclose(
        jaxrl.policy_values(walk, gamma=1).values[:-1], np.linspace(0, 1, walk.length + 2)[:-1], 1e-6
    )


def test_values_that_have_not_settled_get_a_message():
    with pytest.raises(jaxrl.InputError, match="not settled in 3 sweeps"):
        jaxrl.solve("Pits-v0", 0.95, max_sweeps=3)


def test_solving_works_under_jit_and_vmap_and_lowers_for_accelerators():
    @jax.jit
    def chance(gamma, slip):
        return jaxrl.solve(jaxrl.make("FrozenLake-v1", slip=slip), gamma, method="policy-iteration").start_value

    batch = jnp.array([0.9, 1, 1]), jnp.array([0, 0, 2 / 3])
    found = (batched := jax.jit(jax.vmap(chance)))(*batch)
    np.testing.assert_allclose(found, [0.9**5, 1, 14 / 17], rtol=1e-6)
    assert found.dtype == jnp.float32
    assert jax.export.export(batched, platforms=["cuda", "tpu"])(*batch).out_avals[0].shape == (3,)


def open_field(side):
    rows = ["S" + "." * (side - 1), *["." * side] * (side - 2), "." * (side - 1) + "G"]
    return jaxrl.GridWorld("\n".join(rows), slip=0.2)


def test_a_large_grid_takes_memory_in_proportion_to_its_cells():
    program = jax.jit(lambda world: jaxrl.solve(world, 0.9)).lower(open_field(300)).compile()
    assert program.memory_analysis().temp_size_in_bytes < 1000 * 300**2


@pytest.mark.slow
@pytest.mark.parametrize("method", METHODS)
def test_a_large_slippery_grid_is_solved(method):
    world = open_field(300).replace(step_reward=-1, goal_reward=-1)
    solution = jaxrl.solve(world, 1, method=method)
    assert -598 / 0.8 < solution.start_value < -598  # a slip is sometimes in a useful direction
    np.testing.assert_allclose(jaxrl.policy_values(world, solution.policy, 1).values, solution.values, rtol=1e-6)


def test_a_faint_and_distant_reward_still_guides_the_policy():
    corridor = jaxrl.make("Corridor-v0", length=400)
    assert (jaxrl.solve(corridor, 0.5).policy[:-1] == 1).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxrl.solve("CartPole-v1"), "need a finite environment"),
        (lambda: jaxrl.solve("CartPoleDiscretized-v1"), "need a finite environment"),
        (lambda: jaxrl.solve(jaxrl.GridWorld(["S" * 300, *["C" * 300] * 299])), "324,000,000 branches, and the limit"),
        (lambda: jaxrl.solve("Pits-v0", 1.5), "gamma must be"),
        (lambda: jaxrl.solve("Pits-v0", float("nan")), "gamma must be"),
        (lambda: jaxrl.solve("Pits-v0", np.array([0.5, 0.9])), "use jax.vmap"),
        (lambda: jaxrl.solve("Pits-v0", method="policy"), "did you mean 'policy-iteration'"),
        (lambda: jaxrl.policy_values("Pits-v0", [0, 1]), "must have the shape"),
        (lambda: jaxrl.policy_values("Pits-v0", [4] * 16), "integers from 0 to 3"),
        (lambda: jaxrl.policy_values("Pits-v0", np.ones((16, 4))), "sum to 1"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(jaxrl.InputError, match=message):
        call()


def test_beside_a_tpu_the_cpu_solves(monkeypatch):
    devices = []

    class Watched(jaxrl.GridWorld):
        def tables(self):
            devices.append(jax.config.jax_default_device)
            return super().tables()

    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")
    assert jaxrl.solve(Watched("S.G"), 0.5).start_value == 0.5
    assert set(devices) == {jax.devices("cpu")[0]}
