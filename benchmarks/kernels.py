"""Compiles the fused kernels for an H100 with no GPU, and models whole sweeps beside rejax. Nothing here is measured.

In the environment that gpu_cost.py describes:

    JAX_PLATFORMS=cpu python benchmarks/kernels.py [resources] [ppo-sweep] [dqn-sweep] [ppo-one] [ppo-wide] [--top]

It fails if a kernel spills registers.
"""

import argparse
import contextlib
import itertools
import math
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import jax
import jax.numpy as jnp

import jaxrl
import pairs
from gpu_cost import H100, Cost, Instruction, compile_for_h100, gpu_cost
from jaxrl.core.keys import fast_key
from jaxrl.nn.kernels import fused_mlp
from jaxrl.nn.kernels.layout import Layout

CLOCK_HERTZ = 1.755e9  # under load
SWEEP_RUNS = 2048


class Shape(NamedTuple):
    sizes: tuple[int, ...]
    batch: int
    activation: str
    runs: int = SWEEP_RUNS
    argnums: tuple[int, ...] = (0,)  # 0 for the gradient to the layers, 1 for that to the inputs


# Those of the sweeps, and then the largest up to 128 wide with each length of tile, and that of SAC's paper.
SHAPES = (
    Shape((4, 64, 64, 2), 128, "tanh"),
    Shape((4, 64, 64, 2), 128, "relu"),
    Shape((4, 64, 64, 1), 128, "relu", argnums=(1,)),
    Shape((4, 64, 64, 2), 65_536, "tanh", runs=1),
    Shape((56, 64, 64), 128, "tanh", argnums=(0, 1)),
    Shape((16, 64, 64, 64), 128, "tanh", argnums=(0, 1)),
    Shape((8, 128, 64), 128, "tanh", argnums=(0, 1)),
    Shape((64, 128, 128, 128, 64), 256, "tanh", argnums=(0, 1)),
    Shape((24, 256, 256, 8), 256, "relu", argnums=(0, 1)),
)
WORKLOADS = {
    "ppo-sweep": (pairs.ppo, SWEEP_RUNS, 2**17),
    "dqn-sweep": (pairs.dqn, SWEEP_RUNS, 2**17),
    "ppo-one": (pairs.ppo, 1, 2**17),
    "ppo-wide": (lambda: pairs.ppo(2048, 32, 8), 1, 2**20),
}


class Cycles(NamedTuple):
    """What one tile takes of each of a multiprocessor's units."""

    issue: float  # a block has a warp on each of the four schedulers, so this is one warp's instructions
    tensor: float
    special: float  # exponentials and roots, at 16 a cycle


def count_cycles(layout: Layout, activation: str, is_backward: bool) -> Cycles:
    """Counted from the kernels' source, with gradients to the layers alone. `resources` checks it against the code."""
    units, ends = sum(layout.hidden), layout.inputs * layout.hidden[0] + layout.outputs * layout.hidden[-1]
    inner = sum(a * b for a, b in itertools.pairwise(layout.hidden))
    # For an activation: clear the sum, add the bias, apply the function, split, store. Then backward: clear the sum,
    # load and join, take the derivative, add to the bias's gradient, split, store.
    per_activation = 1 + 1 + (5 if activation == "tanh" else 1) + 3 + 1 + is_backward * (1 + 2 + 2 + 1 + 3 + 1)
    per_weight = 7 * (1 + is_backward)  # load, transpose or store a gradient, split
    issue = 300 + (per_activation * units * layout.tile + per_weight * (inner + ends)) / 128
    # Three passes for a product between hidden layers, and four for one at either end, which is counted twice since
    # shared memory cannot feed so narrow a product at full rate.
    operations = 2 * layout.tile * (3 * inner + 2 * 4 * ends) * (3 if is_backward else 1)
    return Cycles(issue, operations / 4096, 2 * units * layout.tile / 16 if activation == "tanh" else 0)


@contextlib.contextmanager
def as_if_on_h100() -> Iterator[None]:
    """Has jaxrl trace what it would on the card."""
    with (
        mock.patch("jax.default_backend", return_value="gpu"),
        mock.patch("jaxrl.nn.kernels.coverage.unsupported_reason", return_value=None),
    ):
        yield


def print_resources(shape: Shape) -> int:
    """A row for each kernel of a network's forward and backward pass. Returns the bytes that they spill."""

    def floats(*sizes: int) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct((shape.runs, *sizes), jnp.float32)

    layers = [{"kernel": floats(a, b), "bias": floats(b)} for a, b in itertools.pairwise(shape.sizes)]
    gradient = jax.grad(lambda *given: jnp.sum(fused_mlp(*given, shape.activation) ** 2), shape.argnums)
    spilled = 0
    with tempfile.TemporaryDirectory() as folder, as_if_on_h100():
        os.environ["MOSAIC_GPU_DUMP_TO"] = folder
        compile_for_h100(jax.vmap(gradient), layers, floats(shape.batch, shape.sizes[0]))
        del os.environ["MOSAIC_GPU_DUMP_TO"]
        for direction in ("forward", "backward"):
            dumps = {path.name.split(".", 1)[1]: path for path in Path(folder).glob(f"fused_mlp_{direction}*")}
            report = dumps["ptxas"].read_text() + dumps["resources.txt"].read_text()
            registers, spills, shared = (
                int(re.findall(pattern, report)[0])
                for pattern in (r"Used (\d+) registers", r"(\d+) bytes spill stores", r"smem_scratch_bytes=(\d+)")
            )
            instructions = len(re.findall(r"/\*[0-9a-f]{4,}\*/", dumps["sass_ctrl"].read_text()))
            layout = Layout.of(shape.sizes, shape.batch, shape.runs if direction == "backward" else None)
            counted = count_cycles(layout, shape.activation, direction == "backward").issue
            wanted = " to " + " and ".join(("layers", "inputs")[number] for number in shape.argnums)
            print_row(
                f"{'-'.join(map(str, shape.sizes))}, {shape.activation}",
                f"{shape.runs:,} x {shape.batch:,}",
                direction + wanted * (direction == "backward"),
                *(registers, spills, f"{shared / 1024:.0f} kB", f"{instructions:,}", f"{counted:,.0f}"),
            )
            spilled += spills
    return spilled


def our_cost(pair: pairs.Pair, runs: int, steps: int, fused: bool) -> Cost:
    agent, env = pair.ours.replace(fused=fused), jaxrl.make(pair.env)
    iterations = steps // agent.steps_per_iteration

    def train(key: jax.Array) -> Any:
        start_key, train_key = jax.random.split(fast_key(key))

        def iterate(state: Any, iteration: jax.Array) -> Any:
            clock = jaxrl.Clock(iteration, jnp.int32(iterations))
            return agent.iterate(env, state, jax.random.fold_in(train_key, iteration), clock)[0], None

        return agent.learned(jax.lax.scan(iterate, agent.init(env, start_key), jnp.arange(iterations))[0])

    def arithmetic(instruction: Instruction) -> tuple[float, ...]:
        direction = re.search(r"fused_mlp_(forward|backward)", instruction.attributes)
        if instruction.op != "custom-call" or not direction:
            return ()
        *tiles, _, tile = map(int, re.findall(r"bf16\[([\d,]+)\]", instruction.attributes)[0].split(","))
        layout = Layout.of((4, *agent.hidden, 2), 1)._replace(tile=tile)  # CartPole's
        turns = math.ceil(math.prod(tiles) / H100["core_count"])
        cycles = count_cycles(layout, agent.activation, direction[1] == "backward")
        return tuple(turns * each / CLOCK_HERTZ for each in cycles)

    with as_if_on_h100():
        return cost_over_runs(train, runs, arithmetic=arithmetic)


def peer_cost(pair: pairs.Pair, runs: int, steps: int) -> Cost:
    peer = pair.build_peer(steps)

    def train(key: jax.Array) -> Any:
        state, _ = peer.train(key)
        return [getattr(state, part).params for part in ("actor_ts", "critic_ts", "q_ts") if hasattr(state, part)]

    return cost_over_runs(train, runs)


def cost_over_runs(train: Any, runs: int, **options: Any) -> Cost:
    keys = jax.random.split(jax.random.PRNGKey(0), runs)
    return gpu_cost(jax.vmap(train), keys, **options) if runs > 1 else gpu_cost(train, keys[0], **options)


def print_ratios(name: str, top: bool) -> None:
    make_pair, runs, steps = WORKLOADS[name]
    peer = peer_cost(make_pair(), runs, steps).seconds
    plain, fused = (our_cost(make_pair(), runs, steps, fused) for fused in (False, True))
    ours = plain.seconds, fused.seconds, fused.seconds_in_turn
    print_row(name, f"{peer:.3g} s", *(f"{seconds:.3g} s, {peer / seconds:.2f}x" for seconds in ours))
    if top:
        print(fused, file=sys.stderr)


def print_row(*cells: Any) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="all if unset")
    parser.add_argument("--top", action="store_true", help="list each fused workload's costliest kernels")
    arguments = parser.parse_args()
    parts, spilled = arguments.parts or ["resources", *WORKLOADS], 0
    if strangers := set(parts) - {"resources", *WORKLOADS}:
        parser.error(f"unknown: {', '.join(strangers)}")
    jax.config.update("jax_enable_compilation_cache", False)  # a cached program would leave no dumps
    if "resources" in parts:
        sizes = "Registers", "Spilled bytes", "Shared memory", "Instructions", "Counted by hand"
        print_header("Network", "Runs x batch", "Kernel", *sizes)
        spilled = sum(map(print_resources, SHAPES))
    if workloads := [name for name in parts if name in WORKLOADS]:
        print_header("Modelled", "rejax", "Plain", "Fused", "Fused, with no overlap")
        for name in workloads:
            print_ratios(name, arguments.top)
    sys.exit("A kernel spills registers." if spilled else 0)


if __name__ == "__main__":
    main()
