"""Every call runs the code as it is now, and a folder never answers with the runs of other code."""

import importlib
import json
import os
import pkgutil
import shutil
import subprocess
import sys
import types
import warnings
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxrl
from jaxrl.core import source
from tests.compiles import counting_compiles

KEY = jax.random.key(0)
QUICK = {"steps": 20, "log_points": 2, "eval_episodes": 2, "progress": False}
SOURCE = """
import jax, jax.numpy as jnp, numpy as np, jaxrl

PAY, PAYS = 1.0, np.ones(3)

def helper():
    return 1.0

def on_branch():
    return jnp.float32(PAY)

@jax.jit
def compiled(x):
    return x * PAY

class Paying(jaxrl.FiniteEnv):
    observation_space = property(lambda self: jaxrl.Discrete(2))
    action_space = property(lambda self: jaxrl.Discrete(2))

    def starts(self):
        return jnp.zeros(1, int)

    def outcome(self, state, action, branch):
        return jaxrl.Outcome(state + 1, jnp.float32(REWARD), True)

class Mine(jaxrl.QLearning):
    def init(self, env, key):
        state = super().init(env, key)
        return state._replace(q=state.q + (helper() - 1))
"""


@pytest.fixture
def notebook(monkeypatch):
    """Runs cells, which have no source file, in one namespace."""
    monkeypatch.setitem(sys.modules, "notebook", module := types.ModuleType("notebook"))
    module.run = lambda cell: exec(cell, vars(module))
    module.define = lambda reward: module.run(SOURCE.replace("REWARD", reward))
    return module


def last_return(env):
    return jaxrl.fit(jaxrl.QLearning(), env, KEY, steps=20, log_points=2)[1]["episode_return"][-1]


def adapter_reward(env):
    adapted = jaxrl.to_gymnasium(env)
    adapted.reset(seed=0)
    return adapted.step(0)[1]


POLICY = jaxrl.TablePolicy(observation_space=jaxrl.Discrete(2), action_space=jaxrl.Discrete(2), q=np.zeros((2, 2)))
CALLS = {
    "train": lambda env: jaxrl.train("q-learning", env, **QUICK).runs.score[0],
    "evaluate": lambda env: jaxrl.evaluate(POLICY, env, episodes=2)[0],
    "solve": lambda env: jaxrl.solve(env).start_value,
    "fit": last_return,
    "fit under vmap": lambda env: jax.vmap(lambda _: last_return(env))(np.zeros(1))[0],
    "rollout": lambda env: jaxrl.rollout(env, None, KEY, num_envs=1, num_steps=1).reward[0, 0],
    "adapter": adapter_reward,
}
EDITS = {
    "helper": ("helper()", "def helper(): return 9.0"),
    "global": ("PAY", "PAY = 9.0"),
    "array in place": ("jnp.asarray(PAYS)[state]", "PAYS[0] = 9"),
    "global behind cond": ("jax.lax.cond(state < 5, on_branch, on_branch)", "PAY = 9.0"),
    "global behind jit": ("compiled(1.0)", "PAY = 9.0"),
    "method": ("1", "Paying.outcome = lambda self, state, *_: jaxrl.Outcome(state + 1, jnp.float32(9), True)"),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
def test_each_call_sees_an_edit_and_compiles_nothing_without_one(notebook, call):
    notebook.define("helper()")
    assert call(env := notebook.Paying()) == 1
    notebook.run("def helper(): return 9.0")
    assert call(env) == 9
    notebook.run("def helper():\n    nine = 9.0  # the same\n    return nine")
    with counting_compiles() as compiled:
        assert call(env) == 9
    assert compiled == []


@pytest.mark.parametrize(("reward", "edit"), EDITS.values(), ids=list(EDITS))
def test_each_kind_of_edit_is_seen(notebook, reward, edit):
    notebook.define(reward)
    env, calls = notebook.Paying(), [CALLS[name] for name in ("rollout", "adapter", "train")]
    assert [call(env) for call in calls] == [1] * 3
    notebook.run(edit)
    assert [call(env) for call in calls[::-1]] == [9] * 3


def test_a_cell_that_is_run_again_compiles_nothing(notebook):
    notebook.define("1")
    CALLS["train"](notebook.Paying())
    notebook.define("1")
    with counting_compiles() as compiled:
        assert CALLS["train"](notebook.Paying()) == 1
    assert compiled == []


def test_a_policy_function_and_a_network_are_seen(notebook):
    notebook.run("ACTION = 0\ndef act(obs, key): return ACTION + 0 * obs")
    for action in (0, 1):
        notebook.ACTION = action
        assert jaxrl.rollout("Pits-v0", notebook.act, KEY, num_envs=1, num_steps=1).action[0, 0] == action

    class Scaled(nn.Module):
        def __call__(self, obs):
            return obs * notebook.SCALE

    notebook.SCALE, agent = 1.0, jaxrl.A2C(network=Scaled(), hidden=(), num_envs=2, rollout_steps=2)
    result, obs = jaxrl.train(agent, "CartPole-v1", **QUICK), np.random.default_rng(0).normal(size=(64, 4))
    before = np.asarray(result.policy()(obs))
    notebook.SCALE = -1.0
    assert (result.policy()(obs) != before).mean() > 0.5


def test_built_in_parts_are_not_traced_again(monkeypatch):
    monkeypatch.setattr("jaxrl.core.tracing.TRACES_BETWEEN_CLEANUPS", 2**62)  # a cleanup costs one small trace

    def call():
        jaxrl.evaluate(jaxrl.train("q-learning", "Pits-v0", **QUICK).policy(), "Pits-v0", episodes=2)
        jaxrl.rollout("Pits-v0", None, KEY, num_envs=1, num_steps=1)

    def listen(event, *_, **__):
        events.append(event)

    events = []
    call()
    jax.monitoring.register_event_duration_secs_listener(listen)
    call()
    jax.monitoring.unregister_event_duration_listener(listen)
    assert events == []


def test_an_edit_to_jaxrl_itself_is_seen(monkeypatch):
    def value():
        return jaxrl.fit(jaxrl.QLearning(), "CliffWalking-v1", KEY, steps=1)[0].q.sum()

    def negated(reward, next_value, terminated, gamma):
        return -reward

    before, td_target = value(), sys.modules["jaxrl.rl.returns"].td_target
    monkeypatch.setattr(td_target, "__code__", negated.__code__)  # as autoreload does it
    assert value() == -before != 0
    monkeypatch.undo()
    assert value() == before


def study(notebook, out, **changes):
    agents = {"baseline": jaxrl.QLearning(), "mine": notebook.Mine()}
    return jaxrl.train(agents, {"task": notebook.Paying()}, out=out, **QUICK | {"seeds": 2, "tile_width": 1} | changes)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def counts(result):
    return result.timing.trained_runs, result.timing.reused_runs


@pytest.mark.parametrize("seeds", [2, 3])
def test_an_edited_environment_is_refused_by_name(notebook, tmp_path, seeds):
    notebook.define("1")
    study(notebook, tmp_path)
    before = contents(tmp_path)
    notebook.define("7")
    with pytest.raises(jaxrl.InputError, match=r"code of task has changed.*retrain='task'"):
        study(notebook, tmp_path, seeds=seeds)
    assert contents(tmp_path) == before
    again = study(notebook, tmp_path, seeds=seeds, retrain="task")
    assert again.runs.score.tolist() == jaxrl.load(tmp_path).runs.score.tolist() == [7] * 2 * seeds


def test_only_an_edited_agent_is_retrained_and_only_once(notebook, tmp_path, capsys):
    notebook.define("1")
    first = study(notebook, tmp_path)
    assert counts(first) == (4, 0)
    notebook.run("def helper(): return 9.0")
    for retrain in (None, "baseline"):
        with pytest.raises(jaxrl.InputError, match=r"code of mine has changed.*retrain='mine'.*keep the rest"):
            study(notebook, tmp_path, retrain=retrain)
    like = notebook.Mine(), notebook.Paying()
    second = study(notebook, tmp_path, retrain="mine")
    assert counts(second) == (2, 2) and "Trained 2 runs and reused 2." in repr(second)
    assert [jaxrl.load(tmp_path, like).state(run).q.max().round() for run in range(4)] == [1, 1, 8, 8]
    assert counts(study(notebook, tmp_path, retrain=True, progress=True)) == (0, 4)
    assert "Trained 0 runs and reused 4." in capsys.readouterr().err


def test_a_changed_setting_can_be_retrained_too(tmp_path):
    def train(rate, **more):
        return jaxrl.train(
            {"a": "sarsa", "b": jaxrl.Sarsa(learning_rate=rate)}, "Pits-v0", out=tmp_path, **QUICK, **more
        )

    train(0.2)
    with pytest.raises(jaxrl.InputError, match=r"learning_rate 0.2, not 0.3.*retrain='b'"):
        train(0.3)
    with pytest.raises(jaxrl.InputError, match="Unknown agent or environment to retrain 'c'"):
        train(0.3, retrain="c")
    assert counts(train(0.3, retrain="b")) == (1, 1)
    assert jaxrl.load(tmp_path).agent(1).learning_rate == 0.3


def test_a_search_is_retrained_whole(notebook, tmp_path):
    def search(**more):
        agents, space = {"baseline": jaxrl.QLearning(), "mine": notebook.Mine()}, {"learning_rate": [0.1, 0.2]}
        return jaxrl.sweep(agents, notebook.Paying(), space, strategy="halving", tile_width=1, **QUICK, **more)

    notebook.define("1")
    search(out=tmp_path)
    notebook.run("def helper(): return 9.0")
    again = search(out=tmp_path, retrain="mine")
    assert counts(again) == (4, 0) and again.runs.equals(search().runs)


@pytest.mark.parametrize(
    ("cell", "edit"),
    [
        ("def potential(obs): return 1.0 * obs", "def potential(obs): return 2.0 * obs"),
        ("potential = lambda obs: PAY * obs", "PAY = 2.0"),
    ],
)
def test_an_edited_potential_is_refused(notebook, tmp_path, cell, edit):
    def train():
        return jaxrl.train("q-learning", jaxrl.Shaped(jaxrl.make("Pits-v0"), notebook.potential), out=tmp_path, **QUICK)

    notebook.run(f"PAY = 1.0\n{cell}")
    train()
    assert train().timing.steps == 0
    notebook.run(edit)
    with pytest.raises(jaxrl.InputError, match="code of Shaped has changed"):
        train()


def test_on_another_toolchain_it_resumes_and_says_what_it_cannot_compare(notebook, tmp_path, monkeypatch):
    notebook.define("1")
    study(notebook, tmp_path)
    monkeypatch.setattr("jaxrl.sweeps.edits.toolchain", lambda: "another")
    notebook.run("def helper(): return 2.0")  # which cannot be told from what the toolchain does
    with pytest.warns(UserWarning, match="runs of mine cannot be compared"):
        assert counts(study(notebook, tmp_path)) == (0, 4)
    assert "cannot be compared" in repr(jaxrl.load(tmp_path))

    notebook.run("def helper(): return 3.0")
    with pytest.raises(jaxrl.InputError, match="code of mine has changed"):
        study(notebook, tmp_path)
    notebook.run("def helper(): return 2.0")
    with warnings.catch_warnings(action="error"):
        retrained = study(notebook, tmp_path, retrain="mine")
    assert counts(retrained) == (2, 2) and "cannot be compared" not in repr(retrained)


def test_a_call_back_into_python_cannot_be_compared(notebook, tmp_path):
    notebook.define("jax.pure_callback(on_host, jax.ShapeDtypeStruct((), 'float32'), state, vmap_method='sequential')")
    notebook.run("def on_host(state): return np.float32(1)")
    jaxrl.train("q-learning", notebook.Paying(), out=tmp_path, **QUICK)
    notebook.run("def on_host(state): return np.float32(9)")
    assert CALLS["train"](notebook.Paying()) == 9
    with pytest.warns(UserWarning, match="call back into Python"):
        jaxrl.train("q-learning", notebook.Paying(), out=tmp_path, **QUICK)


def test_the_command_starts_afresh_after_an_edit_and_not_after_a_comment(tmp_path):
    def command(pay, comment=""):
        (tmp_path / "rates.py").write_text(f"PAY = {pay}  {comment}\n")
        words = "train q-learning my.py:Paying --steps 20 --json"
        output = subprocess.check_output(
            [sys.executable, "-B", "-m", "jaxrl", *words.split()], cwd=tmp_path, env=os.environ | cache, timeout=200
        )
        printed = json.loads(output)
        return printed["runs"][0]["score"], printed["timing"]["steps"]

    cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache")}
    (tmp_path / "my.py").write_text("import rates" + SOURCE.replace("REWARD", "rates.PAY"))
    assert [command(1), command(5), command(1, "# as at first")] == [(1, 20), (5, 20), (1, 0)]


def test_the_command_sees_an_edit_to_an_editable_install(tmp_path):
    def score():
        command = [sys.executable, "-B", "-m", "jaxrl", "train", "q-learning", "Pits-v0", "--json"]
        return json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=200))["runs"][0]["score"]

    copied = shutil.copytree(Path(jaxrl.__file__).parent, tmp_path / "jaxrl")
    assert score() == pytest.approx(0.9)
    (source,) = copied.rglob("q_learning.py")
    source.write_text(source.read_text().replace("next_q = ", "next_q = -"))
    assert score() < 0


def test_autoreload_is_seen(tmp_path):
    program = """
from pathlib import Path
import os, jaxrl
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()
for cell in ("%load_ext autoreload", "%autoreload 2", "import my, jaxrl; env = my.Paying()"):
    shell.run_cell(cell)
for pay in (1, 6):
    Path("my.py").write_text(Path("my.py").read_text().replace("float32(1)", f"float32({pay})"))
    os.utime("my.py", (2e9 + pay, 2e9 + pay))
    shell.run_cell("print(jaxrl.train('q-learning', env, steps=20).runs.score[0])")
"""
    (tmp_path / "my.py").write_text(SOURCE.replace("REWARD", "1"))
    own = os.environ | {"IPYTHONDIR": str(tmp_path)}
    output = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=own, text=True, timeout=200)
    assert output.split() == ["1.0", "6.0"]


def test_a_budget_that_ends_before_learning_is_refused():
    with pytest.raises(jaxrl.InputError, match=r"never learn.*learning_starts=5000"):
        jaxrl.sweep(jaxrl.DQN(), "CartPole-v1", {"learning_starts": [100, 5000, 2000]}, steps=2000)
    assert jaxrl.dry_run(jaxrl.DQN(learning_starts=2000), "CartPole-v1", steps=2000).runs == 1


def test_the_strength_of_shaping_is_no_task(tmp_path):
    shaped = jaxrl.Shaped(jaxrl.make("Pits-v0"), jnp.arange(16))
    space = {"env.strength": [0.0, 0.1, 1.0], "env.slip": [0.0, 0.1]}
    result = jaxrl.sweep("q-learning", shaped, space, out=tmp_path, **QUICK)
    for one in (result, jaxrl.load(tmp_path)):
        assert one.task_columns == ["env.slip"]
        assert one.policy(where={"env.slip": 0.1}).q.shape == (16, 4)


def test_two_functions_of_one_name_are_not_taken_for_one(notebook):
    notebook.run("def rate(count): return 0.1\nfirst = rate\ndef rate(count): return 0.2")
    with pytest.raises(jaxrl.InputError, match="both called rate"):
        jaxrl.dry_run(jaxrl.PPO(), "CartPole-v1", {"learning_rate": [notebook.first, notebook.rate]}, steps=1)


def test_an_edit_that_is_undone_leaves_nothing_behind_for_the_next_adapter(notebook):
    notebook.define("PAY + 20")
    first = jaxrl.to_gymnasium(env := notebook.Paying())
    first.reset(seed=0)
    notebook.PAY = 9.0
    first.step(0)
    notebook.PAY = 1.0
    assert adapter_reward(env) == 21


def test_an_edited_rule_for_derivatives_is_seen(notebook):
    def reward(pay):
        return jaxrl.rollout(notebook.Priced(pay=pay), None, KEY, num_envs=1, num_steps=1).reward.sum()

    notebook.define("same(self.pay)")
    notebook.run("same = jax.custom_jvp(lambda x: x)\nsame.defjvp(lambda x, change: (x[0], PAY * change[0]))")
    notebook.run("class Priced(Paying):\n    pay: float = 1.0")
    for notebook.PAY in (1.0, 9.0):
        assert jax.grad(reward)(1.0) == notebook.PAY


def test_no_module_of_jaxrl_passes_for_a_patch():
    for module in pkgutil.walk_packages(jaxrl.__path__, "jaxrl."):
        if module.name.startswith(source.TRACED):
            importlib.import_module(module.name)
    assert source.Source().revision() is not None
