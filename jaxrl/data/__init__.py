"""Minibatches and replay: how the built-in deep agents hold what they learn from."""

from jaxrl.data.minibatches import permutation, scan_minibatches
from jaxrl.data.priorities import Priorities, importance_weights, priority_of
from jaxrl.data.replay import Cursor, Experience, Replay, ReplayBatch
from jaxrl.data.replay_settings import ReplaySettings

__all__ = [
    "Cursor",
    "Experience",
    "Priorities",
    "Replay",
    "ReplayBatch",
    "ReplaySettings",
    "importance_weights",
    "permutation",
    "priority_of",
    "scan_minibatches",
]
