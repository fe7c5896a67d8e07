"""The kernels that take the most time in the PPO and DQN sweeps, from JAX's profiler, as JSON."""

import argparse
import collections
import json
import tempfile
from pathlib import Path
from typing import Any

import jax

import jaxrl
import pairs

SHOWN, ITERATIONS = 20, {"ppo": 4, "dqn": 256}


def top_kernels(pair: pairs.Pair, runs: int, iterations: int) -> list[dict[str, Any]]:
    def train() -> None:
        jaxrl.train(pair.ours, pair.env, steps=iterations * pair.ours.steps_per_iteration, seeds=runs, progress=False)

    train()  # compiles
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            train()
        profile = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    on_device = [plane for plane in profile.planes if plane.name.startswith("/device:")]
    nanoseconds, calls = collections.Counter[str](), collections.Counter[str]()
    for event in (event for plane in on_device or profile.planes for line in plane.lines for event in line.events):
        is_container = event.name.startswith(("while", "call", "conditional", "end:"))  # their time is their parts'
        if "hlo_module" in (facts := dict(event.stats)) and not is_container:
            nanoseconds[name := f"{facts['hlo_module']}/{event.name}"] += event.duration_ns
            calls[name] += 1
    return [
        {"kernel": name, "calls": calls[name], "seconds": taken / 1e9, "share": round(taken / nanoseconds.total(), 4)}
        for name, taken in nanoseconds.most_common(SHOWN)
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2048)
    runs = parser.parse_args().runs
    print(json.dumps({name: top_kernels(getattr(pairs, name)(), runs, count) for name, count in ITERATIONS.items()}))
