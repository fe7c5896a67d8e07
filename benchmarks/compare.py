"""Times jaxrl beside its peers in one process, taking turns, and prints the ratios with their spread.

python benchmarks/compare.py [WORKLOAD ...] [--repeats 5] [--runs N] [--length 1.0]
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax

from jaxrl.benchmarking.hardware import describe_machine, matmul_limit
from jaxrl.core.resources import cores
from jaxrl.sweeps.progress import count


def seconds(work: Callable[[], Any], calls: int = 1) -> float:
    began = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - began) / calls


def print_ratios(name: str, times: dict[str, list[float]], show: Callable[[float], str], remark: str = "") -> None:
    """A Markdown row for each peer: medians, then the median and range of the ratio over the turns."""
    ours = times.pop("jaxrl")
    for peer, theirs in times.items():
        ratios = [their / our for our, their in zip(ours, theirs)]
        spread = f"**{statistics.median(ratios):.2f}x** ({min(ratios):.2f} to {max(ratios):.2f})"
        cells = name, show(statistics.median(ours)) + remark, peer, show(statistics.median(theirs)), spread
        print(f"| {' | '.join(cells)} |", flush=True)


def compare(name: str, workload: Any, repeats: int, limit: float) -> None:
    workload.contenders["jaxrl"]()  # compiles; the peers have been compiled ahead
    times: dict[str, list[float]] = {contender: [] for contender in workload.contenders}
    for _ in range(repeats):
        for contender, work in workload.contenders.items():
            times[contender].append(seconds(work, workload.calls))
    share = workload.flops_per_step * workload.steps / statistics.median(times["jaxrl"]) / limit
    print_ratios(name, times, lambda taken: count(workload.steps / taken), f" ({share:.0%} of limit)" if share else "")


def main() -> None:
    # A CPU device for each core lets rejax be sharded. This must come before the peers start JAX.
    jax.config.update("jax_num_cpu_devices", cores())
    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_default_matmul_precision", "highest" if jax.default_backend() != "cpu" else None)
    import workloads

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(workloads.NAMES))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--runs", type=int, help="runs in each sweep; 2048 suits a GPU")
    parser.add_argument("--length", type=float, default=1.0, help="scales the steps of each run")
    options = parser.parse_args()
    if strange := set(options.names) - set(workloads.NAMES):
        parser.error(f"there is no workload {min(strange)}")

    limit = matmul_limit()
    print(describe_machine(), f"\nMatrix limit: {limit / 1e9:,.0f} GFLOP/s\n")
    print("| Workload | jaxrl, steps/s | Peer | Peer's steps/s | Ratio (range) |\n|---|---|---|---|---|")
    for name in options.names or workloads.NAMES:
        compare(name, workloads.build(name, options.runs, options.length), options.repeats, limit)


if __name__ == "__main__":
    main()
