"""The tabular agents against exact answers, and against the findings of Sutton and Barto (2018)."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl.agents.tabular.control import TableState
from jaxrl.agents.tabular.double_q_learning import DoubleState
from jaxrl.core.keys import seed_key
from jaxrl.engine.batching import stack
from tests import probes


@functools.partial(jax.jit, static_argnums=(2, 3))
def _fit_all(agents, envs, steps, log_points, seeds):
    def one(agent, env, seed):
        return jaxrl.fit(agent, env, seed_key(seed), steps=steps, log_points=log_points)

    return jax.vmap(one)(agents, envs, seeds)


def fit(agents, env, steps, seeds, log_points=10):
    """States and curves as [agent, seed, ...] on the host. `env` may be a function of the seed."""
    agents = agents if isinstance(agents, list) else [agents]
    envs = [env(seed) for seed in range(seeds)] if callable(env) else [jaxrl.make(env)] * seeds
    rows = stack([(agent, env) for agent in agents for env in envs])
    found = _fit_all(*rows, steps, log_points, np.tile(np.arange(seeds), len(agents)))
    return jax.tree.map(lambda leaf: np.asarray(leaf).reshape(len(agents), seeds, *leaf.shape[1:]), found)


def greedy_routes(env, q, limit=100):
    """The undiscounted return and the length of each table's greedy route through a deterministic grid."""
    tables = jax.device_get(jax.jit(jaxrl.GridWorld.tables)(jaxrl.make(env)))
    state, running = np.full(len(q), tables.start.argmax()), np.ones(len(q), bool)
    total, length = np.zeros(len(q)), np.zeros(len(q), int)
    for _ in range(limit):
        move = state, q[np.arange(len(q)), state].argmax(-1), 1
        total, length = total + running * tables.reward[move], length + running
        state, running = tables.next_state[move], running & ~tables.terminated[move]
    return total, length


@pytest.mark.parametrize(
    ("value", "reward", "next_best", "terminated", "expected"), [(0, -1, -2, False, -1.4), (2, 10, 7, True, 6)]
)
def test_one_update_by_hand(value, reward, next_best, terminated, expected):
    agent = jaxrl.QLearning(learning_rate=0.5, gamma=0.9, epsilon=0)
    env = jaxrl.MDP(probability=np.ones((2, 2, 1)), next_state=1, reward=reward, terminated=terminated)
    q = np.array([[value, -9], [-9, next_best]], np.float32)
    state, _ = jaxrl.fit(agent, env, jax.random.key(0), steps=1, init=TableState(q, None))
    np.testing.assert_allclose(state.q, [[expected, -9], [-9, next_best]], rtol=1e-6)


@pytest.mark.parametrize(("env", "value"), [("Pits-v0", 0.68329), ("Traps-v0", 1.8098)])
def test_q_learning_finds_the_value_and_the_six_move_route_of_the_example_maps(env, value):
    state, _ = fit(jaxrl.preset("q-learning", env), env, jaxrl.preset_steps("q-learning", env), seeds=64)
    np.testing.assert_allclose(state.q[0, :, 0].max(-1), value, atol=1e-5)
    assert (greedy_routes(env, state.q[0])[1] == 6).all()


# Between them these hold every target, every trace and every exploration rule.
LEARNERS = [
    jaxrl.QLearning(num_envs=4, n_step=3, exploration="novelty"),
    jaxrl.DoubleQLearning(num_envs=4, exploration="ucb"),
    jaxrl.Sarsa(td_lambda=0.8, learning_rate=0.3, visit_decay=0.1),
    jaxrl.ExpectedSarsa(exploration="softmax"),
    jaxrl.MonteCarlo(num_envs=4, horizon=3),
    jaxrl.TDPrediction(n_step=8),
    jaxrl.MonteCarloPrediction(),
]


@pytest.mark.parametrize("agent", LEARNERS, ids=repr)
def test_a_time_limit_bootstraps_and_a_termination_does_not(agent):
    def probe(seed):
        return jaxrl.MDP(probability=np.ones((1, 2, 1)), next_state=0, reward=1, terminated=seed == 1, max_steps=5)

    state, _ = fit(agent.replace(gamma=0.9), probe, steps=40_000, seeds=2)
    values = state.values[0, :, 0] if hasattr(state, "values") else state.q[0, :, 0].max(-1)
    np.testing.assert_allclose(values, [10, 1], atol=1e-2)


def test_thousands_of_copies_share_one_table():
    state, _ = fit(jaxrl.QLearning(num_envs=2048, learning_rate=1, epsilon=1, gamma=0.95), "Pits-v0", 204_800, seeds=1)
    np.testing.assert_allclose(state.q[0, 0], jaxrl.solve("Pits-v0", 0.95).q, atol=1e-4)


@pytest.fixture(scope="module")
def tangle():
    """Three states that are all visited often, an ending, and a time limit that is often reached."""
    random = np.random.default_rng(0)
    transitions, rewards = random.dirichlet([2, 2, 2, 1], (4, 2)), random.normal(size=(4, 2))
    return jaxrl.MDP.from_dense(transitions, rewards, terminal=np.arange(4) == 3, max_steps=6)


@pytest.mark.parametrize(
    "agent",
    [jaxrl.Sarsa(), jaxrl.Sarsa(n_step=3), jaxrl.Sarsa(td_lambda=0.7), jaxrl.ExpectedSarsa(), jaxrl.MonteCarlo()],
    ids=repr,
)
def test_on_policy_agents_learn_the_values_of_their_own_exploring(agent, tangle):
    state, _ = fit(agent.replace(epsilon=0.5, gamma=0.8, learning_rate=0.005), tangle, steps=60_000, seeds=256)
    optimal = jaxrl.solve(tangle, 0.8)
    exact = jaxrl.policy_values(tangle, 0.25 + 0.5 * np.eye(2)[optimal.policy], 0.8).q
    np.testing.assert_allclose(state.q[0].mean(0), exact, atol=0.02)
    assert np.abs(exact - optimal.q).max() > 0.2


@pytest.mark.parametrize(
    "agent", [jaxrl.QLearning(n_step=3), jaxrl.QLearning(td_lambda=0.7), jaxrl.DoubleQLearning()], ids=repr
)
def test_off_policy_agents_learn_the_optimal_values_from_random_actions(agent, tangle):
    state, _ = fit(agent.replace(epsilon=1, gamma=0.8, learning_rate=0.005), tangle, steps=60_000, seeds=256)
    np.testing.assert_allclose(state.q[0].mean(0), jaxrl.solve(tangle, 0.8).q, atol=0.02)


@pytest.mark.parametrize("agent", [LEARNERS[0], LEARNERS[2]], ids=repr)
def test_traces_and_counts_survive_a_resume(agent, tmp_path):
    def fail(rows):
        raise ZeroDivisionError

    arguments = {"steps": 1000, "seeds": 2, "evaluations": 4, "log_points": 4}
    whole = jaxrl.train(agent, "Traps-v0", **arguments)
    with pytest.raises(ZeroDivisionError):
        jaxrl.train(agent, "Traps-v0", **arguments, out=tmp_path / "runs", callback=fail)
    resumed = jaxrl.train(agent, "Traps-v0", **arguments, out=tmp_path / "runs")
    assert 0 < resumed.timing.steps < whole.timing.steps
    jax.tree.map(np.testing.assert_array_equal, resumed.state(1), whole.state(1))


def test_on_the_cliff_q_learning_takes_the_edge_and_sarsa_a_safer_route_that_earns_more():
    found = {}
    for kind in (jaxrl.QLearning, jaxrl.Sarsa):
        state, curves = fit(kind(learning_rate=0.25, epsilon=0.1, gamma=1), "CliffWalking-v1", 40_000, seeds=64)
        found[kind] = greedy_routes("CliffWalking-v1", state.q[0])[0], curves["episode_return"][0, :, -3:].mean()
    assert (found[jaxrl.QLearning][0] == -13).all()
    assert np.median(found[jaxrl.Sarsa][0]) in (-15, -17)
    assert found[jaxrl.Sarsa][1] > found[jaxrl.QLearning][1] + 15


def test_double_q_learning_removes_the_maximisation_bias():
    found = {}
    for kind in (jaxrl.QLearning, jaxrl.DoubleQLearning):
        agents = [kind(gamma=1, epsilon=1), kind(gamma=1, epsilon=0.1)]
        state, curves = fit(agents, "MaximizationBias-v0", steps=10_000, seeds=500, log_points=100)
        found[kind] = state.q[0, :, 0, 0].mean(), curves["episode_length"][1, :, 0].mean() - 1
    (single, single_gambles), (double, double_gambles) = found.values()
    assert single > 0.2  # for a gamble that is worth -0.1
    assert double == pytest.approx(-0.1, abs=0.02)
    assert single_gambles > 2 * double_gambles


def test_double_q_learning_shares_its_target_among_equal_choices():
    # Whichever table learns, its best next actions are two equals, which the other table values at 0 and 4.
    pair = np.array([np.zeros((2, 4)), [[5, 5, 0, 4], [0, 4, 5, 5]]], np.float32)
    env = jaxrl.MDP(probability=np.ones((2, 4, 1)), next_state=1, reward=0)
    agent, init = jaxrl.DoubleQLearning(learning_rate=1, gamma=1), DoubleState(pair, *[None] * 5)
    state, _ = jaxrl.fit(agent, env, jax.random.key(0), steps=1, init=init)
    assert state.pair[0].sum() == 2


def test_novelty_solves_a_corridor_that_epsilon_greedy_does_not():
    solved = {}
    for rule in ("epsilon-greedy", "novelty"):
        state, _ = fit(jaxrl.QLearning(exploration=rule, learning_rate=0.5), "Corridor-v0", steps=50_000, seeds=64)
        solved[rule] = (state.q[0, :, :-1].argmax(-1) == 1).all(-1).mean()
    assert solved["novelty"] > 0.95
    assert solved["epsilon-greedy"] < 0.05


def test_on_the_bandit_testbed_every_rule_beats_pure_greed_and_ucb_beats_epsilon():
    def earned(agents):
        curves = fit(agents, lambda seed: jaxrl.make("Bandit-v0", seed=seed), steps=1000, seeds=500)[1]
        return curves["episode_return"].mean((1, 2))

    base = jaxrl.QLearning(learning_rate=1, visit_decay=1)
    greedy = base.replace(epsilon=0)
    optimist = greedy.replace(learning_rate=0.1, visit_decay=0, initial_value=2)
    greed, constant, decaying, optimism = earned([greedy, base, greedy.replace(exploration_fraction=0.1), optimist])
    (ucb,), (softmax,) = (
        earned(base.replace(exploration="ucb")),
        earned(base.replace(exploration="softmax", temperature=0.3)),
    )
    assert min(constant, decaying, optimism, softmax) > greed + 0.15
    assert ucb > constant + 0.1


def errors_by_episode(agents, env, episodes, steps, seeds):
    """Each agent's mean RMS error after each of the first `episodes` episodes."""
    env = jaxrl.make(env)
    exact = np.linspace(env.left_reward, env.right_reward, env.length + 2)[1:-1]

    def one(agent, seed):
        def advance(state, time):
            state, metrics = agent.iterate(
                env, state, jax.random.fold_in(seed_key(seed), time), jaxrl.Clock(time, steps)
            )
            return state, (metrics["episode_length"].count, jnp.sqrt(jnp.mean((state.values[1:-1] - exact) ** 2)))

        ended, errors = jax.lax.scan(advance, agent.init(env, seed_key(0)), jnp.arange(steps))[1]
        times = jnp.searchsorted(ended.cumsum(), jnp.arange(1, episodes + 1))
        return errors.at[times].get(mode="fill")  # NaN if `steps` was too few

    return np.asarray(jax.jit(jax.vmap(jax.vmap(one, (None, 0)), (0, None)))(stack(agents), np.arange(seeds))).mean(1)


def test_on_the_random_walk_td_beats_monte_carlo_after_100_episodes():
    rates, errors = (0.01, 0.02, 0.03, 0.05, 0.1), {}
    for kind in (jaxrl.TDPrediction, jaxrl.MonteCarloPrediction):
        agents = [kind(learning_rate=rate, gamma=1, initial_value=0.5) for rate in rates]
        errors[kind] = errors_by_episode(agents, "RandomWalk-v0", 100, 1400, seeds=200)[:, -1].min()
    assert errors[jaxrl.TDPrediction] < 0.05
    assert errors[jaxrl.TDPrediction] < 0.7 * errors[jaxrl.MonteCarloPrediction]


def test_on_the_19_state_walk_a_middle_n_and_a_middle_lambda_beat_both_ends():
    def errors(*settings):
        rates = (0.02, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1.0)
        agents = [jaxrl.TDPrediction(learning_rate=rate, gamma=1, **one) for one in settings for rate in rates]
        by_episode = errors_by_episode(agents, "RandomWalk19-v0", 10, 2500, seeds=64)
        return by_episode.mean(1).reshape(len(settings), -1).min(1)

    none, middle, whole = errors(*({"td_lambda": value} for value in (0, 0.8, 1)))
    assert middle < 0.9 * min(none, whole)
    one, four, many = (errors({"n_step": n})[0] for n in (1, 4, 64))
    assert one == pytest.approx(none, rel=1e-4)
    assert four < 0.9 * min(one, many)


def test_prediction_follows_the_policy_that_it_is_given(tangle):
    odds = np.array([[0.9, 0.1], [0.3, 0.7], [0.2, 0.8], [1, 0]])
    trained = jaxrl.TablePolicy(observation_space=jaxrl.Discrete(4), action_space=jaxrl.Discrete(2), q=odds)
    for policy in (trained, odds):
        state, _ = fit(jaxrl.TDPrediction(target_policy=policy, gamma=0.8, learning_rate=0.005), tangle, 20_000, 256)
        np.testing.assert_allclose(state.values[0].mean(0), jaxrl.policy_values(tangle, policy, 0.8).values, atol=0.02)


def test_a_policy_samples_by_its_agents_rule():
    state = TableState(np.log(np.array([[1, 3]], np.float32)), None)
    for agent, share in [
        (jaxrl.Sarsa(exploration="softmax"), 0.75),
        (jaxrl.Sarsa(epsilon=0.2), 0.9),
        (jaxrl.Sarsa(exploration="ucb"), 1),
    ]:
        policy = agent.policy(state)
        assert policy(0) == 1
        assert policy.step((), np.zeros(10_000, int), jax.random.key(0))[1].mean() == pytest.approx(share, abs=0.02)


def test_plain_q_learning_carries_nothing_for_the_options_that_it_does_not_use():
    state = jax.eval_shape(jaxrl.QLearning().init, jaxrl.make("Pits-v0"), jax.random.key(0))
    assert [name for name, part in state._asdict().items() if part is not None] == ["q", "envs"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jaxrl.Sarsa(temperature=2), "temperature has no effect with exploration='epsilon-greedy'"),
        (lambda: jaxrl.Sarsa(exploration="ucb", epsilon=0.3), "epsilon has no effect"),
        (lambda: jaxrl.Sarsa(exploration="softmax", temperature=0), "temperature must be"),
        (lambda: jaxrl.Sarsa(exploration="sofmax"), "did you mean 'softmax'"),
        (lambda: jaxrl.Sarsa(epsilon_start=0.5), "epsilon_start has no effect with exploration_fraction=0"),
        (lambda: jaxrl.MonteCarlo(horizon=1e6, num_envs=1e5), "past the limit"),
        (lambda: jaxrl.QLearning(n_step=2, td_lambda=0.5), "not both"),
        (lambda: jaxrl.QLearning(replacing_traces=False), "without td_lambda"),
        (lambda: jaxrl.MonteCarlo(n_step=2), "Unknown MonteCarlo setting"),
        (lambda: jaxrl.QLearning().check(jaxrl.make("CartPole-v1")), "jaxrl.Discretize"),
        (lambda: jaxrl.QLearning().check(probes.Matching(continuous=True)), "Discrete actions"),
        (lambda: jaxrl.TDPrediction(target_policy=[0, 1]).check(jaxrl.make("Pits-v0")), "must have the shape"),
        (lambda: jaxrl.TDPrediction(target_policy="greedy"), "array of numbers"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(jaxrl.InputError, match=message):
        call()
