"""Policies and descriptions: what loads alone, what needs `like`, and that a file's names are never imported."""

import functools
import json
import subprocess
import sys

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import jaxrl
from jaxrl.storage import files
from jaxrl.storage.descriptions import Rebuilder, Unavailable, describe, fingerprint

ENV = jaxrl.make("Pendulum-v1")
OBS = np.random.default_rng(0).normal(size=(16, 3)).astype(np.float32)


class Torso(nn.Module):
    width: int = 4

    @nn.compact
    def __call__(self, obs):
        return nn.Dense(self.width)(obs)


def some_policy(agent, env=ENV):
    """With arbitrary parameters and statistics, so that it acts otherwise if it loses any."""
    shapes = jax.eval_shape(lambda: agent.policy(agent.init(env, jax.random.key(0))))
    generator = np.random.default_rng(0)
    policy = jax.tree.map(lambda leaf: generator.uniform(0.01, 0.3, leaf.shape).astype(leaf.dtype), shapes)
    return policy.replace(observation_space=env.observation_space, action_space=env.action_space)


def test_a_new_process_gets_the_same_actions_from_the_file_alone(tmp_path):
    image_env = jaxrl.GridImage(jaxrl.make("Pits-v0"))
    images = np.random.default_rng(0).random((16, *image_env.observation_space.shape), np.float32)
    cases = [
        (some_policy(jaxrl.PPO(hidden=(8,), activation="relu", normalize_obs=True)), OBS),
        (some_policy(jaxrl.PPO(hidden=(8,), network=jaxrl.ConvTorso()), image_env), images),
    ]
    for number, (policy, obs) in enumerate(cases):
        policy.save(tmp_path / f"{number}.safetensors")
        np.save(tmp_path / f"{number}.npy", obs)
    code = (
        "import jaxrl, numpy\n"
        "print([jaxrl.load_policy(f'{n}.safetensors')(numpy.load(f'{n}.npy')).tolist() for n in range(2)])"
    )
    printed = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(printed.stdout) == [policy(obs).tolist() for policy, obs in cases]
    assert len(np.unique(cases[0][0](OBS))) > 4


def test_a_users_network_loads_only_with_like(tmp_path):
    agent, path = jaxrl.PPO(hidden=(8,), network=Torso()), tmp_path / "policy.safetensors"
    some_policy(agent).save(path)
    for like in (None, agent.replace(network=Torso(width=5))):
        with pytest.raises(jaxrl.InputError, match="Torso.*like="):
            jaxrl.load_policy(path, like=like)
    np.testing.assert_array_equal(jaxrl.load_policy(path, like=agent)(OBS), some_policy(agent)(OBS))


@pytest.mark.parametrize("description", [{"class": "bystander:Thing", "fields": {}}, {"code": "bystander:Thing"}])
def test_nothing_is_imported_because_a_file_names_it(tmp_path, monkeypatch, description):
    (tmp_path / "bystander.py").write_text("class Thing: pass")
    monkeypatch.syspath_prepend(tmp_path)
    files.write_arrays(tmp_path / "policy", "policy", {"policy": description}, {})
    with pytest.raises(jaxrl.InputError, match="like="):
        jaxrl.load_policy(tmp_path / "policy")
    assert "bystander" not in sys.modules


def test_a_stored_agent_takes_the_default_of_a_setting_that_came_later():
    stored = describe(jaxrl.PPO(gamma=0.5, hidden=(8,)))
    del stored["fields"]["clip_eps"]
    assert Rebuilder()(stored) == jaxrl.PPO(gamma=0.5, hidden=(8,))


def test_keys_that_are_not_text_stay_what_they_are():
    tree = {"layers": {0: (1.0,), 1: [2.0]}}
    assert Rebuilder()(json.loads(json.dumps(describe(tree)))) == tree


def test_functions_are_told_apart_by_what_they_hold_and_come_back_through_like():
    def recursive(rate):
        return recursive, optax

    functions = [
        optax.adamw,
        functools.partial(optax.adamw, weight_decay=0.1),
        functools.partial(optax.adamw, weight_decay=0.2),
        lambda rate: optax.sgd(rate * 2),
        lambda rate: optax.sgd(rate / 2),
        recursive,
    ]
    assert len(set(map(fingerprint, functions))) == len(functions)
    for function in functions:
        agent = jaxrl.PPO(optimizer=function)
        stored = json.loads(json.dumps(describe(agent)))
        assert isinstance(Rebuilder()(stored), Unavailable)
        assert Rebuilder(like=agent)(stored).optimizer is function
