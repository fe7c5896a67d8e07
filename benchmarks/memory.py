"""The memory that a process holds as it trains more and more shapes, in one sweep or in one sweep each."""

import argparse
import itertools

import psutil

import jaxrl


def held() -> str:
    process = psutil.Process()
    return f"{process.memory_info().rss / 1e6:,.0f} MB | {len(process.memory_maps(grouped=False)):,}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", type=int, default=300)
    parser.add_argument("--successive", action="store_true", help="a sweep for each shape")
    parser.add_argument("--every", type=int, default=50, help="shapes between two rows")
    options = parser.parse_args()
    widths = [(8 + number,) for number in range(options.shapes)]
    agent, done = jaxrl.PPO(rollout_steps=16, epochs=1, minibatches=1), itertools.count(1)

    def count_shape(_: object) -> None:
        if (shapes := next(done)) % options.every == 0:
            print(f"| {shapes} | {held()} |", flush=True)

    print("| Shapes | Resident memory | Mappings |\n|---|---|---|")
    for hidden in [[width] for width in widths] if options.successive else [widths]:
        jaxrl.sweep(agent, "CartPole-v1", {"hidden": hidden}, steps=64, callback=count_shape, progress=False)


if __name__ == "__main__":
    main()
