"""The progress bar. It draws on standard error, and only on a terminal or in a notebook."""

import threading
import time
from typing import Any

import rich.progress
from rich.console import Console

REFRESH_SECONDS = 0.2


def count(number: float) -> str:
    """A number in three digits and a letter, such as 1.25M."""
    for size, letter in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if number >= 0.9995 * size:
            return f"{number / size:.3g}{letter}"
    return f"{number:.3g}"


class Progress:
    """Steps done, and the time spent training apart from that spent waiting for the compiler."""

    def __init__(self, total_steps: int, show: bool) -> None:
        console = Console(stderr=True)
        self.total_steps, self.trained_steps, self.skipped_steps = total_steps, 0, 0
        self.training_seconds = self.compiling_seconds = 0.0
        self._tiles_training, self._since, self._lock = 0, time.monotonic(), threading.Lock()
        self._bar = rich.progress.Progress(
            rich.progress.SpinnerColumn(),
            rich.progress.TextColumn("{task.description}"),
            rich.progress.BarColumn(),
            rich.progress.TaskProgressColumn(),
            rich.progress.TextColumn("{task.fields[pace]}"),
            console=console,
            disable=not (show and console.is_terminal) or console.is_jupyter,
            transient=True,
            refresh_per_second=1 / REFRESH_SECONDS,
        )
        self._task = self._bar.add_task("Compiling", total=total_steps, pace="")
        self._in_notebook, self._drawn_at = show and console.is_jupyter, 0.0
        self._cell: Any = None

    def __enter__(self) -> "Progress":
        if self._in_notebook:  # Rich draws there only with ipywidgets
            from IPython.display import display

            self._cell = display(self._as_cell(), raw=True, display_id=True)
        elif not self._bar.disable:
            self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._cell is not None:
            self._cell.update({"text/plain": ""}, raw=True)
        elif not self._bar.disable:
            self._bar.stop()

    def refresh(self) -> None:
        """Redraw a notebook's bar, from the cell's own thread. A terminal's redraws itself."""
        if self._cell is not None and time.monotonic() - self._drawn_at >= REFRESH_SECONDS:
            self._drawn_at = time.monotonic()
            self._cell.update(self._as_cell(), raw=True)

    def _as_cell(self) -> dict[str, str]:
        (task,) = self._bar.tasks
        figures = f"{task.percentage:.0f}% {task.fields['pace']}"
        bar = f'<progress max="100" value="{task.percentage:.1f}"></progress>'
        return {"text/plain": f"{task.description} {figures}", "text/html": f"{task.description} {bar} {figures}"}

    @property
    def steps_per_second(self) -> float:
        return self.trained_steps / self.training_seconds if self.training_seconds else float("nan")

    def update(self, trained: int = 0, skipped: int = 0, tiles: int = 0) -> None:
        """Count steps that were trained or found done, and tiles that began (1) or ended (-1) their training."""
        with self._lock:
            now = time.monotonic()
            if self._tiles_training:
                self.training_seconds += now - self._since
            elif tiles > 0:
                self.compiling_seconds += now - self._since
            self._since = now
            self._tiles_training += tiles
            self.trained_steps += trained
            self.skipped_steps += skipped
            done, pace = self.trained_steps + self.skipped_steps, ""
            if self.trained_steps and self.training_seconds:
                minutes, seconds = divmod(round(max(self.total_steps - done, 0) / self.steps_per_second), 60)
                pace = f"{count(self.steps_per_second)} steps/s, {minutes}:{seconds:02} left"
            phase = "Training" if self._tiles_training or done >= self.total_steps else "Compiling"
            self._bar.update(self._task, completed=done, description=phase, pace=pace)
