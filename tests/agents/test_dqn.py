import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from tests import probes
from tests.agents.tasks import SHORTEST_ROUTE, SMALL_GRID, scores
from tests.off_policy import KEY, STATES, blank_state, fit_probe, from_0_to_1, linear, pack

SMALL = {"hidden": (16,), "num_envs": 4, "batch_size": 32, "buffer_size": 400, "learning_starts": 40, "gamma": 0.9}
QUICK = SMALL | {"learning_rate": 0.02, "learning_rate_decay": 1.0, "target_period": 10, "epsilon": 0.5}
AGENTS = {
    "dqn": jaxrl.DQN(**QUICK),
    "rainbow": jaxrl.Rainbow(**QUICK, n_step=3, atoms=15, value_min=-2, value_max=12),
}


def tables(agent, online, target):
    return blank_state(agent, probes.OneReward())._replace(params=pack(linear(*online)), target=pack(linear(*target)))


@jax.jit
def td_metrics(agent, state, batch):
    return agent.td_loss(agent.policy(state), agent.model(state, state.target.tree), batch)[1]


@pytest.mark.parametrize(
    ("settings", "targets"),
    [
        ({"double": False}, [1 + 0.5 * 20, 1]),
        ({"double": True}, [1 + 0.5 * 10, 1]),  # the online network prefers action 0 in state 1
        ({"value_min": 1.5, "value_max": 5}, [5, 1.5]),
    ],
)
def test_loss_by_hand(settings, targets):
    agent = jaxrl.DQN(hidden=(), **settings)
    metrics = td_metrics(agent, tables(agent, [[0, 2], [4, 3]], [[0, 0], [10, 20]]), from_0_to_1(1, 1, 0.5))
    np.testing.assert_allclose(metrics["td_error"], 2 - np.array(targets))
    np.testing.assert_allclose(metrics["q_loss"], 0.5 * (2 - np.array(targets)) ** 2)


def test_dueling_adds_centred_advantages_to_the_value():
    agent = jaxrl.DQN(hidden=(), dueling=True)
    rows = [[1, 3, 10], [5, 5, -1]]
    np.testing.assert_allclose(agent.policy(tables(agent, rows, rows)).values(STATES), [[9, 11], [-1, -1]])


def test_distributional_loss_by_hand():
    agent = jaxrl.DQN(hidden=(), distributional=True, atoms=3, value_min=-2, value_max=2)
    flat, high, low = [1 / 3] * 3, [0.25, 0.25, 0.5], [0.5, 0.25, 0.25]
    online, target = np.log([flat + high, high + low]), np.log([flat + flat, [0.2, 0.3, 0.5, 0.1, 0.1, 0.8]])
    metrics = td_metrics(agent, tables(agent, online, target), from_0_to_1(1, 1, 0.5))
    # Action 0's atoms move to 0, 1 and 2, which gives (0, 0.35, 0.65). At the end, a return of 1 gives (0, 0.5, 0.5).
    np.testing.assert_allclose(metrics["q_loss"], [0.35 * np.log(1.4) + 0.65 * np.log(1.3), 0.5 * np.log(2)], rtol=1e-5)
    np.testing.assert_allclose(metrics["mean_q"], 0.5, rtol=1e-5)


def test_atoms_span_the_returns_of_unit_rewards_by_default():
    agent = jaxrl.Rainbow(gamma=0.9, atoms=5, hidden=())
    atoms = agent.policy(blank_state(agent, probes.OneReward())).atoms
    np.testing.assert_allclose(atoms.values, [-10, -5, 0, 5, 10], atol=1e-5)


@pytest.mark.parametrize("name", AGENTS)
@pytest.mark.parametrize(
    ("probe", "values"),
    [
        (probes.OneReward, [[1, 1]]),
        (probes.Endless, [[10, 10]]),
        (probes.Delayed, [[0.9, 0.9], [1, 1]]),
        (probes.Matching, [[1, -1], [-1, 1]]),
    ],
)
def test_values_on_probes(name, probe, values):
    agent = AGENTS[name]
    state, _ = fit_probe(agent, probe, 8_000)
    learned = jax.jit(lambda state: agent.policy(state).values(STATES))(agent.learned(state))
    np.testing.assert_allclose(learned[: len(values)], values, rtol=0.03)


def test_atoms_widen_to_the_returns_of_larger_rewards():
    agent = AGENTS["rainbow"].replace(value_min=None, value_max=None)
    state, _ = fit_probe(agent, probes.Endless, 8_000, pay=5)
    np.testing.assert_allclose(agent.policy(agent.learned(state)).values(STATES[:1]), 50, rtol=0.03)


def test_noise_explores_without_epsilon_and_the_greedy_policy_has_none():
    agent = AGENTS["rainbow"].replace(epsilon=0, epsilon_start=0, learning_rate=0, noise_scale=5)
    state, _ = fit_probe(agent, probes.OneReward, 400)
    assert 0.2 < state.replay.slots.unpack().action.mean() < 0.8
    assert agent.policy(state).params.keys() == {"layers"}


@pytest.mark.parametrize("correlation", [0.0, 0.9])
def test_correlated_noise_makes_actions_last_but_no_more_common(correlation):
    agent = AGENTS["dqn"].replace(num_envs=200, buffer_size=40_000, learning_rate=0, noise_correlation=correlation)
    state, _ = fit_probe(agent.replace(exploration_fraction=0, epsilon=1), probes.Endless, 40_000)
    action = np.asarray(state.replay.slots.unpack().action)
    # Two normal draws with this correlation differ in sign with probability arccos(correlation) / π.
    assert (action[1:] != action[:-1]).mean() == pytest.approx(np.arccos(correlation) / np.pi, abs=0.02)

    state, _ = fit_probe(agent.replace(exploration_fraction=0, epsilon=0.4), probes.Endless, 40_000)
    is_greedy = state.replay.slots.unpack().action == agent.policy(state)(0)
    assert is_greedy.mean() == pytest.approx(0.8, abs=0.03)


def test_deviations_of_the_noise_are_learned():
    state, _ = fit_probe(AGENTS["rainbow"], probes.Matching, 400)
    assert np.std(state.params.tree["deviations"][0]["kernel"]) > 0.01


def test_a_rainbow_policy_loads_from_its_file_alone(tmp_path):
    agent = AGENTS["rainbow"]
    agent.policy(fit_probe(agent, probes.Matching, 2_000)[0]).save(tmp_path / "policy.safetensors")
    assert jaxrl.load_policy(tmp_path / "policy.safetensors")(STATES).tolist() == [0, 1]


def test_rainbow_is_all_six_and_each_can_be_switched_off():
    agent = jaxrl.Rainbow()
    for name in ("double", "dueling", "prioritized", "distributional", "noisy"):
        assert getattr(agent, name)
        assert not getattr(agent.replace(**{name: False}), name)
    assert agent.n_step > 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"atoms": 11}, "atoms has no effect unless distributional"),
        ({"noise_scale": 0.1}, "noise_scale has no effect unless noisy"),
        ({"priority_exponent": 0.1}, "priority_exponent has no effect unless prioritized"),
        ({"distributional": True, "gamma": 1}, "needs value_min and value_max"),
        ({"distributional": True, "value_min": 101}, "value_min must be below value_max"),
        ({"distributional": True, "atoms": 1}, "atoms must be at least 2"),
        ({"buffer_size": 5}, "must hold one iteration"),
        ({"buffer_size": 2**31 - 1}, "buffer_size must be"),
        ({"buffer_size": 20, "n_step": 3}, "n_step must not exceed"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.DQN(**settings)


def test_continuous_actions_are_refused():
    with pytest.raises(jaxrl.InputError, match="DQN needs Discrete actions"):
        jaxrl.fit(jaxrl.DQN(), "Pendulum-v1", KEY, steps=10)


def test_settings_may_be_traced():
    agents = jax.vmap(lambda x: jaxrl.Rainbow(gamma=x, value_max=x, noise_scale=x))(jnp.array([0.5, 0.9]))
    assert agents.gamma.shape == (2,)


def test_finds_the_shortest_route_on_a_grid():
    assert np.median(scores(AGENTS["dqn"], SMALL_GRID, steps=8_000)) == pytest.approx(SHORTEST_ROUTE)


def test_learns_catch_from_stacked_frames():
    env = jaxrl.FrameStack(jaxrl.make("Catch-v0", drift=0.5), 2)
    agent = jaxrl.DQN(
        network=jaxrl.ConvTorso(channels=(8,)),
        hidden=(64,),
        batch_size=32,
        n_step=3,
        gamma=0.9,
        learning_rate=3e-3,
        learning_rate_decay=1.0,
        exploration_fraction=0.5,
    )
    state, _ = jaxrl.fit(agent, env, KEY, steps=40_000)
    assert jaxrl.evaluate(agent.policy(state), env, episodes=200).mean() > 0.9


def test_the_cartpole_preset_balances():
    assert jaxrl.train("dqn", "CartPole-v1", seeds=8, progress=False).summary().iqm[0] >= 475


@pytest.mark.slow
def test_rainbows_defaults_balance_cartpole():
    assert np.median(scores(jaxrl.Rainbow(), "CartPole-v1", steps=200_000, seeds=5)) >= 475


def ported_target_period(period, updates, rollout_steps):
    """By the formula that the guide to other libraries gives."""
    guide = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text(encoding="utf-8")
    formula = re.search(r"A period in transitions becomes `(.*?)`", guide)[1]
    return eval(formula, {"period": period, "updates": updates, "num_envs": 1, "rollout_steps": rollout_steps})


def test_a_ported_target_never_moves_within_an_iterations_updates():
    assert [ported_target_period(10, 128, 256), ported_target_period(500, 1, 10)] == [128, 50]


@pytest.mark.slow
def test_stable_baselines_dqn_ported_by_the_guide_has_the_values_of_a_balanced_pole():
    agent = jaxrl.DQN(hidden=(256, 256), num_envs=1, rollout_steps=256, updates=128, batch_size=64, double=False)
    agent = agent.replace(learning_rate=2.3e-3, buffer_size=100_000, exploration_fraction=0.16, epsilon=0.04)
    _, curves = jaxrl.fit(
        agent.replace(target_period=ported_target_period(10, 128, 256)), "CartPole-v1", KEY, steps=5e4
    )
    assert 50 < curves["mean_q"][-1] < 150
