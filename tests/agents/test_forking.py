"""Making an agent one's own: copies, variants, presets, extra heads and curves."""

import ast
import importlib.util
import inspect
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl import data, nn, rl
from jaxrl.agents.registry import AGENTS
from tests import probes
from tests.agents.tasks import UNOPTIMISED
from tests.off_policy import KEY, blank_state, from_0_to_1, linear, pack

EXAMPLES = Path(__file__).parents[2] / "agents"
ROLLOUTS = {"hidden": (8,), "num_envs": 4, "rollout_steps": 8, "epochs": 2, "minibatches": 2}
REPLAY = {"hidden": (8,), "num_envs": 4, "buffer_size": 64, "batch_size": 8, "learning_starts": 16}


def load(path, monkeypatch):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    monkeypatch.setitem(sys.modules, path.stem, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module


def fit(agent, env="CartPole-v1", steps=256, **options):
    run = jax.jit(
        lambda: jaxrl.fit(agent, env, KEY, steps=steps, log_points=4, **options), compiler_options=UNOPTIMISED
    )
    return jax.device_get(run())


@pytest.mark.parametrize("kind", [jaxrl.PPO, jaxrl.DQN, jaxrl.PQN, jaxrl.SAC, jaxrl.TD3])
def test_an_algorithms_file_uses_public_names_only_and_one_base(kind):
    public = {"jaxrl": jaxrl.__all__, "nn": nn.__all__, "rl": rl.__all__, "data": data.__all__}
    for node in ast.walk(ast.parse(Path(inspect.getfile(kind)).read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("jaxrl"):
            assert node.module == "jaxrl" and {alias.name for alias in node.names} <= set(jaxrl.__all__)
        if isinstance(node, ast.Attribute):
            assert not node.attr.startswith("_") or node.attr in ("_replace", "__name__")
            assert node.attr in public.get(getattr(node.value, "id", None), [node.attr])
    assert kind.__mro__[1:3] == (jaxrl.DeepAgent, jaxrl.Agent)


@pytest.mark.parametrize("module", [nn, rl, data])
def test_every_block_is_documented(module):
    blocks = {name: getattr(module, name) for name in module.__all__}
    assert [name for name, block in blocks.items() if (block.__doc__ or f"{name}(").startswith(f"{name}(")] == []


@pytest.mark.parametrize(("name", "settings"), [("ppo", ROLLOUTS), ("dqn", REPLAY)])
def test_a_renamed_copy_takes_the_preset_and_trains_to_the_same_bits(name, settings, tmp_path, monkeypatch):
    original = AGENTS[name]
    source = Path(inspect.getfile(original)).read_text(encoding="utf-8")
    (tmp_path / "mine.py").write_text(source.replace(f"class {original.__name__}(", "class Mine("), encoding="utf-8")
    copy = load(tmp_path / "mine.py", monkeypatch).Mine
    assert not issubclass(copy, original)
    assert vars(jaxrl.preset(copy, "Acrobot-v1")) == vars(jaxrl.preset(name, "Acrobot-v1")) != vars(original())

    ours, theirs = fit(copy(**settings)), fit(original(**settings))
    for one, other in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_array_equal(one, other)
    begun = copy(**settings).warm_start(jax.tree.map(np.zeros_like, ours[0]), original(**settings).learned(theirs[0]))
    assert begun.params == theirs[0].params


def test_a_subclass_takes_the_preset_of_its_nearest_original():
    class Mine(jaxrl.A2C):
        extra: float = 2.0

    class Table(jaxrl.QLearning):
        pass

    assert vars(jaxrl.preset(Mine, "Acrobot-v1")) == vars(jaxrl.preset("a2c", "Acrobot-v1")) | {"extra": 2}
    assert jaxrl.preset_steps(Table, "Pits-v0") == jaxrl.preset_steps("q-learning", "Pits-v0") > 0
    with pytest.raises(jaxrl.InputError, match="preset_name"):
        jaxrl.preset(jaxrl.Agent, "Pits-v0")
    with pytest.raises(jaxrl.InputError, match="name or class"):
        jaxrl.preset(Mine(), "Pits-v0")


@pytest.mark.parametrize("name", ["clipped_value_ppo", "auxiliary_ppo", "munchausen_dqn"])
def test_a_variant_is_short(name):
    assert len((EXAMPLES / f"{name}.py").read_text(encoding="utf-8").splitlines()) < 25


def test_value_clipping_and_the_kl_penalty_by_hand(monkeypatch):
    agent = load(EXAMPLES / "clipped_value_ppo.py", monkeypatch).ClippedValuePPO(value_clip=1, kl_coef=2, value_coef=1)
    old, new = (nn.Categorical(jnp.log(jnp.array([row]))) for row in ([0.5, 0.5], [0.25, 0.75]))
    zero, outputs = jnp.zeros(1), {"distribution": new, "value": jnp.array([4.0])}
    batch = jaxrl.PPOBatch(None, (), {}, old, jnp.array([0]), jnp.log(zero + 0.5), zero, zero, zero + 5)
    loss, metrics = agent.replace(entropy_coef=0).loss(outputs, batch)
    kl = 0.5 * np.log(2) + 0.5 * np.log(2 / 3)
    np.testing.assert_allclose([loss, metrics["value_loss"], metrics["kl"]], [[8 + 2 * kl], [8], [kl]], rtol=1e-5)


def test_the_munchausen_target_by_hand(monkeypatch):
    agent = load(EXAMPLES / "munchausen_dqn.py", monkeypatch).MunchausenDQN(hidden=(), temperature=1, alpha=0.5)
    policy = agent.policy(
        blank_state(agent, probes.OneReward())._replace(params=pack(linear(*np.log([[1, 3], [2, 6]]))))
    )
    reward = 1 + 0.5 * np.log(0.75)
    target = agent.td_target(policy, policy, from_0_to_1(1, 1, 0.5))
    np.testing.assert_allclose(target, [reward + 0.5 * np.log(8), reward], rtol=1e-5)


def test_an_auxiliary_head_learns_from_its_own_loss_on_the_torso_that_actor_and_critic_share(monkeypatch):
    agent = load(EXAMPLES / "auxiliary_ppo.py", monkeypatch).AuxiliaryPPO(**ROLLOUTS, learning_rate=0.01)
    agent = agent.replace(shared_torso=True, normalize_rewards=True)
    result = jaxrl.sweep(agent, "CartPole-v1", {"auxiliary_coef": [0, 10]}, steps=6_400, tile_width=1, progress=False)
    unweighted, weighted = result.curves.groupby("run").auxiliary_loss.last()
    assert weighted < unweighted / 4
    weights = result.state(1).params.tree
    assert weights.keys() == {"actor", "log_std"}
    assert [layer["kernel"].shape for layer in weights["actor"]["layers"]] == [(4, 8), (8, 2), (8, 1), (8, 4)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "name"),
    [("clipped_value_ppo", "ClippedValuePPO"), ("auxiliary_ppo", "AuxiliaryPPO"), ("munchausen_dqn", "MunchausenDQN")],
)
def test_a_variant_balances_cartpole_on_the_originals_preset(file, name, monkeypatch):
    kind = getattr(load(EXAMPLES / f"{file}.py", monkeypatch), name)
    agent, steps = jaxrl.preset(kind, "CartPole-v1"), 2 * jaxrl.preset_steps(kind, "CartPole-v1")
    assert jaxrl.train(agent, "CartPole-v1", steps=steps, seeds=5, progress=False).runs.score.median() >= 475


@pytest.mark.slow
def test_three_heads_on_one_torso_balance_cartpole(monkeypatch):
    agent = load(EXAMPLES / "auxiliary_ppo.py", monkeypatch).AuxiliaryPPO(shared_torso=True, normalize_rewards=True)
    assert jaxrl.train(agent, "CartPole-v1", steps=200_000, seeds=5, progress=False).runs.score.median() >= 475


def test_what_the_actor_records_reaches_the_loss_with_the_rest_of_its_step():
    class Recording(jaxrl.PPO):
        def act(self, model, carry, obs, key, noise):
            carry, action, extras = super().act(model, carry, obs, key, noise)
            return carry, action, extras | {"seen": obs}

        def loss(self, outputs, batch):
            loss, metrics = super().loss(outputs, batch)
            is_whole = (batch.extras["seen"] + 1 == batch.steps.next_obs) & (batch.steps.action == batch.action)
            return loss, metrics | {"is_whole": is_whole}

    np.testing.assert_array_equal(fit(Recording(**ROLLOUTS), probes.Counter())[1]["is_whole"], 1)


def watch(state, features):
    params = state.actor.params if hasattr(state, "actor") else state.params
    shapes = {f"rows_{name}": len(layer) for name, layer in features.items()}
    return shapes | {"norm": jnp.linalg.norm(params.vector), "dormant": nn.dormant_fraction(features[min(features)])}


@pytest.mark.parametrize(
    ("agent", "rows"),
    [
        (jaxrl.PPO(**ROLLOUTS, memory_size=2), {"actor_layer_0": 32, "critic_layer_0": 32}),
        (jaxrl.DQN(**REPLAY), {"layer_0": 8}),
        pytest.param(jaxrl.PQN(**ROLLOUTS), {"layer_0": 32}, marks=pytest.mark.slow),
        pytest.param(jaxrl.SAC(**REPLAY), {"actor_layer_0": 8, "critic_layer_0": 8}, marks=pytest.mark.slow),
        pytest.param(jaxrl.TD3(**REPLAY), {"actor_layer_0": 8, "critic_layer_0": 8}, marks=pytest.mark.slow),
    ],
    ids=["ppo", "dqn", "pqn", "sac", "td3"],
)
def test_metrics_see_the_state_and_the_features(agent, rows):
    env = probes.Counter(continuous=isinstance(agent, jaxrl.SAC | jaxrl.TD3))
    state, curves = fit(agent.replace(metrics=watch), env, steps=4 * agent.steps_per_iteration)
    assert {name.removeprefix("rows_"): curves[name][0] for name in curves if name.startswith("rows_")} == rows
    assert curves["norm"][-1] == pytest.approx(np.linalg.norm(getattr(state, "actor", state).params.vector))
    assert ((curves["dormant"] >= 0) & (curves["dormant"] < 1)).all()


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        (3, "must be a function"),
        (lambda state, features: 1.0, "must return a dictionary"),
        (lambda state, features: {"entropy": 1.0}, "entropy, which the agent reports itself"),
    ],
)
def test_bad_metrics_are_refused(metrics, message):
    with pytest.raises(jaxrl.InputError, match=message):
        fit(jaxrl.A2C(hidden=(), metrics=metrics))
