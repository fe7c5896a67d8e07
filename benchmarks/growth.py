"""Times `jaxrl.train` as one size grows, and at odd sizes. Compiling is left out.

python benchmarks/growth.py
"""

from collections.abc import Iterator
from typing import Any

import jaxrl
from compare import seconds
from jaxrl.sweeps.progress import count

LARGE_GRID = jaxrl.GridWorld("\n".join(["S" + "." * 99, *["." * 100] * 98, "." * 99 + "G"]), max_steps=1000)


def cases() -> Iterator[tuple[str, jaxrl.Agent, Any, int, int]]:
    """A name, an agent, an environment, runs and steps."""
    ppo, dqn, table, cartpole = jaxrl.PPO(), jaxrl.DQN(), jaxrl.QLearning(), "CartPole-v1"
    for runs in (64, 512, 4096):
        yield "PPO", ppo, cartpole, runs, 4096
    for steps in (16_384, 65_536):
        yield "PPO", ppo, cartpole, 64, steps
    for runs in (3, 37):
        yield "PPO", ppo, cartpole, runs, 65_536
    yield "PPO, 7 envs", ppo.replace(num_envs=7), cartpole, 16, 65_536
    yield "PPO, hidden 256x256", ppo.replace(hidden=(256, 256)), cartpole, 8, 16_384
    for env in ("Acrobot-v1", "Pendulum-v1"):
        yield f"PPO on {env}", ppo, env, 16, 65_536
    for size in (1_000, 10_000, 1_000_000):
        yield f"DQN, buffer {size:,}", dqn.replace(buffer_size=size), cartpole, 4, 200_000
    for runs in (1024, 4096, 100_000):
        yield "Q-learning", table, "Pits-v0", runs, 20_000
    yield "Q-learning, 100x100 grid", table, LARGE_GRID, 512, 100_000
    yield "Q-learning, 4,096 envs, 100x100 grid", table.replace(num_envs=4096), LARGE_GRID, 2, 50_000_000


def main() -> None:
    print("| Workload | Runs | Steps each | Steps/s |\n|---|---|---|---|")
    for name, agent, env, runs, steps in cases():
        jaxrl.train(agent, env, steps=1, seeds=runs, progress=False)  # compiles
        taken = seconds(lambda: jaxrl.train(agent, env, steps=steps, seeds=runs, progress=False))  # noqa: B023
        print(f"| {name} | {runs:,} | {steps:,} | {count(runs * steps / taken)} |", flush=True)


if __name__ == "__main__":
    main()
