"""What must hold for every registered agent, with no special case."""

import contextlib
import functools
import re
from unittest import mock

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxrl
from jaxrl.agents.registry import AGENTS
from jaxrl.core import keys
from tests import probes
from tests.agents.tasks import UNOPTIMISED, short_sweep
from tests.sweeps.common import assert_same_runs, interrupted

EVERY_AGENT = pytest.mark.parametrize("name", AGENTS)
SMALL = {
    **{"num_envs": 4, "hidden": (12,), "rollout_steps": 8, "epochs": 2, "minibatches": 2, "horizon": 8},
    **{"buffer_size": 256, "batch_size": 8, "learning_starts": 64, "target_period": 4, "updates": 2},
}
# Agents that switch on the settings which are refused by default.
VARIANTS = {
    "softmax": ("q-learning", {"exploration": "softmax"}),
    "ucb": ("q-learning", {"exploration": "ucb"}),
    "traces": ("sarsa", {"td_lambda": 0.5, "visit_decay": 0.5, "exploration_fraction": 0.5}),
    "correlated": ("a2c", {"noise_correlation": 0.5}),
    "correlated-epsilon": ("dqn", {"noise_correlation": 0.5}),
    "intrinsic": ("pqn", {"intrinsic": jaxrl.RND(hidden=(4,), outputs=2)}),
}
STEPS = 1024


def small(name, **changes):
    """A quick agent of this kind, and the first environment that it can learn in."""
    kind, variant = VARIANTS.get(name, (name, {}))
    agent = AGENTS[kind](**variant)
    agent = agent.replace(**{setting: value for setting, value in (SMALL | changes).items() if setting in agent.fields})
    for env in (jaxrl.make(task, max_steps=20) for task in ("CartPole-v1", "Pendulum-v1", "Traps-v0")):
        with contextlib.suppress(jaxrl.InputError):
            agent.check(env)
            return agent, env
    raise AssertionError(f"{name} fits no environment")


def one_iteration(agent, env):
    """From a seed, a run's first state and its next. The function is new, so it is traced afresh."""

    def iterate(seed):
        init_key, key = jax.random.split(keys.seed_key(seed))
        state = agent.init(env, init_key)
        return state, agent.iterate(env, state, key, jaxrl.Clock(jnp.int32(0), jnp.int32(9)))[0]

    return iterate


def as_on_an_accelerator():
    return mock.patch.object(jax, "default_backend", lambda: "gpu")


def sweep(agent, env, space=None, **arguments):
    """Every call has the same shapes, so that an agent compiles once for all of them."""
    return short_sweep(agent, env, space, steps=STEPS, log_points=4, tile_width=1, **arguments)


@EVERY_AGENT
def test_training_lowers_for_cuda_and_tpu_at_its_precision_with_no_work_for_the_host(name):
    agent, env = small(name, hidden=(12, 12), batch_size=16, precision="high")
    program, seeds = jax.jit(jax.vmap(one_iteration(agent, env))), jax.ShapeDtypeStruct((3,), jnp.uint32)
    with as_on_an_accelerator():
        trace = str(program.trace(seeds).jaxpr)
        lowered = jax.export.export(program, platforms=["cuda", "tpu"])(seeds).mlir_module()
    assert not re.findall(r"\b(?:while|cond|\w*callback)\[", trace)
    precisions = set(re.findall(r"dot_general .*precision = \[(\w+)", lowered))
    assert precisions - {"HIGHEST"} == ({"HIGH"} if "precision" in agent.fields else set())  # a norm is always exact


@pytest.mark.slow
@EVERY_AGENT
def test_an_accelerators_arrangement_computes_what_a_cpus_does(name):
    # Plain descent, since Adam would blow the rounding of a zero gradient up into a whole step.
    agent, env = small(name, hidden=(12, 12), batch_size=16, learning_starts=0, optimizer=optax.sgd, learning_rate=0.1)

    def after_one_iteration():
        return jax.jit(one_iteration(agent, env.replace(max_steps=3)), compiler_options=UNOPTIMISED)(0)[1]

    expected = after_one_iteration()
    with as_on_an_accelerator():
        found = after_one_iteration()
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=1e-5), *map(agent.learned, (found, expected)))


@pytest.fixture
def checking_keys(monkeypatch):
    # keys.split gives these same keys by fold_in, which JAX does not count as a use.
    monkeypatch.setattr(keys, "split", lambda key, count=2: list(jax.random.split(key, count)))
    with jax.debug_key_reuse(True):
        yield


@pytest.mark.parametrize("name", [*AGENTS, "correlated", "correlated-epsilon", "intrinsic"])
def test_no_key_is_reused_and_64_bit_mode_changes_no_type(name, checking_keys):
    with jax.enable_x64(True):
        before, after = jax.jit(one_iteration(*small(name))).trace(0).out_info
    assert [leaf.dtype for leaf in jax.tree.leaves(before)] == [leaf.dtype for leaf in jax.tree.leaves(after)]


@pytest.mark.parametrize("use", [keys.uniform, lambda key: keys.uniform(keys.split(key)[0])], ids=["draw", "split"])
def test_the_check_for_reuse_sees_these_keys(use, checking_keys):
    with pytest.raises(jax.errors.KeyReuseError):
        jax.jit(lambda key: use(key) + use(key)).trace(keys.seed_key(0))


@pytest.mark.parametrize("name", ["a2c", "pqn", "td3"])
def test_the_reward_normaliser_forgets_its_return_at_a_time_limit(name):
    agent, _ = small(name, normalize_rewards=True, gamma=0.99, rollout_steps=4)
    iterate = one_iteration(agent, probes.Endless(max_steps=2, continuous=name == "td3"))
    moments = jax.jit(lambda: iterate(0)[1].rewards.normalizer.moments, compiler_options=UNOPTIMISED)()
    assert moments.mean == pytest.approx(np.mean([1, 1.99, 1, 1.99]))


@EVERY_AGENT
def test_a_run_interrupted_halfway_resumes_bit_for_bit_and_its_policy_survives_a_file(name, tmp_path):
    agent, env = small(name, noise_correlation=0.5) if name in ("sac", "td3") else small(name)
    whole, call = sweep(agent, env), functools.partial(sweep, agent, env, out=tmp_path / "sweep")
    # The first chunk is one iteration. After the second, a replay buffer has wrapped and a log point is half full.
    done = interrupted(call, at_chunk=2, iterations=STEPS // 2 // agent.steps_per_iteration).runs.steps[0]
    assert STEPS // 2 <= done < STEPS
    assert call().timing.steps == STEPS - done
    assert_same_runs(jaxrl.load(tmp_path / "sweep"), whole)
    assert whole.runs.status[0] == "finished"

    whole.policy().save(tmp_path / "policy.safetensors")
    assert jaxrl.load_policy(tmp_path / "policy.safetensors") == whole.policy()


UNSET = {
    **{"network": nn.Dense(5), "optimizer": optax.sgd, "target_policy": np.ones(16, int), "value_min": 2.0},
    **{"value_max": 0.5, "visit_decay": 0.5, "td_lambda": 0.5, "noise_correlation": 0.5},
    **{"intrinsic": jaxrl.RND(), "memory_size": 3},
}
NOT_FOR_LEARNING = {"precision", "fused", "metrics"}  # two choose how an accelerator computes, and one only observes
CHOSEN = {"max_grad_norm": 1e-6, "clip_eps": 1e-3, "target_noise_clip": 0.01, "initial_value": 5.0}


def another_value(agent, field):
    value = getattr(agent, field.name)
    if value is None:
        return UNSET[field.name]
    if isinstance(value, jaxrl.RND):
        return value.replace(learning_rate=0.1)
    if isinstance(value, bool):
        return not value
    if isinstance(value, str):
        return next(choice for choice in field.within if choice != value)
    return CHOSEN.get(field.name, value * 2 if isinstance(value, int | tuple) else value / 2 or 0.5)


def accepted_changes(agent, env):
    """Another value for each setting that is not refused as useless: the traced ones, and those that compile anew."""
    traced, static = {}, {}
    for name in sorted(agent.fields.keys() - NOT_FOR_LEARNING):
        value = another_value(agent, agent.fields[name])
        try:
            (changed := agent.replace(**{name: value})).check(env)
        except jaxrl.InputError as error:
            assert re.search("no effect|not both", str(error))
        else:
            (traced if jax.tree.structure(changed) == jax.tree.structure(agent) else static)[name] = value
    return traced, static


def test_each_setting_is_accepted_by_some_agent_below():
    accepted = {setting for name in (*AGENTS, *VARIANTS) for part in accepted_changes(*small(name)) for setting in part}
    assert {setting for kind in AGENTS.values() for setting in kind.fields} - accepted == NOT_FOR_LEARNING


@pytest.mark.parametrize("name", [*AGENTS, *VARIANTS])
def test_every_traced_setting_changes_the_curves_or_is_refused(name):
    agent, env = small(name)
    changes, _ = accepted_changes(agent, env)
    result = sweep(agent, env, [{}, *({setting: value} for setting, value in changes.items())])
    plain, *others = (rows.to_numpy() for _, rows in result.curves.set_index("run").groupby("run"))
    np.testing.assert_array_equal(plain, sweep(agent, env).curves.drop(columns="run"))  # so a change is not chance
    unchanged = [np.array_equal(curves, plain, equal_nan=True) for curves in others]
    assert [setting for setting, is_same in zip(changes, unchanged, strict=True) if is_same] == []
    assert (result.runs.status == "finished").all()


@pytest.mark.slow
@pytest.mark.parametrize("name", [*AGENTS, "traces"])
def test_every_static_setting_changes_the_curves_or_is_refused(name):
    agent, env = small(name)
    if "double" in agent.fields:  # it acts only where the online and target networks have come to disagree
        agent = agent.replace(learning_rate=0.02)

    def curves(agent):
        fit = jax.jit(
            lambda key: jaxrl.fit(agent, env, key, steps=STEPS, log_points=4)[1], compiler_options=UNOPTIMISED
        )
        return fit(keys.seed_key(0))

    def is_same(ours, theirs):  # another program may round otherwise, which is no effect
        return all(np.allclose(ours[label], theirs[label], equal_nan=True) for label in ours.keys() & theirs.keys())

    plain, (_, changes) = curves(agent), accepted_changes(agent, env)
    assert [s for s, value in changes.items() if is_same(curves(agent.replace(**{s: value})), plain)] == []


@pytest.mark.parametrize("name", [name for name, kind in AGENTS.items() if "epsilon_start" in kind.fields])
def test_a_first_epsilon_that_is_never_used_is_refused(name):
    with pytest.raises(jaxrl.InputError, match="epsilon_start has no effect"):
        AGENTS[name](epsilon_start=0.5, exploration_fraction=0)
