"""Trains every preset of a network agent on seeds that no search saw, and prints the table of scores.

python benchmarks/scores.py [AGENT ...]
"""

import sys

import jaxrl
from jaxrl.agents.deep import DeepAgent
from jaxrl.agents.registry import presets

SEEDS, EPISODES = range(5000, 5016), 100
CARTPOLE, ACROBOT, CAR = "CartPole-v1", "Acrobot-v1", "MountainCar-v0"
THROTTLE, PENDULUM = "MountainCarContinuous-v0", "Pendulum-v1"
# A score and its budget, rounded from RL Baselines3 Zoo's benchmark, and for PQN from CleanRL's.
BARS = {
    "ppo": {
        CARTPOLE: (495, 100_000),
        ACROBOT: (-76, 1_000_000),
        CAR: (-111, 1_000_000),
        THROTTLE: (88, 100_000),
        PENDULUM: (-170, 100_000),
    },
    "dqn": {CARTPOLE: (495, 50_000), ACROBOT: (-78, 100_000), CAR: (-104, 120_000)},
    "a2c": {CARTPOLE: (495, 500_000), ACROBOT: (-84, 500_000)},
    "sac": {THROTTLE: (93, 50_000), PENDULUM: (-157, 20_000)},
    "td3": {THROTTLE: (93, 300_000), PENDULUM: (-155, 20_000)},
    "pqn": {CARTPOLE: (495, 500_000), ACROBOT: (-95, 500_000)},
}
BARS["rainbow"] = BARS["dqn"]


def main() -> None:
    print("| Agent | Environment | Score | 95% interval | Steps | Seconds | Bar | Short by |\n" + "|---" * 8 + "|")
    for agent in sys.argv[1:] or presets():
        for env in presets()[agent]:
            if not isinstance(jaxrl.preset(agent, env), DeepAgent):
                continue
            result = jaxrl.train(agent, env, seeds=SEEDS, eval_episodes=EPISODES, progress=False)
            row, (bar, budget) = result.summary().iloc[0], BARS.get(agent, {}).get(env, (None, None))
            cells = (
                *(agent, env, f"{row.iqm:.1f}", f"{row.ci_low:.1f} to {row.ci_high:.1f}", f"{row.steps:,}"),
                f"{result.timing.training_seconds:.1f}",
                f"{bar} in {budget:,}" if bar else "",
                f"{bar - row.iqm:.1f}" if bar and not row.iqm >= bar else "",
            )
            print(f"| {' | '.join(cells)} |" + f" {row.diverged} diverged" * bool(row.diverged), flush=True)


if __name__ == "__main__":
    main()
