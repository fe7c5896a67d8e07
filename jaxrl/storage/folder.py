"""The layout of a sweep's folder, its specification file, and the lock that keeps a second writer out."""

import contextlib
import json
import os
import re
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from jaxrl.core.errors import InputError
from jaxrl.storage import checkpoints, files
from jaxrl.storage.files import FORMAT_VERSION, DamagedFileError, ForeignFileError, Kind, SaveError
from jaxrl.storage.table_files import remove_table, table_kind

LOCK = ".lock"
TABLES = ("runs.csv", "curves.csv", "curves.npy", "lineage.csv")
HOST_NAME, RESULTS_NAME = r"host-\d+", rf"\d+-{files.TAG}\.safetensors"  # whatever else results/ holds is the user's
SPECIFICATION = Kind("a sweep's specification", lambda path: b'"checksum"' in path.read_bytes())


class Folder:
    """A sweep's folder, which stays the same one when the working directory changes."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._given = Path(path).expanduser()
        self._absolute = self._given.absolute()
        self.specification = self._absolute / "sweep.json"
        self.init = self._absolute / "init.safetensors"
        self.results = self._absolute / "results"
        self.checkpoints = self._absolute / "checkpoints"
        self.stopped = self._absolute / "stopped.safetensors"
        self.run_table = self._absolute / "runs.csv"

    @property
    def path(self) -> Path:
        """The path as it was given while that still leads here, since it reads best, and otherwise the whole path."""
        with contextlib.suppress(FileNotFoundError):  # the working directory has been deleted
            if self._given.absolute() == self._absolute:
                return self._given
        return self._absolute

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Be the folder's only writer. The system lifts the lock when its holder dies, however that happens."""
        lock = self._absolute / LOCK
        is_occupied = self.path.is_file() or any(not item.name.startswith(".") for item in self.path.glob("*"))
        is_lock_foreign = os.path.lexists(lock) and not files.EMPTY.is_at(lock)  # locking empties the file
        if (is_occupied or is_lock_foreign) and not self.specification.exists():
            raise InputError(f"{self.path} already holds something that is not a sweep; choose another folder.")
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = filelock.FileLock(lock, blocking=False).acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another process is writing to {self.path}; wait for it, or choose another folder."
            ) from None
        except OSError as error:
            raise SaveError(f"Cannot write to {self.path}: {error.strerror}.") from error
        with held:
            self._remove_partial_files()
            yield

    def read_specification(self) -> dict[str, Any]:
        path = self.path / self.specification.name
        if not path.is_file():
            raise InputError(f"There is no sweep in {self.path}: it has no {path.name}.")
        advice = "restore it, or choose another folder"
        try:
            stored = json.loads(path.read_bytes())
            version = stored.pop("format")
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise DamagedFileError(f"{path} is cut off or damaged; {advice}.") from None
        files.check_version(path, version)
        if stored.pop("checksum", None) != _checksum(_lines(stored)):
            raise DamagedFileError(f"{path} is damaged, or has been edited; {advice}.")
        return dict(stored)

    def write_specification(self, specification: dict[str, Any]) -> None:
        lines = _lines(specification)
        head = _lines({"format": FORMAT_VERSION, "checksum": _checksum(lines)})
        self.remove_tables()
        with files.replacing(self.specification, SPECIFICATION) as file:
            file.write(("{\n  " + ",\n  ".join(head + lines) + "\n}\n").encode())

    @property
    def has_tables(self) -> bool:
        """Whether the tables are there and up to date. That of the runs is written last, and removed first."""
        return table_kind(self.run_table).is_at(self.run_table)

    def may_write_table(self, name: str) -> bool:
        """Whether a table's name is free. A sweep that has trained must not fail because it is not, so this warns."""
        try:
            table_kind(self.path / name).require_replaceable(self.path / name)
        except ForeignFileError:
            warnings.warn(
                f"{self.path / name} is not as jaxrl wrote it, so it is left alone and may be out of date; "
                "result.write_tables(another_folder) writes the tables as they are now.",
                stacklevel=2,
            )
            return False
        return True

    def remove_tables(self) -> None:
        """The tables are made from the other files, so they go before any of those changes: none is ever stale."""
        for name in TABLES:
            remove_table(self._absolute / name)

    def new_results_path(self, host: int, first_run: int) -> Path:
        return self.results / f"host-{host}" / f"{first_run}-{files.new_tag()}.safetensors"

    def results_paths(self) -> list[Path]:
        return [path for host in files.named(self.results, HOST_NAME) for path in files.named(host, RESULTS_NAME)]

    def set_aside(self, results_path: Path) -> None:
        """Rename a damaged file of results, so that it is not read again."""
        if results_path.is_file() and not results_path.is_symlink():
            results_path.rename(results_path.with_suffix(".damaged"))

    def _remove_partial_files(self) -> None:
        own = (self.specification.name, self.init.name, self.stopped.name, *TABLES)
        names = "|".join(map(re.escape, own))
        files.remove_partial_files(self._absolute, rf"{names}|\.({names})\.checksum")
        files.remove_partial_files(self.checkpoints, checkpoints.NAME)
        for host in files.named(self.results, HOST_NAME):
            files.remove_partial_files(host, RESULTS_NAME)


def _lines(entries: dict[str, Any]) -> list[str]:
    return [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in entries.items()]


def _checksum(lines: list[str]) -> int:
    return zlib.crc32("\n".join(sorted(lines)).encode())
