"""What jaxrl 0.1.0 stored for every agent, wrapper and strategy must open, act alike and resume.

Never write an archive again to pass. Rankings are derived from what is stored and may change, so none is compared.
"""

import json

import jax
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import jaxrl
from jaxrl.storage.descriptions import with_stored_defaults
from tests.storage.format_1.cases import CASES, FOLDER, play, unpack

ROUNDING = {"rtol": 1e-3, "atol": 1e-4}
DERIVED = ["auc", "episode_return", "episode_length"]

pytestmark = pytest.mark.filterwarnings("ignore:.*(was begun with|cannot be compared)", "error:.*left alone")


@pytest.fixture(params=[name for name in CASES if (FOLDER / f"{name}.zip").exists() or "python" not in name])
def stored(request, tmp_path):
    return CASES[request.param], unpack(request.param, tmp_path)


def assert_has_table(table, path, **tolerance):
    expected = pd.read_csv(path).drop(columns=DERIVED, errors="ignore")
    if "step" in expected:  # a curve may have gained rows
        table = expected[["run", "step"]].merge(table)
    pd.testing.assert_frame_equal(table[list(expected)], expected, check_dtype=False, **tolerance)


def assert_has_tables(result, folder, **tolerance):
    for path in folder.glob("*.csv"):
        assert_has_table(getattr(result, path.stem), path, **tolerance)


def assert_acts_as_stored(policy, folder, **tolerance):
    expected = np.load(folder / "expected.npz")
    named = {name.removeprefix("obs/"): expected[name] for name in expected if name.startswith("obs/")}
    for name in ("greedy", "sampled"):
        actions = play(policy, named.get("", named), is_sampled=name == "sampled")
        np.testing.assert_allclose(actions, expected[name], **tolerance)


def learned_arrays(folder, run):
    """The arrays that a run ended with, read without jaxrl."""
    paths = {}
    for path in folder.glob("results/*/*.safetensors"):
        with safetensors.safe_open(path, "numpy") as file:
            if run in file.get_tensor("state_runs"):
                paths[json.loads(file.metadata()["jaxrl"])["iteration"]] = path
    arrays = safetensors.numpy.load_file(paths[max(paths)])
    return {name: rows[arrays["state_runs"] == run] for name, rows in arrays.items() if name.startswith("states/")}


def test_the_sweeps_open_whole(stored):
    case, folder = stored
    for kind in ("finished", "interrupted"):
        assert_has_tables(jaxrl.load(folder / kind), folder / kind)
    result = jaxrl.load(folder / "finished", case.like)
    for run in result.runs.run:
        swept = {name: getattr(result.agent(run), name) for name in case.options.get("space", ())}
        if case.needs_like:  # two functions are never equal
            assert (type(result.agent(run)), type(result.env(run))) == (type(case.agent()), type(case.env()))
        else:
            assert (result.agent(run), result.env(run)) == (
                with_stored_defaults(case.agent().replace(**swept), result.agent(run)),
                case.env(),
            )
        # The parts of a state may be renamed or regrouped, but none of their numbers may be lost.
        numbers = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(result.state(run))])
        for name, array in learned_arrays(folder / "finished", run).items():
            assert np.isin(array, numbers).all(), name
    if case.init_from is not None:
        first = jaxrl.load(unpack(case.init_from, folder) / "finished").state(0)
        jax.tree.map(np.testing.assert_array_equal, result.init, first)


def test_the_policy_acts_as_it_did(stored):
    case, folder = stored
    run = np.load(folder / "expected.npz")["run"]
    assert_acts_as_stored(jaxrl.load_policy(folder / "policy.safetensors", case.like), folder, atol=1e-5)
    assert_acts_as_stored(jaxrl.load(folder / "finished", case.like).policy(int(run)), folder, atol=1e-5)


def test_the_interrupted_sweep_resumes_to_where_it_would_have_got(stored):
    case, folder = stored
    resumed, finished = case.sweep(folder / "interrupted"), jaxrl.load(folder / "finished", case.like)
    assert resumed.timing.steps == np.load(folder / "expected.npz")["remaining_steps"]
    for result in (resumed, jaxrl.load(folder / "interrupted", case.like)):
        assert_has_tables(result, folder / "finished", **ROUNDING)
        for run in finished.runs.run:
            for ours, theirs in zip(*(jax.tree.leaves(one.state(run)) for one in (result, finished)), strict=True):
                np.testing.assert_allclose(ours, theirs, **ROUNDING)
    assert pd.read_csv(folder / "interrupted" / "runs.csv").steps.tolist() == finished.runs.steps.tolist()
    assert case.sweep(folder / "finished").timing.steps == 0


def test_every_environment_opens_as_it_was(tmp_path):
    result = jaxrl.load(unpack("environments", tmp_path))
    assert len(result.runs) == 25
    for run, name in enumerate(result.runs.env):
        assert result.env(run) == jaxrl.make(name)
