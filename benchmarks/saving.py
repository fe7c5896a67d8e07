"""The host memory that saving and resuming one large tile take, beyond the tile itself."""

import argparse
import os
import resource
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import jaxrl

TRANSITION_BYTES = 48  # of CartPole, in a replay buffer


def train(gigabytes: float, runs: int, out: str | None, interrupt: bool) -> None:
    def after_chunk(_: object) -> None:
        if interrupt and not signalled:
            signalled.append(True)
            os.kill(os.getpid(), signal.SIGINT)

    signalled: list[bool] = []
    agent = jaxrl.DQN(hidden=(8,), batch_size=8, buffer_size=int(gigabytes * 1e9 / runs / TRANSITION_BYTES))
    sizes = {"steps": 3_000_000 // runs, "seeds": runs, "tile_width": runs}
    try:
        result = jaxrl.train(agent, "CartPole-v1", out=out, callback=after_chunk, progress=False, **sizes)
    except jaxrl.Interrupted as stop:
        result = stop.result
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    stored = sum(path.stat().st_size for path in Path(out).rglob("*.safetensors")) if out else 0
    print(f"{peak / 1e9:.2f} | {stored / 1e9:.2f} | {result.timing.steps:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=4.0)
    parser.add_argument("--runs", type=int, default=4)
    parser.add_argument("--stage", help=argparse.SUPPRESS)
    parser.add_argument("--out", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.stage:
        out = None if options.stage == "not saved" else options.out
        return train(options.gigabytes, options.runs, out, interrupt=options.stage != "resumed")

    print("| Process | Peak memory, GB | Left on disk, GB | Steps trained |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as out:
        for stage in ("not saved", "saved", "resumed"):
            printed = subprocess.check_output([sys.executable, *sys.argv, "--stage", stage, "--out", out], text=True)
            print(f"| {stage} | {printed.strip()} |", flush=True)


if __name__ == "__main__":
    main()
