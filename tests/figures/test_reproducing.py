import functools

import flax.linen as nn
import optax
import pytest

import jaxrl
from jaxrl.engine.plan import Plan
from jaxrl.figures.reproducing import python_source
from jaxrl.sweeps.api import Request

RANDOM = {"learning_rate": jaxrl.log_uniform(1e-3, 1), "epsilon": jaxrl.uniform(0, 1)}
Q = jaxrl.QLearning(gamma=0.9)


class Torso(nn.Module):
    width: int = 8


def plan_of(agent, env, space=None, **arguments):
    return Request(agent, env, space, **arguments).plan


def runs_of(plan):
    stored = plan.to_json()
    bases = [(base["agent"], base["env"], base["steps"]) for base in stored["bases"]]
    return bases, plan.configurations, [stored[name] for name in ("configuration", "seed", "options", "strategy")]


@pytest.mark.parametrize(
    ("agent", "env", "space", "arguments"),
    [
        ("ppo", "CartPole-v1", None, {"seeds": 3}),
        ("q-learning", ["Pits-v0", "Traps-v0"], {"epsilon_start": [0.5]}, {"seeds": [5, 9]}),
        ("ppo", jaxrl.make("CartPole-v1", length=0.7), {"hidden": [(8,), (4, 4)], "env.gravity": [5, 9]}, {}),
        ({"it's": Q, "b": jaxrl.QLearning()}, jaxrl.GridWorld("S.\n#G", slip=0.1), None, {"steps": 10}),
        (Q, "Pits-v0", [{"gamma": 0.5}, {"epsilon": 0.5}], {"steps": 10, "seeds": range(4, 99), "keep": 1}),
        (Q, "Pits-v0", RANDOM, {"steps": 99, "samples": 4, "strategy": jaxrl.Halving(factor=2)}),
        (Q, "Pits-v0", RANDOM, {"steps": 99, "samples": 500, "strategy": "population"}),
        (
            jaxrl.PPO(network=Torso(4), optimizer=optax.sgd),
            jaxrl.FrameStack(jaxrl.make("Acrobot-v1"), 2),
            None,
            {"steps": 9},
        ),
        (jaxrl.PPO(optimizer=functools.partial(optax.adamw, b1=0.5)), "CartPole-v1", None, {"steps": 9}),
    ],
)
def test_the_source_asks_for_the_same_runs(agent, env, space, arguments, monkeypatch):
    plan = plan_of(agent, env, space, **arguments)
    stored = Plan.from_json(plan.to_json())  # without the user's own objects, as a report of a folder has it
    monkeypatch.setattr(jaxrl, "train", plan_of)
    monkeypatch.setattr(jaxrl, "sweep", plan_of)
    monkeypatch.setattr(jaxrl, "load", lambda folder: {"runs/a": jaxrl.Result(stored, None)}[folder])
    source, names = python_source(stored, "runs/a"), {}
    exec(source, names)
    assert runs_of(names["result"]) == runs_of(plan)
    assert len(source) < 1_000


def test_a_population_with_drawn_settings_is_told_that_its_mutations_differ():
    class Mine(jaxrl.Population):
        pass

    plan = plan_of(Q, "Pits-v0", RANDOM, steps=99, samples=4, strategy=Mine())
    assert "learning_rate from 0.001 to 1" in python_source(plan, None, is_population=True)
    assert "other mutations" not in python_source(plan, None)


def test_code_that_cannot_be_imported_is_named():
    plan = plan_of(jaxrl.PPO(optimizer=lambda rate: optax.sgd(rate)), "CartPole-v1", steps=9)
    source = python_source(plan, None)
    assert "# Needs your own function" in source
    compile(source, "report", "exec")
