"""The layout of a sweep's folder, its specification file, and the lock that keeps a second writer out."""

import contextlib
import json
import os
import uuid
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from jaxrl.core.errors import InputError
from jaxrl.storage.files import FORMAT_VERSION, PARTIAL, DamagedFileError, SaveError, check_version, replacing

LOCK = ".lock"
TABLES = ("runs.csv", "curves.csv", "curves.npy", "lineage.csv")


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.specification = self.path / "sweep.json"
        self.init = self.path / "init.safetensors"
        self.results = self.path / "results"
        self.checkpoints = self.path / "checkpoints"
        self.stopped = self.path / "stopped.safetensors"
        self.run_table = self.path / "runs.csv"

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. The system lifts the lock when its holder dies, however that happens."""
        is_occupied = self.path.is_file() or any(not item.name.startswith(".") for item in self.path.glob("*"))
        if is_occupied and not self.specification.exists():
            raise InputError(f"{self.path} already holds something that is not a sweep; choose another folder.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = filelock.FileLock(self.path / LOCK, blocking=False).acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another process is writing to {self.path}; wait for it, or choose another folder."
            ) from None
        except OSError as error:
            raise SaveError(f"Cannot write to {self.path}: {error.strerror}.") from error
        with held:
            for left_over in self.path.rglob(f".*{PARTIAL}"):
                left_over.unlink()
            yield

    def read_specification(self) -> dict[str, Any]:
        if not self.specification.is_file():
            raise InputError(f"There is no sweep in {self.path}: it has no {self.specification.name}.")
        advice = "restore it, or choose another folder"
        try:
            stored = json.loads(self.specification.read_bytes())
            version = stored.pop("format")
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise DamagedFileError(f"{self.specification} is cut off or damaged; {advice}.") from None
        check_version(self.specification, version)
        if stored.pop("checksum", None) != _checksum(_lines(stored)):
            raise DamagedFileError(f"{self.specification} is damaged, or has been edited; {advice}.")
        return dict(stored)

    def write_specification(self, specification: dict[str, Any]) -> None:
        lines = _lines(specification)
        head = _lines({"format": FORMAT_VERSION, "checksum": _checksum(lines)})
        self.remove_tables()
        with replacing(self.specification) as file:
            file.write(("{\n  " + ",\n  ".join(head + lines) + "\n}\n").encode())

    def remove_tables(self) -> None:
        """The tables are made from the other files, so they go before any of those changes: none is ever stale."""
        for name in TABLES:
            (self.path / name).unlink(missing_ok=True)

    def new_results_path(self, host: int, first_run: int) -> Path:
        return self.results / f"host-{host}" / f"{first_run}-{uuid.uuid4().hex[:8]}.safetensors"

    def results_paths(self) -> list[Path]:
        return sorted(self.results.glob("*/*.safetensors"))


def _lines(entries: dict[str, Any]) -> list[str]:
    return [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items()]


def _checksum(lines: list[str]) -> int:
    return zlib.crc32("\n".join(sorted(lines)).encode())
