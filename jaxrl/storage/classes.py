"""The names under which jaxrl's own classes are stored.

A name is part of the format, and never changes. When a class moves or is renamed, change only its address here.
"""

import pkgutil
from typing import Any

ADDRESSES = {
    "Box": "jaxrl.envs.spaces:Box",
    "Discrete": "jaxrl.envs.spaces:Discrete",
    "MultiDiscrete": "jaxrl.envs.spaces:MultiDiscrete",
    "Dict": "jaxrl.envs.spaces:Dict",
    "Map": "jaxrl.envs.tabular.maps:Map",
    "CartPole": "jaxrl.envs.classic.cartpole:CartPole",
    "CartPoleNoVelocity": "jaxrl.envs.classic.blind_cartpole:CartPoleNoVelocity",
    "Acrobot": "jaxrl.envs.classic.acrobot:Acrobot",
    "MountainCar": "jaxrl.envs.classic.mountain_car:MountainCar",
    "MountainCarContinuous": "jaxrl.envs.classic.mountain_car:MountainCarContinuous",
    "Pendulum": "jaxrl.envs.classic.pendulum:Pendulum",
    "Catch": "jaxrl.envs.classic.catch:Catch",
    "GridWorld": "jaxrl.envs.tabular.gridworld:GridWorld",
    "WindyGrid": "jaxrl.envs.tabular.windy_grid:WindyGrid",
    "Maze": "jaxrl.envs.tabular.maze:Maze",
    "MDP": "jaxrl.envs.tabular.mdp:MDP",
    "Taxi": "jaxrl.envs.tabular.taxi:Taxi",
    "TMaze": "jaxrl.envs.tabular.t_maze:TMaze",
    "Corridor": "jaxrl.envs.tabular.chains:Corridor",
    "RandomWalk": "jaxrl.envs.tabular.chains:RandomWalk",
    "Bandit": "jaxrl.envs.tabular.bandits:Bandit",
    "MaximizationBias": "jaxrl.envs.tabular.bandits:MaximizationBias",
    "Wrapper": "jaxrl.envs.wrappers.base:Wrapper",
    "Discretize": "jaxrl.envs.wrappers.discretize:Discretize",
    "FrameStack": "jaxrl.envs.wrappers.frame_stack:FrameStack",
    "GridImage": "jaxrl.envs.wrappers.grid_views:GridImage",
    "GridWindow": "jaxrl.envs.wrappers.grid_views:GridWindow",
    "Shaped": "jaxrl.envs.wrappers.shaping:Shaped",
    "QLearning": "jaxrl.agents.tabular.q_learning:QLearning",
    "DoubleQLearning": "jaxrl.agents.tabular.double_q_learning:DoubleQLearning",
    "Sarsa": "jaxrl.agents.tabular.sarsa:Sarsa",
    "ExpectedSarsa": "jaxrl.agents.tabular.expected_sarsa:ExpectedSarsa",
    "MonteCarlo": "jaxrl.agents.tabular.monte_carlo:MonteCarlo",
    "TDPrediction": "jaxrl.agents.tabular.prediction:TDPrediction",
    "MonteCarloPrediction": "jaxrl.agents.tabular.prediction:MonteCarloPrediction",
    "DQN": "jaxrl.agents.off_policy.dqn:DQN",
    "Rainbow": "jaxrl.agents.off_policy.rainbow:Rainbow",
    "SAC": "jaxrl.agents.off_policy.sac:SAC",
    "TD3": "jaxrl.agents.off_policy.td3:TD3",
    "PPO": "jaxrl.agents.on_policy.ppo:PPO",
    "RecurrentPPO": "jaxrl.agents.on_policy.recurrent_ppo:RecurrentPPO",
    "A2C": "jaxrl.agents.on_policy.a2c:A2C",
    "Reinforce": "jaxrl.agents.on_policy.reinforce:Reinforce",
    "PQN": "jaxrl.agents.on_policy.pqn:PQN",
    "TablePolicy": "jaxrl.agents.policies:TablePolicy",
    "SoftmaxPolicy": "jaxrl.agents.tabular.control:SoftmaxPolicy",
    "GivenPolicy": "jaxrl.agents.tabular.prediction:GivenPolicy",
    "ActorPolicy": "jaxrl.agents.network_policies:ActorPolicy",
    "QNetworkPolicy": "jaxrl.agents.network_policies:QNetworkPolicy",
    "SquashedPolicy": "jaxrl.agents.network_policies:SquashedPolicy",
    "DeterministicPolicy": "jaxrl.agents.network_policies:DeterministicPolicy",
    "MLP": "jaxrl.nn.mlp:MLP",
    "Head": "jaxrl.nn.mlp:Head",
    "GRU": "jaxrl.nn.recurrent:GRU",
    "Towers": "jaxrl.nn.networks:Towers",
    "RND": "jaxrl.rl.intrinsic:RND",
    "ConvTorso": "jaxrl.nn.convolution:ConvTorso",
    "Moments": "jaxrl.rl.normalizing:Moments",
    "Atoms": "jaxrl.rl.atoms:Atoms",
    "Halving": "jaxrl.sweeps.halving:Halving",
    "Population": "jaxrl.sweeps.population:Population",
    "Range": "jaxrl.core.settings:Range",
    "Mean": "jaxrl.rl.metrics:Mean",
    "Solution": "jaxrl.planning.solve:Solution",
}
_NAMES = {address: name for name, address in ADDRESSES.items()}


def stored_name(owner: Any) -> str:
    """The name of a registered class. Any other class or function goes by `module:name`."""
    address = f"{owner.__module__}:{owner.__qualname__}"
    return _NAMES.get(address, address)


def registered_class(name: str) -> type | None:
    return pkgutil.resolve_name(ADDRESSES[name]) if name in ADDRESSES else None
