"""`jaxrl bench`."""

import datetime
import math
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import jaxrl
from jaxrl.cli import printing
from jaxrl.cli.parsing import Json
from jaxrl.core.errors import unknown
from jaxrl.core.text import parse_value


def bench(
    names: Annotated[list[str] | None, Argument(help="Agents and environments to time; all if unset.")] = None,
    copies: Annotated[str | None, Option(metavar="N,N", help="Copies of each environment.")] = None,
    runs: Annotated[str | None, Option(metavar="N,N", help="Runs of each agent.")] = None,
    seconds: Annotated[float, Option(metavar="N", help="Length of each timed call.")] = 0.4,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For bench.json and bench.png; under runs/ if unset.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure steps per second, compile time and memory on this machine."""
    from jaxrl.agents.registry import AGENTS
    from jaxrl.envs.registry import ENVIRONMENTS
    from jaxrl.storage.outputs import require_free_for_bench
    from jaxrl.sweeps.progress import count

    for name in names or ():
        if name not in AGENTS and name not in ENVIRONMENTS and not Path(name).is_file():
            raise unknown("agent or environment", name, [*AGENTS, *ENVIRONMENTS])
    chosen = ([name for name in names if (name in AGENTS) == side] if names else None for side in (True, False))
    copy_counts, run_counts = (text and list(map(parse_value, text.split(","))) for text in (copies, runs))
    out = out or Path("runs", f"bench-{datetime.datetime.now():%Y%m%d-%H%M%S}")
    require_free_for_bench(out.expanduser())  # now, rather than after minutes of measuring
    measured = jaxrl.bench(*chosen, copies=copy_counts or None, runs=run_counts or None, seconds=seconds)

    if as_json:
        print(measured.to_json())
    else:
        print(measured.title, end="\n\n")
        printing.print_table(
            ("agent", "env", "copies", "runs", "steps/s", "compile s", "peak MB", "of limit"),
            (
                (
                    row.name if row.kind == "agent" else "(random)",
                    *(row.env, row.copies, row.runs, count(row.steps_per_second)),
                    *(f"{row.compile_seconds:.1f}", f"{row.peak_bytes / 1e6:,.2f}"),
                    "-" if math.isnan(row.matmul_share) else f"{row.matmul_share:.0%}",
                )
                for row in measured.table.itertuples()
            ),
            text_columns=("agent", "env"),
        )
        if measured.kernels is not None:
            print("\nFused kernels: their error against the plain path, and a gradient step's time", end="\n\n")
            printing.print_table(
                ("network", "runs", "batch", "error", "agrees", "plain µs", "fused µs"),
                (
                    (
                        *(f"{row.sizes} {row.activation}", row.runs, row.batch),
                        *(f"{row.error:.1e}", "yes" if row.agrees else "NO"),
                        *(f"{seconds * 1e6:,.0f}" for seconds in (row.plain_seconds, row.fused_seconds)),
                    )
                    for row in measured.kernels.itertuples()
                ),
                text_columns=("network",),
            )
        print(f"\nSaving bench.json and bench.png in {out}")
    measured.save(out)
    if measured.kernels is not None and not measured.kernels.agrees.all():
        print("The fused kernels disagree with the plain path on this machine. Do not use fused=True.", file=sys.stderr)
        raise Exit(1)
