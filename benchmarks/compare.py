"""Times jaxrl beside its peers in one process, taking turns, and prints the ratios with their spread.

python benchmarks/compare.py [WORKLOAD ...] [--repeats 5] [--runs N] [--length 1.0]
"""

import argparse
import itertools
import json
import statistics
import time
from collections.abc import Callable, Iterator
from typing import Any

import jax

from jaxrl.benchmarking.hardware import describe_machine, matmul_limit
from jaxrl.core.errors import InputError
from jaxrl.core.resources import cores
from jaxrl.sweeps.progress import count


def seconds(work: Callable[[], Any], calls: int = 1) -> float:
    began = time.perf_counter()
    for _ in range(calls):
        work()
    return (time.perf_counter() - began) / calls


def print_ratios(name: str, times: dict[str, list[float]], show: Callable[[float], str], remark: str = "") -> None:
    """A Markdown row for each of our contenders and each peer: medians, then the ratio's median and range."""
    for (own, ours), (peer, theirs), ratios in paired(times):
        spread = f"**{statistics.median(ratios):.2f}x** ({min(ratios):.2f} to {max(ratios):.2f})"
        label = name + own.removeprefix("jaxrl")
        cells = label, show(statistics.median(ours)) + remark, peer, show(statistics.median(theirs)), spread
        print(f"| {' | '.join(cells)} |", flush=True)


def paired(times: dict[str, list[float]]) -> Iterator[tuple[Any, Any, list[float]]]:
    for ours, theirs in itertools.permutations(times.items(), 2):
        if ours[0].startswith("jaxrl") and not theirs[0].startswith("jaxrl"):
            yield ours, theirs, [their / our for our, their in zip(ours[1], theirs[1])]


def compare(name: str, workload: Any, repeats: int, limit: float) -> dict[str, Any]:
    refused = {}
    for contender in [one for one in workload.contenders if one.startswith("jaxrl")]:
        try:
            workload.contenders[contender]()  # compiles; the peers have been compiled ahead
        except InputError as error:
            refused[contender] = str(error)
            print(f"| {name} | {contender} is refused: {error} |")
    times: dict[str, list[float]] = {contender: [] for contender in workload.contenders if contender not in refused}
    for _ in range(repeats):
        for contender, taken in times.items():
            taken.append(seconds(workload.contenders[contender], workload.calls))
    share = workload.flops_per_step * workload.steps / statistics.median(times["jaxrl"]) / limit
    print_ratios(name, times, lambda taken: count(workload.steps / taken), f" ({share:.0%} of limit)" if share else "")
    ratios = {f"{ours[0]} / {theirs[0]}": statistics.median(each) for ours, theirs, each in paired(times)}
    return {"steps": workload.steps, "seconds": times, "ratios": ratios, "refused": refused}


def main() -> None:
    # A CPU device for each core lets rejax be sharded. This must come before the peers start JAX.
    jax.config.update("jax_num_cpu_devices", cores())
    jax.config.update("jax_enable_compilation_cache", False)
    import workloads

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(workloads.NAMES))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--runs", type=int, help="runs in each sweep; 2048 suits a GPU")
    parser.add_argument("--length", type=float, default=1.0, help="scales the steps of each run")
    parser.add_argument("--precision", default="high", choices=("highest", "high", "default"), help="for both sides")
    parser.add_argument("--fused", action="store_true", help="also time our fused kernels")
    parser.add_argument("--json", action="store_true", help="end with a line of JSON")
    options = parser.parse_args()
    if strange := set(options.names) - set(workloads.NAMES):
        parser.error(f"there is no workload {min(strange)}")

    # A CPU multiplies in float32 whatever the precision, and naming one would only slow the peers.
    jax.config.update("jax_default_matmul_precision", None if jax.default_backend() == "cpu" else options.precision)
    variants = {"jaxrl": {"precision": options.precision}}
    variants |= {"jaxrl, fused": variants["jaxrl"] | {"fused": True}} if options.fused else {}
    limit, found = matmul_limit(), {}
    print(describe_machine(), f"\nMatrix limit: {limit / 1e9:,.0f} GFLOP/s\n")
    print("| Workload | jaxrl, steps/s | Peer | Peer's steps/s | Ratio (range) |\n|---|---|---|---|---|")
    for name in options.names or workloads.NAMES:
        workload = workloads.build(name, options.runs, options.length, variants)
        found[name] = compare(name, workload, options.repeats, limit)
    if options.json:
        print(json.dumps(found))


if __name__ == "__main__":
    main()
