"""The same call again: after an interruption, after damage, and with more or other things asked for."""

import errno
import functools
import importlib
import json
import os
import signal

import numpy as np
import pandas as pd
import pytest

import jaxrl
from jaxrl.agents import registry
from jaxrl.engine.plan import installed_versions
from jaxrl.results import tables
from jaxrl.sweeps import execution
from tests.sweeps.common import (
    AGENT,
    GRID,
    STRATEGIES,
    WORLD,
    assert_same,
    assert_same_runs,
    chunks_of,
    interrupted,
    sweep,
)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


def cut_off(path):
    path.write_bytes(path.read_bytes()[:-9])


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 9 // 10] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_finished_sweep_loads_and_resumes_without_a_step_or_a_write(uninterrupted, tmp_path, strategy):
    call = functools.partial(sweep, out=tmp_path, strategy=STRATEGIES[strategy])
    call()
    before, again = contents(tmp_path), call()
    assert again.timing.steps == 0 and contents(tmp_path) == before
    assert not (tmp_path / "checkpoints").exists()
    for result in (again, jaxrl.load(tmp_path)):
        assert_same(result, uninterrupted(strategy))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_pandas_opens_the_tables(tmp_path, strategy):
    result = sweep(out=tmp_path, strategy=STRATEGIES[strategy])
    for name in ("runs", "curves", *["lineage"] * (strategy == "population")):
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / f"{name}.csv"), getattr(result, name), check_dtype=False)


def test_long_curves_are_a_record_array_that_pandas_opens(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "MAX_CSV_CURVE_ROWS", 50)
    monkeypatch.setattr(tables, "BLOCK_ROWS", 30)
    sweep(out=tmp_path, seeds=1, space={"learning_rate": [0.3], "epsilon": [0.1]})
    assert (tmp_path / "curves.csv").exists()
    for result in (sweep(out=tmp_path), sweep(out=tmp_path / "halved", strategy="halving", steps=2_700, seeds=3)):
        stored = pd.DataFrame(np.load(result.folder / "curves.npy")).sort_values(["run", "step"], ignore_index=True)
        pd.testing.assert_frame_equal(stored, result.curves, check_dtype=False, check_exact=True)
        assert not (result.folder / "curves.csv").exists()


@pytest.mark.parametrize("at_chunk", [1, 8, 17, 25])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_ctrl_c_loses_no_step_and_changes_no_bit(uninterrupted, tmp_path, strategy, at_chunk):
    call = functools.partial(sweep, out=tmp_path, strategy=STRATEGIES[strategy])
    partial = interrupted(call, at_chunk)
    assert partial is jaxrl.partial_result()
    assert "unfinished" in set(partial.runs.status) and "unfinished" in repr(partial)
    assert pd.read_csv(tmp_path / "runs.csv").steps.tolist() == partial.runs.steps.tolist()
    resumed = call()
    assert_same(resumed, uninterrupted(strategy))
    assert partial.timing.steps + resumed.timing.steps == uninterrupted(strategy).timing.steps


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_interrupting_again_and_again_still_arrives(uninterrupted, tmp_path, strategy):
    call = functools.partial(sweep, out=tmp_path, strategy=STRATEGIES[strategy], evaluations=5, keep=8)
    for _ in range(4):
        interrupted(call, 3)
    assert_same(call(), call(out=None))


@pytest.mark.parametrize(("echo_seconds", "raised"), [(1e9, jaxrl.Interrupted), (-1, KeyboardInterrupt)])
def test_an_echo_of_a_signal_does_not_cut_the_saving_short_but_a_later_one_does(monkeypatch, echo_seconds, raised):
    def signal_twice(_):
        for _ in range(2):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(execution, "ECHO_SECONDS", echo_seconds)
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    with chunks_of(50), pytest.raises(KeyboardInterrupt) as ended:
        sweep(callback=signal_twice)
    assert signal.signal(signal.SIGINT, inherited) is signal.default_int_handler
    assert ended.type is raised


def test_the_steps_beside_a_score_are_those_of_the_runs_behind_it(tmp_path):
    sweep(None, out=tmp_path)
    partial = interrupted(lambda: sweep(None, seeds=4, out=tmp_path), 2)
    assert partial.runs.steps.min() < 900
    assert partial.summary()[["seeds", "steps"]].to_numpy().tolist() == [[2, 900]]


def test_without_a_folder_the_partial_result_has_curves_and_policies(uninterrupted):
    partial = interrupted(sweep, 6)
    run = partial.runs.steps.idxmax()
    assert 0 < partial.runs.steps[run] < 900 and np.isnan(partial.runs.score[run])
    assert partial.state(run).q.any()
    so_far = uninterrupted().curves.query(f"run == {run} and step <= {partial.runs.steps[run]}")
    assert len(so_far) and partial.curves.query(f"run == {run}").mean_q.tolist() == so_far.mean_q.tolist()


def test_more_seeds_and_values_train_only_what_is_new(uninterrupted, tmp_path):
    first = sweep({"learning_rate": [0.3, 0.05], "epsilon": 0.8}, seeds=1, out=tmp_path)
    results = contents(tmp_path / "results")
    grown = sweep(dict(reversed(GRID.items())), out=tmp_path)
    assert grown.timing.steps == 14 * 900
    assert results.items() <= contents(tmp_path / "results").items()
    assert_same_runs(grown, first, [0, 1])
    order = grown.runs.sort_values([*GRID, "seed"]).run
    for result in (grown, jaxrl.load(tmp_path)):
        assert_same_runs(result, uninterrupted(), order, range(16))


def test_a_trained_configuration_grows_into_a_sweep(tmp_path):
    sweep(None, out=tmp_path)
    grown = sweep({"gamma": [0.5, AGENT.gamma]}, out=tmp_path)
    assert grown.runs.gamma.tolist() == [AGENT.gamma] * 2 + [0.5] * 2 and grown.timing.steps == 2 * 900


def test_new_runs_do_not_send_interrupted_ones_back_to_the_start(tmp_path):
    partial = interrupted(lambda: sweep(None, out=tmp_path), 5)
    grown = sweep(None, seeds=4, out=tmp_path)
    assert_same(grown, sweep(None, seeds=4))
    assert partial.timing.steps + grown.timing.steps == 4 * 900


def test_more_samples_extend_a_search(tmp_path):
    call = functools.partial(sweep, {"learning_rate": jaxrl.log_uniform(0.01, 1)}, out=tmp_path)
    call(samples=3)
    grown = call(samples=5)
    assert grown.timing.steps == 2 * 2 * 900
    assert_same(grown, call(samples=5, out=None))


def test_the_stored_tile_width_is_used_on_another_machine(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxrl.engine.placement.Machine.tile_width", lambda *_: 4)
    interrupted(lambda: sweep(out=tmp_path, tile_width=None), 5)
    monkeypatch.setattr("jaxrl.engine.placement.Machine.tile_width", lambda *_: 3)
    assert set(sweep(out=tmp_path, tile_width=None).plan.tile_width) == {4}


def test_the_stored_settings_stand_when_a_release_has_changed_a_preset(tmp_path, monkeypatch):
    def call(seeds, **preset):
        monkeypatch.setattr(registry, "_tuned", lambda *_: preset)
        return sweep(None, "q-learning", steps=None, seeds=seeds, out=tmp_path)

    call(1, steps=900, learning_rate=0.3)
    monkeypatch.setitem(installed_versions(), "jaxrl", "99")
    with pytest.warns(UserWarning, match="begun with jaxrl"), pytest.warns(UserWarning, match="stored settings are"):
        resumed = call(2, steps=50, learning_rate=0.9)
    assert_same(resumed, sweep(None, jaxrl.QLearning(learning_rate=0.3)))


@pytest.mark.parametrize(("name", "value"), [("learning_rate", 0.9), ("steps", 450)])
def test_an_edited_preset_is_an_edit(tmp_path, monkeypatch, name, value):
    def call(**more):
        return sweep(None, "q-learning", steps=None, out=tmp_path, **more)

    monkeypatch.setattr(registry, "_tuned", lambda *_: preset)
    preset = {"steps": 900, "learning_rate": 0.3}
    call()
    preset[name] = value
    with pytest.raises(jaxrl.InputError, match=f"{name} .*, not {value}.*retrain='q-learning'"):
        call()
    agent = jaxrl.QLearning(learning_rate=preset["learning_rate"])
    assert_same(call(retrain="q-learning"), sweep(None, agent, steps=preset["steps"]))


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (("q-learning", 500), ("q-learning", None), "steps 500, not 20000"),
        (({"a": "q-learning"}, 500), ({"a": "sarsa"}, 500), "QLearning, not Sarsa"),
        (({"q-learning": jaxrl.QLearning()}, 500), ("q-learning", 500), "learning_rate 0.1, not 0.5"),
    ],
)
def test_a_preset_is_not_answered_with_runs_that_did_not_take_it(tmp_path, first, second, message):
    jaxrl.train(first[0], "Pits-v0", steps=first[1], out=tmp_path)
    with pytest.raises(jaxrl.InputError, match=message):
        jaxrl.train(second[0], "Pits-v0", steps=second[1], out=tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": 901}, "steps 900, not 901"),
        ({"agent": AGENT.replace(gamma=0.5)}, "gamma 0.95, not 0.5"),
        ({"env": WORLD.replace(slip=0.3)}, "env.slip 0.2, not 0.3"),
        ({"env": WORLD.replace(map="S..\n..X\n..G")}, "env.map"),
        ({"agent": "dqn"}, "agents and environments"),
        ({"space": GRID | {"epsilon": [0.1, 0.7]}}, "epsilon 0.8, not 0.1 or 0.7"),
        ({"space": GRID | {"gamma": 0.5}}, "gamma 0.95, not 0.5"),
        ({"seeds": 1}, "seeds that include 1"),
        ({"log_points": 11}, "log_points 10, not 11"),
        ({"eval_episodes": 5}, "eval_episodes 32, not 5"),
        ({"strategy": "halving"}, "strategy None, not Halving"),
    ],
)
def test_any_other_change_is_refused_by_name_and_touches_nothing(tmp_path, change, message):
    sweep(out=tmp_path)
    before = contents(tmp_path)
    with pytest.raises(jaxrl.InputError, match=message):
        sweep(out=tmp_path, **change)
    assert contents(tmp_path) == before


def test_another_init_is_refused(uninterrupted, tmp_path):
    for _ in range(2):
        sweep(None, out=tmp_path, init=uninterrupted().state(0))
    with pytest.raises(jaxrl.InputError, match="another init"):
        sweep(None, out=tmp_path, init=uninterrupted().state(1))


@pytest.mark.parametrize("strategy", ["halving", "population"])
def test_a_search_refuses_additions(tmp_path, strategy):
    sweep(out=tmp_path, strategy=STRATEGIES[strategy])
    with pytest.raises(jaxrl.InputError, match="none can be added"):
        sweep(out=tmp_path, strategy=STRATEGIES[strategy], seeds=3)


def test_a_folder_of_other_things_is_left_alone(tmp_path):
    (tmp_path / "runs.csv").write_text("mine")
    for out in (tmp_path, tmp_path / "runs.csv"):
        with pytest.raises(jaxrl.InputError, match="not a sweep"):
            sweep(out=out)
    assert os.listdir(tmp_path) == ["runs.csv"] and (tmp_path / "runs.csv").read_text() == "mine"


def test_a_users_agent_needs_like_and_its_edited_code_is_refused(tmp_path, monkeypatch):
    source = tmp_path / "users_agent.py"
    source.write_text("import jax, jaxrl\n\nclass Mine(jaxrl.QLearning):\n    boldness: float = 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    module, out = importlib.import_module("users_agent"), tmp_path / "out"
    result = sweep({"boldness": [1.0, 2.0]}, module.Mine(), out=out)
    assert jaxrl.load(out).runs.equals(result.runs)
    with pytest.raises(jaxrl.InputError, match="users_agent:Mine.*like="):
        jaxrl.load(out).policy()
    assert_same(jaxrl.load(out, like=module.Mine()), result)

    source.write_text(source.read_text() + "    # A comment changes nothing.\n")
    assert sweep({"boldness": [1.0, 2.0]}, module.Mine(), out=out).timing.steps == 0
    edit = "    def init(self, env, key): return super().init(env, jax.random.fold_in(key, 1))\n"
    source.write_text(source.read_text() + edit)
    with pytest.raises(jaxrl.InputError, match="code of Mine has changed"):
        sweep({"boldness": [1.0, 2.0]}, importlib.reload(module).Mine(), out=out)


@pytest.mark.parametrize("damage", [cut_off, flip_a_bit])
def test_a_damaged_checkpoint_costs_only_the_work_since_the_one_before(tmp_path, damage):
    call = functools.partial(sweep, None, seeds=4, out=tmp_path, save_seconds=1e-9)
    interrupted(call, 9)
    stored = {int(path.name.split("-")[2]): path for path in (tmp_path / "checkpoints").iterdir()}
    good, last = sorted(stored)
    damage(stored[last])
    with pytest.warns(UserWarning, match="go on from an earlier point"):
        resumed = call()
    assert resumed.timing.steps == 4 * (900 - good) and good > 0
    assert_same(resumed, call(out=None))


@pytest.mark.parametrize("damage", [cut_off, flip_a_bit])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_whichever_file_of_results_is_damaged_its_runs_are_trained_again(uninterrupted, tmp_path, strategy, damage):
    call = functools.partial(sweep, strategy=STRATEGIES[strategy])
    for index in range(len(call(out=tmp_path / "0").ledger.records)):
        folder = call(out=tmp_path / str(index)).ledger.folder
        damage(folder.results_paths()[index])
        with pytest.warns(UserWarning, match="trains its runs again"):
            resumed = call(out=folder.path)
        assert resumed.timing.steps > 0
        assert_same(resumed, uninterrupted(strategy))


def test_a_damaged_or_newer_specification_says_so(tmp_path):
    sweep(out=tmp_path)
    path = tmp_path / "sweep.json"
    stored = json.loads(path.read_text())
    path.write_text(json.dumps(stored, indent=4))  # other spacing is no damage
    assert sweep(out=tmp_path).timing.steps == 0
    for text, message in (
        (json.dumps(stored)[:200], "cut off"),
        (json.dumps(stored | {"seed": stored["seed"][::-1]}), "damaged, or has been edited"),
        (json.dumps(stored | {"format": 3}), "format 3.*upgrade"),
    ):
        path.write_text(text)
        for call in (lambda: jaxrl.load(tmp_path), lambda: sweep(out=tmp_path)):
            with pytest.raises(jaxrl.InputError, match=message):
                call()


@pytest.mark.parametrize("whole_files", [0, 1, 5, 20])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_disk_that_fills_says_so_and_resumes(uninterrupted, tmp_path, monkeypatch, strategy, whole_files):
    room = iter(range(whole_files))

    def fsync(_):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    call = functools.partial(sweep, out=tmp_path, strategy=STRATEGIES[strategy])
    with monkeypatch.context() as patch, chunks_of(50), pytest.raises(OSError, match="Cannot write .*No space left"):
        patch.setattr(os, "fsync", fsync)
        call(save_seconds=1e-9)
    assert not list(tmp_path.rglob("*.partial"))
    assert_same(call(), uninterrupted(strategy))
