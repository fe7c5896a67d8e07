"""Agents and networks with `fused=True`."""

import subprocess
import sys
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl
from jaxrl import nn
from jaxrl.core import keys
from jaxrl.nn.kernels import coverage
from tests.agents.tasks import UNOPTIMISED
from tests.nn.fused import assert_close, needs_kernels

# With SGD a step is the gradient itself, whose size Adam would hide.
SMALL = {"hidden": (12, 10), "optimizer": optax.sgd, "learning_rate": 0.1, "num_envs": 4, "rollout_steps": 8}
REPLAY = SMALL | {"buffer_size": 64, "batch_size": 40, "learning_starts": 0, "updates": 1}


def first_update(agent, env):
    """How far one iteration moves each parameter of two runs, and the kernels that it calls."""

    def change(seed):
        init_key, key = jax.random.split(keys.seed_key(seed))
        before = agent.init(env, init_key)
        after, _ = agent.iterate(env, before, key, jaxrl.Clock(jnp.int32(0), jnp.int32(9)))

        def trees(state):
            leaves = jax.tree.leaves(state, is_leaf=lambda part: isinstance(part, nn.Parameters))
            return [leaf.tree for leaf in leaves if isinstance(leaf, nn.Parameters)]

        return jax.tree.map(jnp.subtract, trees(after), trees(before))

    traced = jax.jit(jax.vmap(change)).trace(jnp.arange(2))
    return jax.tree.leaves(traced.lower().compile(UNOPTIMISED)(jnp.arange(2))), str(traced.jaxpr)


@needs_kernels
@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (jaxrl.PPO(**SMALL, epochs=1, minibatches=1), "CartPole-v1"),
        (jaxrl.DQN(**REPLAY), "CartPole-v1"),
        pytest.param(jaxrl.SAC(**REPLAY), "Pendulum-v1", marks=pytest.mark.slow),
        pytest.param(jaxrl.TD3(**REPLAY, policy_delay=1), "Pendulum-v1", marks=pytest.mark.slow),
    ],
    ids=["ppo", "dqn", "sac", "td3"],
)
def test_a_whole_update_is_that_of_the_plain_path(agent, env):
    (plain, plain_code), (fused, fused_code) = (
        first_update(each, jaxrl.make(env)) for each in (agent.replace(precision="highest"), agent.replace(fused=True))
    )
    assert "fused_mlp_forward" in fused_code and "fused_mlp_backward" in fused_code
    assert "fused_mlp" not in plain_code
    assert sum(np.any(change) for change in plain) >= 6
    for got, expected in zip(fused, plain, strict=True):
        rounding = 2**-22  # of the parameters themselves
        np.testing.assert_allclose(got, expected, rtol=0, atol=2**-11 * np.abs(expected).max(initial=0) + rounding)


@needs_kernels
def test_extra_heads_features_and_a_few_rows_keep_their_gradients():
    network = nn.MLP(heads=(nn.Head("logits", 3), nn.Head("value")), hidden=(9,), precision="highest")
    inputs = jax.random.normal(jax.random.key(0), (5, 2))
    params = network.init_params(jax.random.key(1), inputs)

    def loss(network, params):
        outputs = network(params, (), inputs)[1]
        return jnp.sin(outputs["logits"]).sum() + jnp.cos(outputs["value"]).sum() + outputs["features"]["layer_0"].sum()

    gradient, fused = jax.jit(jax.value_and_grad(loss, 1)), network.replace(fused=True, precision="high")
    # As one vector, since the value's bias has a single gradient, whose terms may cancel.
    assert_close(*(nn.Parameters.pack(gradient(each, params)[1]).vector for each in (fused, network)))
    assert "fused_mlp_backward" in str(gradient.trace(fused, params).jaxpr)
    assert "fused_mlp" not in str(jax.jit(loss).trace(fused, params).jaxpr)


@needs_kernels
def test_what_was_trained_fused_opens_and_acts_without_the_card(tmp_path, monkeypatch):
    agent = jaxrl.DQN(hidden=(4,), num_envs=2, batch_size=4, buffer_size=8, learning_starts=0, fused=True)
    env = jaxrl.make("CartPole-v1", max_steps=5)
    trained = jaxrl.train(agent, env, steps=4, eval_episodes=2, out=tmp_path / "sweep", progress=False).policy()
    trained.save(tmp_path / "policy.safetensors")
    obs = jax.random.normal(jax.random.key(0), (40, 4))
    values = trained.values(obs)

    monkeypatch.setattr(coverage, "unsupported_reason", lambda: "another card")
    for policy in (jaxrl.load(tmp_path / "sweep").policy(), jaxrl.load_policy(tmp_path / "policy.safetensors")):
        assert_close(policy.values(obs), values)
    with pytest.raises(jaxrl.InputError, match="needs another card"):
        jax.grad(lambda obs: trained.values(obs).sum())(obs)


@needs_kernels
@pytest.mark.parametrize(
    ("agent", "env", "reason"),
    [
        (jaxrl.PPO(activation="gelu"), "CartPole-v1", "tanh and relu, not gelu"),
        (jaxrl.PPO(precision="highest"), "CartPole-v1", "16 bits"),
        (jaxrl.PQN(), "CartPole-v1", "layer normalisation"),
        (jaxrl.DQN(distributional=True), "CartPole-v1", "64 outputs, not 102"),
        (jaxrl.DQN(), "Taxi-v4", "64 inputs, not 500"),
    ],
)
def test_training_a_network_that_is_not_covered_is_refused(agent, env, reason):
    with pytest.raises(jaxrl.InputError, match=reason):
        jaxrl.train(agent.replace(fused=True), env, steps=10_000, progress=False)


@pytest.mark.parametrize(
    ("version", "platform", "kind", "capability", "reason"),
    [
        ((0, 11, 1), "gpu", "NVIDIA H100", "9.0", "JAX 0.11.2 or later"),
        ((0, 11, 2), "gpu", "NVIDIA A100", "8.0", "Hopper.*'NVIDIA A100'"),
        ((0, 11, 2), "gpu", "NVIDIA B200", "10.0", "Hopper.*'NVIDIA B200'"),
        ((0, 11, 2), "cpu", "cpu", None, "Hopper.*'cpu'"),
    ],
)
def test_another_card_or_an_older_jax_is_refused(monkeypatch, version, platform, kind, capability, reason):
    def pretend(version, **device):
        machine = SimpleNamespace(
            __version_info__=version, __version__="", local_devices=lambda: [SimpleNamespace(**device)]
        )
        monkeypatch.setattr(coverage, "jax", machine)

    monkeypatch.delenv(coverage.INTERPRET, raising=False)
    pretend((0, 11, 2), platform="gpu", device_kind="NVIDIA H200", compute_capability="9.0")
    assert coverage.unsupported_reason() is None
    pretend(version, platform=platform, device_kind=kind, compute_capability=capability)
    with pytest.raises(jaxrl.InputError, match=reason):
        jaxrl.train(jaxrl.PPO(fused=True), "CartPole-v1", steps=10_000, progress=False)


def test_plain_training_imports_no_pallas():
    code = (
        "import sys, jax, jaxrl\n"
        "agent, env, key = jaxrl.PPO(), jaxrl.make('CartPole-v1'), jax.random.key(0)\n"
        "clock = jaxrl.Clock(jax.numpy.int32(0), jax.numpy.int32(1))\n"
        "jaxrl.train, jaxrl.bench, jax.eval_shape(lambda: agent.iterate(env, agent.init(env, key), key, clock)[0])\n"
        "assert 'jax.experimental.pallas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
