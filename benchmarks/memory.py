"""The memory that a process holds as it trains more and more shapes, in one sweep or in one sweep each."""

import argparse
import itertools

import psutil

import jaxrl

# An agent, an environment, and a setting of which every value is a shape of its own.
SWEEPS = {
    "ppo": (jaxrl.PPO(rollout_steps=16, epochs=2, minibatches=2), "CartPole-v1", "hidden"),
    "q-learning": (jaxrl.QLearning(), "Corridor-v0", "env.length"),
}


def held() -> str:
    process = psutil.Process()
    return f"{process.memory_info().rss / 1e6:,.0f} MB | {len(process.memory_maps(grouped=False)):,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", choices=SWEEPS)
    parser.add_argument("--shapes", type=int, default=300)
    parser.add_argument("--successive", action="store_true", help="a sweep for each shape")
    parser.add_argument("--every", type=int, default=50, help="shapes between two rows")
    options = parser.parse_args()
    (agent, env, setting), sizes, done = SWEEPS[options.agent], range(8, 8 + options.shapes), itertools.count(1)

    def count_shape(_: object) -> None:
        if (shapes := next(done)) % options.every == 0:
            print(f"| {shapes} | {held()} |", flush=True)

    print("| Shapes | Resident memory | Mappings |\n|---|---|---|")
    for some in [[size] for size in sizes] if options.successive else [sizes]:
        jaxrl.sweep(agent, env, {setting: some}, steps=agent.steps_per_iteration, callback=count_shape, progress=False)


if __name__ == "__main__":
    main()
