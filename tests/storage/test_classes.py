"""The registry of stored classes: complete, and proof against renaming and namesakes."""

import importlib
import inspect
import json
import pkgutil
import re
import sys
import types

import jax
import pytest

import jaxrl
from jaxrl.agents.registry import AGENTS
from jaxrl.envs.registry import ENVIRONMENTS
from jaxrl.storage import classes
from jaxrl.storage.descriptions import Rebuilder, Unavailable, describe


def class_names(value):
    return set(re.findall(r'"class": "([^"]*)"', json.dumps(describe(value, {}))))


def test_every_address_leads_to_a_class_that_is_stored_under_its_name():
    assert {name: classes.stored_name(classes.registered_class(name)) for name in classes.ADDRESSES} == {
        name: name for name in classes.ADDRESSES
    }


def test_every_agent_environment_wrapper_and_policy_of_the_package_is_registered():
    packages = [importlib.import_module(f"jaxrl.{name}") for name in ("agents", "envs")]
    names = [one.name for top in packages for one in pkgutil.walk_packages(top.__path__, f"{top.__name__}.")]
    found = {cls for name in names for _, cls in inspect.getmembers(importlib.import_module(name), inspect.isclass)}
    kinds = {cls for cls in found if issubclass(cls, jaxrl.Agent | jaxrl.Env | jaxrl.Policy | jaxrl.Space)}
    leaves = {cls for cls in kinds if not any(other is not cls and issubclass(other, cls) for other in kinds)}
    assert [name for cls in leaves | set(AGENTS.values()) if ":" in (name := classes.stored_name(cls))] == []


def test_every_part_of_a_built_in_environment_is_registered():
    assert [name for name in class_names([jaxrl.make(name) for name in ENVIRONMENTS]) if ":" in name] == []


@pytest.mark.parametrize("name", AGENTS)
def test_every_part_of_an_agent_and_its_policy_is_registered(name):
    agent, env = AGENTS[name](), jaxrl.make("Pits-v0")
    if isinstance(agent, jaxrl.DeepAgent):
        agent = agent.replace(hidden=2, normalize_obs=True, intrinsic=jaxrl.RND(hidden=()))
        env = jaxrl.make("Pendulum-v1" if name in ("sac", "td3") else "CartPole-v1")
    policy = jax.tree.map(lambda _: 0, jax.eval_shape(lambda: agent.policy(agent.init(env, jax.random.key(0)))))
    assert [name for name in class_names([agent, policy]) if ":" in name] == []


def test_a_class_that_is_moved_and_renamed_still_opens_and_is_stored_as_before(monkeypatch):
    stored = describe(jaxrl.Sarsa(epsilon=0.25))
    moved = types.ModuleType("jaxrl.elsewhere")
    moved.Renamed = type("Renamed", (jaxrl.Sarsa,), {"__module__": moved.__name__})
    monkeypatch.setitem(sys.modules, moved.__name__, moved)
    monkeypatch.setitem(classes.ADDRESSES, "Sarsa", "jaxrl.elsewhere:Renamed")
    monkeypatch.setitem(classes._NAMES, "jaxrl.elsewhere:Renamed", "Sarsa")
    assert Rebuilder()(stored) == moved.Renamed(epsilon=0.25)
    assert describe(moved.Renamed(epsilon=0.25)) == stored


@pytest.mark.parametrize("module", ["mine", "jaxrl.agents.namesake"])
def test_a_second_class_of_the_same_name_is_never_taken_for_the_first(module):
    namesake = type("PPO", (jaxrl.PPO,), {"__module__": module})
    ours, theirs = describe(jaxrl.PPO()), describe(namesake())
    assert [type(Rebuilder(like=namesake())(stored)) for stored in (ours, theirs)] == [jaxrl.PPO, namesake]
    assert isinstance(Rebuilder()(theirs), Unavailable)


def test_the_bare_name_that_format_1_gave_a_gymnax_adapter_opens_with_like():
    pytest.importorskip("gymnax")
    env = jaxrl.from_gymnax("CartPole-v1")
    stored = describe(env) | {"class": type(env).__qualname__}
    assert re.fullmatch(r"GymnaxCartPole_[0-9a-f]{8}", stored["class"])
    assert Rebuilder(like=env)(stored) == env
