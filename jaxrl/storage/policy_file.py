"""A policy in one safetensors file."""

import os
from pathlib import Path
from typing import Any

from jaxrl.core.settings import require
from jaxrl.storage.descriptions import Rebuilder, Unavailable, describe
from jaxrl.storage.files import Arrays, array_file, read_arrays, write_arrays

POLICY = array_file("policy")


def write_policy(path: str | os.PathLike[str], policy: Any) -> None:
    arrays: Arrays = {}
    write_arrays(Path(path).expanduser(), "policy", {"policy": describe(policy, arrays)}, arrays)


def read_policy(path: str | os.PathLike[str], like: Any = None) -> Any:
    file = Path(path).expanduser()
    require(not file.is_dir(), f"{path} is a folder; use jaxrl.load(folder).policy().")
    header, arrays = read_arrays(file, "policy")
    policy = Rebuilder(like, arrays)(header["policy"])
    if isinstance(policy, Unavailable):
        raise policy.error()
    return policy
