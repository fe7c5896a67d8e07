"""Collecting, returns, losses, exploration, normalising and intrinsic rewards: what the built-in agents are made of."""

from jaxrl.core.compiling import materialize
from jaxrl.core.keys import split
from jaxrl.core.short_axis import argmax, maximum, pick
from jaxrl.envs.masks import action_mask, has_action_mask, random_action, without_mask
from jaxrl.envs.spaces import narrow
from jaxrl.rl import tables, traces
from jaxrl.rl.action_noise import advance_noise, as_uniform
from jaxrl.rl.atoms import Atoms, ReturnRange, categorical_loss
from jaxrl.rl.bootstrap import rollout_values
from jaxrl.rl.clock import Clock
from jaxrl.rl.collecting import Collector, Rollout
from jaxrl.rl.exploration import (
    draw,
    draw_at,
    epsilon_greedy,
    epsilon_greedy_weights,
    mask_values,
    mean_value,
    novelty_target,
    softmax_weights,
    upper_bounds,
)
from jaxrl.rl.intrinsic import RND, IntrinsicReward, Rewards
from jaxrl.rl.losses import (
    approximate_kl,
    average_loss,
    clipped_surrogate,
    half_squared_error,
    policy_gradient,
    twin_td_loss,
)
from jaxrl.rl.metrics import EpisodeMean, Mean, Metrics, episode_metrics, explained_variance, only_if
from jaxrl.rl.normalizing import Moments, ObsNormalizer, RewardNormalizer, has_changed, standardize
from jaxrl.rl.returns import discounted_returns, gae, lambda_returns, td_target
from jaxrl.rl.updates import scan_delayed_updates, scan_updates

__all__ = [
    "RND",
    "Atoms",
    "Clock",
    "Collector",
    "EpisodeMean",
    "IntrinsicReward",
    "Mean",
    "Metrics",
    "Moments",
    "ObsNormalizer",
    "ReturnRange",
    "RewardNormalizer",
    "Rewards",
    "Rollout",
    "action_mask",
    "advance_noise",
    "approximate_kl",
    "argmax",
    "as_uniform",
    "average_loss",
    "categorical_loss",
    "clipped_surrogate",
    "discounted_returns",
    "draw",
    "draw_at",
    "episode_metrics",
    "epsilon_greedy",
    "epsilon_greedy_weights",
    "explained_variance",
    "gae",
    "half_squared_error",
    "has_action_mask",
    "has_changed",
    "lambda_returns",
    "mask_values",
    "materialize",
    "maximum",
    "mean_value",
    "narrow",
    "novelty_target",
    "only_if",
    "pick",
    "policy_gradient",
    "random_action",
    "rollout_values",
    "scan_delayed_updates",
    "scan_updates",
    "softmax_weights",
    "split",
    "standardize",
    "tables",
    "td_target",
    "traces",
    "twin_td_loss",
    "upper_bounds",
    "without_mask",
]
