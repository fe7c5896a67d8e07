"""Rainbow (Hessel et al., 2018)."""

from jaxrl.agents.off_policy.dqn import DQN


class Rainbow(DQN):
    """DQN with all six of its successors: double, dueling, n-step, prioritised, distributional and noisy."""

    preset_name = "rainbow"

    dueling: bool = True
    n_step: int = 5
    prioritized: bool = True
    distributional: bool = True
    noisy: bool = True
    epsilon: float = 0.0
    batch_size: int = 64
