"""The host memory that saving and resuming one large tile take, beyond the tile itself."""

import argparse
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time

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
        jaxrl.train(agent, "CartPole-v1", out=out, callback=after_chunk, progress=False, **sizes)
    except jaxrl.Interrupted:
        assert interrupt
    print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9)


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

    print("| Process | Peak memory, GB | Seconds |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as out:
        for stage in ("not saved", "saved", "resumed"):
            command, began = [sys.executable, *sys.argv, "--stage", stage, "--out", out], time.monotonic()
            peak = float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
            print(f"| {stage} | {peak:.2f} | {time.monotonic() - began:.0f} |", flush=True)


if __name__ == "__main__":
    main()
