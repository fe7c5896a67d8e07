"""Networks, their layers and distributions, and the optimiser: what the built-in deep agents are made of."""

from jaxrl.nn import noisy
from jaxrl.nn.activations import dormant_fraction, layer_norm, relu, tanh
from jaxrl.nn.convolution import ConvTorso
from jaxrl.nn.distributions import (
    Categorical,
    Distribution,
    Gaussian,
    MultiCategorical,
    action_size,
    make_distribution,
    policy_head,
)
from jaxrl.nn.learner import Learner
from jaxrl.nn.linear import dense, init_layer, orthogonal
from jaxrl.nn.mlp import MLP, Head, TwinCritics
from jaxrl.nn.networks import Network, Outputs, Towers, named_features
from jaxrl.nn.parameters import Optimizer, OptimizerState, Parameters
from jaxrl.nn.recurrent import GRU

__all__ = [
    "GRU",
    "MLP",
    "Categorical",
    "ConvTorso",
    "Distribution",
    "Gaussian",
    "Head",
    "Learner",
    "MultiCategorical",
    "Network",
    "Optimizer",
    "OptimizerState",
    "Outputs",
    "Parameters",
    "Towers",
    "TwinCritics",
    "action_size",
    "dense",
    "dormant_fraction",
    "init_layer",
    "layer_norm",
    "make_distribution",
    "named_features",
    "noisy",
    "orthogonal",
    "policy_head",
    "relu",
    "tanh",
]
