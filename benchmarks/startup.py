"""Times whole processes: cold compiles beside rejax's, and `jaxrl train` beside Stable-Baselines3.

python benchmarks/startup.py [--sb3-python PYTHON] [--repeats 5]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from compare import print_ratios, seconds

HERE = Path(__file__).parent


def run(*command: str, cache: str | None = None) -> str:
    """The last line that a command prints, run in an empty folder with its own compile cache."""
    with tempfile.TemporaryDirectory() as folder:
        variables = {name: value for name, value in os.environ.items() if "_CACHE_" not in name}
        variables["XDG_CACHE_HOME"] = cache or folder
        printed = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, check=True)
    return printed.stdout.splitlines()[-1]


def compile_seconds(library: str, agent: str) -> float:
    """From the first call to a program that is ready for 256 runs, tracing included and imports apart."""
    import jax

    import jaxrl
    import pairs

    pair, train = getattr(pairs, agent)(), jaxrl.train
    peer, keys = pair.build_peer(2**16), jax.random.split(jax.random.PRNGKey(0), 256)
    began = time.perf_counter()
    if library == "rejax":
        jax.jit(jax.vmap(lambda key: jax.tree.leaves(peer.train(key)))).lower(keys).compile()
        return time.perf_counter() - began
    first, again = (seconds(lambda: train(pair.ours, pair.env, steps=1, seeds=256)) for _ in range(2))
    return first - again


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sb3-python", default=sys.executable, help="a Python that has stable-baselines3")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--compile", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.compile:
        print(compile_seconds(*options.compile))
        return

    turns, command = range(options.repeats), (sys.executable, "-m", "jaxrl")
    print("| Task | jaxrl | Peer | Peer's time | Ratio (range) |\n|---|---|---|---|---|")
    for agent in ("ppo", "dqn"):
        times: dict[str, list[float]] = {"jaxrl": [], "rejax": []}
        for _ in turns:
            for library, taken in times.items():
                taken.append(float(run(sys.executable, str(HERE / "startup.py"), "--compile", library, agent)))
        print_ratios(f"Compiling a {agent} sweep", times, "{:.1f} s".format)

    scores: dict[str, list[float]] = {"jaxrl": [], "Stable-Baselines3": []}

    def ours(seed: int, cache: str | None) -> None:
        printed = run(*command, "train", "ppo", "CartPole-v1", "--seeds", f"{seed},", "--json", cache=cache)
        scores["jaxrl"].append(json.loads(printed)["runs"][0]["score"])

    def theirs() -> None:
        printed = run(options.sb3_python, str(HERE / "stable_baselines.py"), "zoo")
        scores["Stable-Baselines3"].append(json.loads(printed)["score"])

    with tempfile.TemporaryDirectory() as cache:
        ours(0, cache)
        timed = [
            (seconds(lambda s=seed: ours(s, None)), seconds(lambda s=seed: ours(s, cache)), seconds(theirs))
            for seed in turns
        ]
    cold, warm, peer = map(list, zip(*timed))
    for name, taken in (("cold", cold), ("warm cache", warm)):
        print_ratios(f"PPO on CartPole, {name}", {"jaxrl": taken, "Stable-Baselines3": peer}, "{:.1f} s".format)
    print("\nLowest scores:", {name: min(found) for name, found in scores.items()})
    print(f"jaxrl --help: {statistics.median(seconds(lambda: run(*command, '--help')) for _ in turns):.2f} s")


if __name__ == "__main__":
    main()
