"""What must hold for every registered agent, with no special case."""

import contextlib
import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest

import jaxrl
from jaxrl.agents.registry import AGENTS
from jaxrl.core import keys

EVERY_AGENT = pytest.mark.parametrize("name", AGENTS)
SMALL = {
    **{"num_envs": 4, "hidden": (12,), "rollout_steps": 8, "epochs": 2, "minibatches": 2, "horizon": 8},
    **{"buffer_size": 256, "batch_size": 8, "learning_starts": 64, "target_period": 4, "updates": 2},
}
STEPS = 1024


def small(name):
    """A quick agent of this kind, and the first environment that it can learn in."""
    agent = AGENTS[name]()
    agent = agent.replace(**{setting: value for setting, value in SMALL.items() if setting in agent.fields})
    for env in (jaxrl.make(task, max_steps=20) for task in ("CartPole-v1", "Pendulum-v1", "Traps-v0")):
        with contextlib.suppress(jaxrl.InputError):
            agent.check(env)
            return agent, env
    raise AssertionError(f"{name} fits no environment")


def one_iteration(agent, env):
    """A function of a key that starts a run and takes one iteration. Being new, it is traced afresh."""

    def iterate(key):
        init_key, key = jax.random.split(key)
        state = agent.init(env, init_key)
        return state, agent.iterate(env, state, key, jaxrl.Clock(jnp.int32(3), jnp.int32(9)))[0]

    return iterate


def outcome(result, run):
    curves = result.curves[result.curves.run == run].drop(columns="run").to_numpy()
    return b"".join(np.asarray(part).tobytes() for part in (curves, *jax.tree.leaves(result.state(run))))


@pytest.fixture
def on_accelerator(monkeypatch):
    jax.clear_caches()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    yield
    jax.clear_caches()


@EVERY_AGENT
def test_training_lowers_for_cuda_and_tpu_with_no_work_for_the_host(name, on_accelerator):
    agent, env = small(name)
    exported = jax.export.export(
        jax.jit(jax.vmap(lambda seed: one_iteration(agent, env)(keys.seed_key(seed))[1])), platforms=["cuda", "tpu"]
    )
    text = exported(jax.ShapeDtypeStruct((3,), jnp.uint32)).mlir_module()
    assert not re.findall(r"callback|lapack|stablehlo\.(?:case|if)\b", text)
    trace = str(jax.make_jaxpr(one_iteration(agent, env))(keys.seed_key(0)))
    assert not re.findall(r"\b(?:while|cond)\[", trace)


@EVERY_AGENT
def test_no_key_is_reused_and_64_bit_mode_changes_no_type(name):
    with jax.debug_key_reuse(True), jax.enable_x64(True):
        before, after = jax.jit(one_iteration(*small(name))).trace(keys.seed_key(0)).out_info
    assert [leaf.dtype for leaf in jax.tree.leaves(before)] == [leaf.dtype for leaf in jax.tree.leaves(after)]


def test_the_check_for_reuse_sees_these_keys():
    with jax.debug_key_reuse(True), pytest.raises(jax.errors.KeyReuseError):
        jax.jit(lambda key: keys.uniform(key) + keys.uniform(key)).trace(keys.seed_key(0))


@EVERY_AGENT
def test_an_interrupted_sweep_resumes_bit_for_bit_and_its_policy_survives_a_file(name, tmp_path, monkeypatch):
    agent, env = small(name)
    arguments = {"space": {"gamma": [0.9, 0.99]}, "steps": STEPS, "evaluations": 4, "log_points": 4, "tile_width": 1}
    whole = jaxrl.sweep(agent, env, **arguments)

    def fail(rows):
        raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        jaxrl.sweep(agent, env, **arguments, out=tmp_path / "sweep", callback=fail)
    jaxrl.sweep(agent, env, **arguments, out=tmp_path / "sweep")
    resumed = jaxrl.load(tmp_path / "sweep")
    pd.testing.assert_frame_equal(resumed.runs, whole.runs)
    assert outcome(resumed, 0) == outcome(whole, 0) != outcome(whole, 1) == outcome(resumed, 1)
    assert (whole.runs.status == "finished").all()

    whole.policy(1).save(tmp_path / "policy.safetensors")
    assert jaxrl.load_policy(tmp_path / "policy.safetensors") == whole.policy(1)


UNSET = {
    **{"network": None, "optimizer": optax.sgd, "target_policy": np.ones(16, int), "value_min": 2.0, "value_max": 0.5},
    **{"visit_decay": 0.5, "td_lambda": 0.5, "noise_correlation": 0.5},
}
CHOSEN = {"max_grad_norm": 1e-3, "clip_eps": 1e-3, "target_noise_clip": 0.01, "initial_value": 5.0}


def another_value(agent, field):
    value = getattr(agent, field.name)
    if value is None:
        return UNSET[field.name]
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return next(choice for choice in field.within if choice != value)
    return CHOSEN.get(field.name, value * 2 if isinstance(value, int | tuple) else value / 2 or 0.5)


def assert_settings_take_effect(name, are_compiled_anew):
    agent, env = small(name)
    changes = []
    # A CPU has one precision, and a user's network has tests of its own.
    for field in (field for field in agent.fields.values() if field.name not in ("precision", "network")):
        change = {field.name: another_value(agent, field)}
        with contextlib.suppress(jaxrl.InputError):  # refusing it is right too
            agent.replace(**change).check(env)
            is_new = jax.tree.structure(agent.replace(**change)) != jax.tree.structure(agent)
            changes += [change] * (is_new == are_compiled_anew)
    result = jaxrl.sweep(agent, env, [{}, *changes], steps=STEPS, log_points=4, tile_width=1)
    assert len(changes) > 0
    assert [change for run, change in enumerate(changes, 1) if outcome(result, run) == outcome(result, 0)] == []


@EVERY_AGENT
def test_every_traced_setting_takes_effect_or_is_refused(name):
    assert_settings_take_effect(name, are_compiled_anew=False)


@pytest.mark.slow
@EVERY_AGENT
def test_every_static_setting_takes_effect_or_is_refused(name):
    assert_settings_take_effect(name, are_compiled_anew=True)


@pytest.mark.parametrize("precision", ["highest", "default"])
def test_precision_reaches_every_product_on_an_accelerator(precision, on_accelerator):
    agent = jaxrl.PPO(precision=precision)
    text = jax.jit(one_iteration(agent, jaxrl.make("CartPole-v1"))).lower(keys.seed_key(0)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line and "tensor<f32>" not in line]
    assert {precision.upper() in line for line in products} == {True}
