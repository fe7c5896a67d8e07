"""What one call trained, and what it found done."""

from typing import NamedTuple


class Timing(NamedTuple):
    """A run that went on from a checkpoint counts as trained, with only its new steps."""

    steps: int = 0
    training_seconds: float = 0.0
    compiling_seconds: float = 0.0  # during which nothing could train
    trained_runs: int = 0
    reused_runs: int = 0

    def notes(self) -> list[str]:
        """The counts of runs in a sentence; none for a result that was only loaded."""
        noun = "run" if self.trained_runs == 1 else "runs"
        told = f"Trained {self.trained_runs:,} {noun} and reused {self.reused_runs:,}."
        return [told] if self.trained_runs or self.reused_runs else []
