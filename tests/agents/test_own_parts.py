"""Users' own networks, optimisers and schedules, on observations that are dictionaries."""

import contextlib
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl
from tests.agents.tasks import short_sweep
from tests.storage.format_1.cases import Flipped
from tests.sweeps.common import assert_same_runs, interrupted

KEY = jax.random.key(0)
OBS = {"flip": np.array([0, 0, 1, 1]), "side": np.float32([[-1], [1], [-1], [1]])}
RIGHT_ACTIONS = [0, 1, 1, 0]


class Gated(nn.Module):
    width: int = 8

    @nn.compact
    def __call__(self, obs):
        offset = self.variable("constants", "offset", jnp.ones, self.width).value
        boxed = nn.with_partitioning(nn.initializers.normal(1), (None, None))
        return nn.Dense(self.width, kernel_init=boxed)(obs["side"]) * nn.Dense(self.width)(obs["flip"]) + offset


def import_nnx():
    return pytest.importorskip("flax.nnx", reason="this Flax's NNX does not run on this JAX", exc_type=ImportError)


@functools.cache
def nnx_class():
    nnx = import_nnx()

    class Stack(nnx.Module):
        def __init__(self, width, rngs):
            self.layers = nnx.List([nnx.Linear(3, width, rngs=rngs), nnx.Linear(width, width, rngs=rngs)])

        def __call__(self, obs):
            features = jnp.concatenate([obs["flip"], obs["side"]], axis=1)
            for layer in self.layers:
                features = nnx.tanh(layer(features))
            return features

    return Stack


SMALL = {"hidden": (), "num_envs": 16, "rollout_steps": 4}


def linen_agent(width=8):
    return jaxrl.A2C(**SMALL, network=Gated(width), optimizer=optax.lamb, normalize_obs=True, learning_rate=0.03)


def scheduled_agent(width=8):
    return jaxrl.DQN(
        **SMALL,
        network=Gated(width),
        optimizer=functools.partial(optax.sgd, momentum=0.9),
        learning_rate=optax.cosine_decay_schedule(0.1, 300),
        buffer_size=1_024,
        learning_starts=128,
    )


def nnx_agent(width=8):
    return scheduled_agent().replace(network=import_nnx().bridge.to_linen(nnx_class(), width))


def sweep(make, **arguments):
    name = "learning_rate" if make is linen_agent else "max_grad_norm"
    space = {name: [1e-9, 0.05 if make is linen_agent else 10]}
    return short_sweep(make(), Flipped(), space, steps=64 * 300, seeds=2, tile_width=2, **arguments)


@pytest.fixture(scope="module", params=[linen_agent, scheduled_agent, nnx_agent])
def swept(request):
    return request.param, sweep(request.param)


def test_they_sweep(swept):
    scores = swept[1].runs.groupby("configuration").score.mean()
    assert scores[1] == 1 and scores[0] < 0.9


def test_they_resume_to_the_last_bit(swept, tmp_path):
    make, uninterrupted = swept
    call = functools.partial(sweep, make, out=tmp_path)
    assert (interrupted(call, at_chunk=2).runs.status == "unfinished").any()
    resumed = call()
    assert 0 < resumed.timing.steps < uninterrupted.timing.steps
    assert_same_runs(resumed, uninterrupted)
    assert_same_runs(jaxrl.load(tmp_path, like=[make(), Flipped()]), uninterrupted)


def test_their_policies_load_with_the_agent(swept, tmp_path):
    make, result = swept
    result.policy().save(path := tmp_path / "policy.safetensors")
    policy = jaxrl.load_policy(path, like=make())
    np.testing.assert_array_equal(policy(OBS), RIGHT_ACTIONS)
    np.testing.assert_array_equal(*(jax.tree.leaves(one.outputs(OBS))[-1] for one in (policy, result.policy())))
    for like in (None, make(width=9)):
        with pytest.raises(jaxrl.InputError, match="like="):
            jaxrl.load_policy(path, like=like)


@pytest.mark.parametrize("swept", [linen_agent], indirect=True)
def test_only_params_are_trained(swept):
    np.testing.assert_array_equal(swept[1].policy().params["encoder"]["constants"]["offset"], 1)


class Calling(nn.Module):
    function: object

    @nn.compact
    def __call__(self, obs):
        return self.function(obs)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"network": Gated}, "must be an instance"),
        ({"network": jnp.tanh}, "to_linen"),
        ({"network": nn.Sequential([nn.Dense(2)])}, "tuples in place of lists"),
        ({"network": nn.BatchNorm(use_running_average=False)}, "batch statistics"),
        ({"network": nn.Dropout(0.5, deterministic=False)}, "network fails on inputs shaped"),
        ({"network": Calling(jnp.ravel)}, "first axis"),
        ({"optimizer": optax.adam(1e-3)}, "optax.adamw uncalled"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.train(jaxrl.PPO(**settings), "CartPole-v1", steps=1, progress=False)


@pytest.mark.parametrize("is_on", [True, False])
def test_nnx_dropout_is_refused_unless_it_is_switched_off(is_on):
    nnx = import_nnx()

    class Dropping(nnx.Module):
        def __init__(self, rngs):
            self.linear = nnx.Linear(4, 8, rngs=rngs)
            self.dropout = nnx.Dropout(0.5, deterministic=not is_on, rngs=nnx.Rngs(0))

        def __call__(self, obs):
            return self.dropout(self.linear(obs))

    agent = jaxrl.PPO(network=nnx.bridge.to_linen(Dropping))
    with pytest.raises(jaxrl.InputError, match="as dropout does") if is_on else contextlib.nullcontext():
        assert jax.eval_shape(agent.init, jaxrl.make("CartPole-v1"), KEY).params.vector.size > 0


def test_noise_from_a_fixed_key_is_refused_but_a_fixed_random_projection_is_not():
    def shapes(function):
        return jax.eval_shape(jaxrl.PPO(network=Calling(function)).init, jaxrl.make("CartPole-v1"), KEY).params.layout[
            1
        ]

    assert (5, 64) in shapes(lambda obs: obs @ jax.random.normal(KEY, (4, 5)))
    with pytest.raises(jaxrl.InputError, match="same ones at every call"):
        shapes(lambda obs: obs + jax.random.normal(KEY, obs.shape))
