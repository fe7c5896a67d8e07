"""Reading what format 1, from version 0.1.0, stored under other names or in another form."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxrl.core.packing import EXPONENT_BIT, Packed, is_small
from jaxrl.storage.files import Arrays

# A part of a deep agent's state as it is named now, and as it was. Of several, the first that is stored counts.
FORMER_PATHS = {
    r"obs_normalizer/": ["observer/"],
    r"rewards/normalizer/": ["rewards/"],
    r"critics/": [""],
    r"collector/envs/obs": ["envs/obs/0", "envs/obs"],  # policy-gradient agents kept their memory beside it
    r"collector/envs/": ["envs/"],
    r"collector/carry/": ["envs/obs/1/"],
    r"collector/noise": ["envs/obs/1/noise", "noise"],
}
# Parts that are new, and what they start as. An infinite record of a setting stands for an unknown one.
ADDED_PATHS = {r"/residuals/\d$": 0.0, r"(first_gamma|first_temperature|first_range/\w+)$": math.inf}

HEAD_NAMES = {
    "ActorPolicy": "policy",
    "RecurrentPolicy": "policy",
    "SquashedPolicy": "policy",
    "DeterministicPolicy": "policy",
    "QNetworkPolicy": "q",
}
FORMER_CLASSES = {"RecurrentPolicy": "ActorPolicy", "Network": "MLP", "RecurrentNetwork": "GRU"}
FORMER_DEFAULTS = {"precision": "highest"}


def upgrade_state(arrays: Mapping[str, np.ndarray], like: Mapping[str, Any]) -> Arrays:
    """Stored arrays as they are named now. `like` gives the parts that are wanted by name, with `Packed` ones whole."""
    upgraded = dict(arrays)
    for name, part in like.items():
        if isinstance(part, Packed):
            if (words := arrays.get(f"{name}/words")) is not None and words.dtype == np.uint32:
                upgraded[f"{name}/words"] = _as_float_words(words, part)
        elif name not in arrays and (array := _former(arrays, name)) is not None:
            upgraded[name] = array
    for name in like:
        if name not in upgraded and (array := _added(upgraded, like, name)) is not None:
            upgraded[name] = array
    return upgraded


def _former(arrays: Mapping[str, np.ndarray], name: str) -> np.ndarray | None:
    renamed = (re.sub(f"(?<![^/]){now}", one, name, count=1) for now, former in FORMER_PATHS.items() for one in former)
    return next((arrays[former] for former in renamed if former in arrays), None)


def _added(arrays: Arrays, like: Mapping[str, Any], name: str) -> np.ndarray | None:
    value = next((value for pattern, value in ADDED_PATHS.items() if re.search(pattern, name)), None)
    known = next((known for known in like if known.endswith("params/vector") and known in arrays), None)
    if value is None or known is None:
        return None
    # `like` and the arrays may each have a first axis of runs, and not of the same length.
    shape = *arrays[known].shape[:-1], *like[name].shape[like[known].ndim - 1 :]
    return np.full(shape, value, np.float32)


def _as_float_words(words: np.ndarray, like: Packed) -> np.ndarray:
    """Packed words were the plain bits of every field."""
    small = [(math.prod(shape), dtype) for shape, dtype in like.layout[1] if is_small(shape, dtype)]
    flips = [np.full(size, 0 if dtype == np.float32 else EXPONENT_BIT, np.uint32) for size, dtype in small]
    return (words ^ np.concatenate(flips)).view(np.float32)


def upgrade_description(name: str, fields: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A stored class and its described fields, as they are now. A policy's network had one output, with no name."""
    network = fields.get("network")
    if name in HEAD_NAMES and isinstance(network, dict) and network.get("class") in FORMER_CLASSES:
        own = dict(network["fields"])
        head = {"name": HEAD_NAMES[name], "size": own.pop("outputs"), "gain": own.pop("head_gain")}
        own["heads"] = [{"class": "Head", "fields": head}]
        fields = fields | {"network": {"class": FORMER_CLASSES[network["class"]], "fields": own}}
    return FORMER_CLASSES.get(name, name), fields
