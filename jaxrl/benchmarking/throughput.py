"""What `jaxrl.bench` measured, as a table, a file and a picture."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxrl.storage import outputs
from jaxrl.storage.files import replacing

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Throughput:
    table: pd.DataFrame  # a row for each environment and number of copies, and each agent and number of runs
    machine: dict[str, Any]  # hardware, versions, and the measured limit in `matmul_flops`
    kernels: pd.DataFrame | None = None  # where the fused kernels run, a row for each network that they were checked on

    @property
    def title(self) -> str:
        template = "{device} ({backend}, {cores} cores), JAX {jax}: multiplies float32 matrices at {:,.0f} GFLOP/s"
        return template.format(self.machine["matmul_flops"] / 1e9, **self.machine)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A line for each environment and agent, with a labelled dot for each number of copies or of runs."""
        from matplotlib import pyplot, ticker

        groups = self.table.groupby(["kind", "name"], sort=False)
        ax = ax or pyplot.subplots(figsize=(8, 1.4 + 0.3 * len(groups)), layout="constrained")[1]
        for row, ((kind, _), rows) in enumerate(groups):
            colour, sizes = ("C0", rows.copies) if kind == "env" else ("C1", rows.runs)
            label = "environments, by copies" if kind == "env" else "agents, by runs"
            is_first = label not in ax.get_legend_handles_labels()[1]
            ax.plot(rows.steps_per_second, [row] * len(rows), "o-", color=colour, ms=4, label=label * is_first)
            for place, (pace, size) in enumerate(zip(rows.steps_per_second, sizes)):
                offset = (0, -10 if place % 2 else 4)  # above and below in turn, since dots may lie close
                ax.annotate(f"{size:,}", (pace, row), offset, textcoords="offset points", ha="center", size=7)
        ax.set_yticks(range(len(groups)), [name for (_, name), _ in groups], parse_math=False)
        ax.set(xscale="log", xlabel="steps per second", ylim=(len(groups) - 0.5, -1))
        ax.xaxis.set_major_formatter(ticker.EngFormatter(sep=""))
        ax.xaxis.set(major_locator=ticker.LogLocator(subs=(1, 3)), minor_formatter=ticker.NullFormatter())
        ax.set_title(self.title, size=9)
        ax.grid(alpha=0.25)
        ax.legend(frameon=False, fontsize=8)
        return ax

    def to_json(self) -> str:
        tables = {"rows": self.table} | ({} if self.kernels is None else {"kernels": self.kernels})
        records = {name: json.loads(table.to_json(orient="records")) for name, table in tables.items()}
        return json.dumps({"machine": self.machine} | records, indent=1)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write bench.json and bench.png."""
        from matplotlib.figure import Figure

        folder = Path(folder).expanduser()
        outputs.require_free_for_bench(folder)
        with replacing(folder / "bench.json", outputs.BENCH_TABLE) as file:
            file.write(self.to_json().encode())
        figure = Figure((8, 1.4 + 0.3 * self.table.name.nunique()), dpi=120, layout="constrained")
        self.plot(figure.subplots())
        with replacing(folder / "bench.png", outputs.BENCH_PICTURE) as file:
            figure.savefig(file, format="png")

    def __repr__(self) -> str:
        tables = (table.to_string(index=False) for table in (self.table, self.kernels) if table is not None)
        return "\n".join([self.title, *tables])
