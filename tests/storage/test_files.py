import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy

import jaxrl
from jaxrl.core import keys
from jaxrl.storage import files, states


def test_a_tree_comes_back_with_its_keys_and_dtypes(tmp_path):
    tree = {
        "keys": (jax.random.key(3), keys.seed_key(4)),
        "arrays": [np.ones((2, 0)), np.arange(6).reshape(2, 3).T, np.array(True), np.ones(2, jnp.bfloat16)],
    }
    files.write_arrays(tmp_path / "file", "test", {"note": "é"}, states.to_arrays(tree))
    header, arrays = files.read_arrays(tmp_path / "file", "test")
    assert header["note"] == "é"
    for old, new in zip(*map(jax.tree.leaves, (tree, states.from_arrays(arrays, tree))), strict=True):
        assert (old.dtype, old.shape) == (new.dtype, new.shape) and (old == new).all()


def test_no_cut_and_no_changed_byte_gives_other_contents(tmp_path):
    path, arrays = tmp_path / "file", {"a": np.arange(4, dtype=np.float32), "b": np.arange(4, dtype=np.int32)}
    files.write_arrays(path, "test", {"iteration": 7}, arrays)
    whole = path.read_bytes()
    for place in range(len(whole)):
        for damaged in (whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(files.DamagedFileError, match="file"):
                files.read_arrays(path, "test")


def test_a_write_that_fails_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    any_file = files.Kind("a file", lambda _: True)
    with pytest.raises(KeyboardInterrupt), files.replacing(tmp_path / "file", any_file) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]


def test_what_is_not_a_policy_file_says_so(tmp_path):
    safetensors.numpy.save_file({"a": np.zeros(1)}, tmp_path / "foreign")
    files.write_arrays(tmp_path / "checkpoint", "checkpoint", {}, {})
    files.write_arrays(tmp_path / "newer", "policy", {"format": 3}, {})
    for name, message in {
        "absent": "There is no file",
        "foreign": "not a jaxrl policy file",
        ".": "is a folder",
        "checkpoint": "is a checkpoint file",
        "newer": "format 3.*upgrade jaxrl",
    }.items():
        with pytest.raises(jaxrl.InputError, match=message):
            jaxrl.load_policy(tmp_path / name)
