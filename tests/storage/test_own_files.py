"""jaxrl deletes, renames and overwrites only files that it wrote."""

import functools
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
from PIL import Image

import jaxrl
from tests.storage.format_1.cases import unpack
from tests.sweeps.common import assert_same, interrupted, sweep

USERS_FILES = [
    "checkpoints/notes.txt",
    "checkpoints/mine.safetensors",
    "checkpoints/old/0-at-1-0123abcd.safetensors",
    "results/mine/weights.safetensors",
    "results/host-0/weights.safetensors",
    "results/host-0/.weights.safetensors.0123abcd.partial",
    ".x.partial",
    ".notes.md.0123abcd.partial",
    "downloads/.sweep.json.0123abcd.partial",
    "curves.npy",
    "lineage.csv",
    "stopped.safetensors",
]


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture(scope="module")
def result():
    return sweep()


@pytest.fixture(scope="module")
def writers(result):
    """For each kind of file, its usual name and how to write it to a path."""
    rows = {"kind": "env", "name": "Pits-v0", "env": "Pits-v0", "copies": [1, 4], "runs": 1, "steps_per_second": 1e6}
    machine = jaxrl.bench([], ["Pits-v0"], copies=[4], seconds=0.02).machine
    measured = jaxrl.Throughput(pd.DataFrame(rows), machine)
    return {
        "policy.safetensors": result.policy().save,
        "report.html": result.report,
        "policy.gif": jaxrl.animate(result.policy(), result.env()).save,
        "bench.json": lambda path: measured.save(path.parent),
        "bench.png": lambda path: measured.save(path.parent),
        "runs.csv": lambda path: result.write_tables(path.parent),
        "curves.csv": lambda path: result.write_tables(path.parent),
    }


NAMES = ["policy.safetensors", "report.html", "policy.gif", "bench.json", "bench.png", "runs.csv", "curves.csv"]


@pytest.mark.filterwarnings("error:.*(damaged|cut off)")
def test_a_users_files_in_a_sweeps_folder_outlast_resuming_and_extending(tmp_path):
    call = functools.partial(sweep, out=tmp_path)
    interrupted(call, 3)
    paths = [put(tmp_path / name) for name in USERS_FILES]
    own = [
        tmp_path / name
        for name in (".runs.csv.0123abcd.partial", "results/host-0/.0-0123abcd.safetensors.0123abcd.partial")
    ]
    for path in own:
        put(path)
    call()
    assert_same(call(seeds=3), jaxrl.load(tmp_path))
    assert [path.read_text() for path in paths] == ["mine"] * len(paths)
    assert sorted(os.listdir(tmp_path / "checkpoints")) == ["mine.safetensors", "notes.txt", "old"]
    assert not any(path.exists() for path in own)


def test_checkpoints_may_lie_on_another_disk(tmp_path):
    call = functools.partial(sweep, out=tmp_path / "out")
    interrupted(call, 3)
    link = tmp_path / "out" / "checkpoints"
    link.symlink_to(shutil.move(link, tmp_path / "scratch"))
    put(link / "notes.txt")
    assert call().timing.steps < 16 * 900
    assert link.is_symlink() and os.listdir(link) == ["notes.txt"]


def test_a_users_lock_file_is_not_emptied(tmp_path):
    put(tmp_path / ".lock")
    with pytest.raises(jaxrl.InputError, match="not a sweep"):
        sweep(out=tmp_path)
    assert (tmp_path / ".lock").read_text() == "mine"


@pytest.mark.parametrize("edit", [lambda text: "mine", lambda text: text.replace("900", "901", 1)])
@pytest.mark.parametrize(("name", "other"), [("runs.csv", "curves.csv"), ("curves.csv", "runs.csv")])
def test_an_edited_table_is_kept_and_the_others_are_brought_up_to_date(tmp_path, name, other, edit):
    sweep(out=tmp_path)
    edited = edit((tmp_path / name).read_text())
    put(tmp_path / name, edited)
    with pytest.warns(UserWarning, match=f"{name} is not as jaxrl wrote it"):
        extended = sweep(out=tmp_path, seeds=3)
    assert (tmp_path / name).read_text() == edited and pd.read_csv(tmp_path / other).run.max() == 23
    with pytest.raises(jaxrl.InputError, match="left alone"):
        extended.write_tables(tmp_path)
    (tmp_path / name).unlink()
    extended.write_tables(tmp_path)
    assert pd.read_csv(tmp_path / name).run.max() == 23


def test_the_curves_of_a_large_sweep_are_kept_up_to_date(tmp_path, monkeypatch):
    monkeypatch.setattr("jaxrl.results.tables.MAX_CSV_CURVE_ROWS", 1)
    for seeds in (2, 3):
        sweep(out=tmp_path, seeds=seeds)
        assert np.load(tmp_path / "curves.npy")["run"].max() == 8 * seeds - 1


@pytest.mark.parametrize("name", NAMES)
def test_a_file_replaces_only_one_of_its_own_kind(writers, result, tmp_path, name):
    path, write = tmp_path / name, writers[name]
    result.policy().save(policy := tmp_path / "other.safetensors")
    for users in (b"x = 1\n", b'{"machine": 1}', b"run,step,loss\n0,1,2\n", policy.read_bytes()[9:]):
        path.write_bytes(users)
        with pytest.raises(jaxrl.InputError, match=f"{name} exists and is not .* as jaxrl wrote it"):
            write(path)
        assert path.read_bytes() == users
    for make, what in ((lambda: path.symlink_to(policy), "link"), (path.mkdir, "folder")):
        path.unlink()
        make()
        with pytest.raises(jaxrl.InputError, match=f"is a {what}"):
            write(path)
    path.rmdir()
    path.touch()
    write(path)
    first = path.stat().st_ino
    with path.open("rb"):  # so that its number is not given to the next file
        write(path)
        assert path.stat().st_size > 0 and path.stat().st_ino != first


@pytest.mark.parametrize("name", [*NAMES, "cartpole.gif", "values.gif"])
def test_what_the_first_release_wrote_may_be_replaced(writers, tmp_path, name):
    folder = unpack("outputs", tmp_path)
    shutil.copytree(unpack("ppo", tmp_path) / "finished", folder, dirs_exist_ok=True)
    shutil.copy(tmp_path / "ppo" / "policy.safetensors", folder)
    before = (folder / name).read_bytes()
    writers.get(name, writers["policy.gif"])(folder / name)
    assert (folder / name).read_bytes() != before


def test_a_table_of_the_first_release_with_a_users_column_is_kept(result, tmp_path):
    folder = unpack("ppo", tmp_path) / "finished"
    pd.read_csv(folder / "runs.csv").assign(note="good").to_csv(folder / "runs.csv", index=False)
    with pytest.raises(jaxrl.InputError, match="left alone"):
        result.write_tables(folder)


def test_a_users_pictures_pages_and_weights_are_kept(writers, tmp_path):
    frames = [Image.fromarray(frame) for frame in np.random.default_rng(0).integers(256, size=(3, 8, 8, 3), dtype="u1")]
    frames[0].save(tmp_path / "policy.gif", save_all=True, append_images=frames[1:], loop=0, duration=50)
    frames[0].save(tmp_path / "bench.png")
    put(tmp_path / "report.html", "<!doctype html><title>Trained with python 3, jaxrl and patience</title>")
    safetensors.numpy.save_file({"weights": np.zeros(1)}, tmp_path / "policy.safetensors")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in before:
        with pytest.raises(jaxrl.InputError, match="left alone"):
            writers[path.name](path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(("frames", "levels", "optimize"), [(1, 4, True), (3, 4, True), (3, 256, False)])
def test_a_users_gif_of_one_palette_is_kept(writers, tmp_path, frames, levels, optimize):
    first, *rest = map(Image.fromarray, np.random.default_rng(0).integers(levels, size=(frames, 64, 64), dtype="u1"))
    first.save(tmp_path / "mine.gif", save_all=True, append_images=rest, loop=0, duration=50, optimize=optimize)
    with pytest.raises(jaxrl.InputError, match="left alone"):
        writers["policy.gif"](tmp_path / "mine.gif")


def test_a_policy_replaces_no_file_of_its_sweep(tmp_path):
    result = sweep(out=tmp_path)
    for path in [tmp_path / "sweep.json", tmp_path / "runs.csv", *tmp_path.glob("results/*/*")]:
        with pytest.raises(jaxrl.InputError, match="not a policy file"):
            result.policy().save(path)
    assert_same(jaxrl.load(tmp_path), result)


def test_a_relative_folder_outlasts_a_change_of_directory(result, tmp_path, monkeypatch):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path)
    trained, loaded = sweep(out="a"), jaxrl.load("a")
    assert trained.folder == Path("a")
    moved_meanwhile = sweep(out="b", callback=lambda _: os.chdir(elsewhere))
    for one in (trained, loaded, moved_meanwhile):
        np.testing.assert_array_equal(one.policy().q, result.policy().q)
    assert trained.folder == tmp_path / "a" and (tmp_path / "b" / "runs.csv").exists() and not os.listdir(elsewhere)
