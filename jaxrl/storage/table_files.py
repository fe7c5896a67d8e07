"""The files that tables are copied to. People edit these, so each has a checksum beside it that tells if they have."""

import contextlib
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from jaxrl.storage import files
from jaxrl.storage.files import Kind

BLOCK_BYTES = 2**20

# Format 1 kept no checksums, so its tables are known by their columns, and by rows that end as they were written.
_FORMAT_1 = {
    "runs.csv": rb"run,configuration,seed,(.*,)?steps,score,auc,status\n(\d+,.*,((un)?finished|diverged|stopped)\n)*+",
    "curves.csv": rb"run,step,episode_return(,.*)?\n(\d+,\d+,[-+.,\deinf]*\n)*+",
    "lineage.csv": rb"run,seed,step,generation,parent,(.*,)?score\n(\d+,.*\n)*+",
}


def _checksum_path(table: Path) -> Path:
    return table.with_name(f".{table.name}.checksum")


def _checksum_text(table: Path) -> bytes:
    checksum = 0
    with table.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return b"jaxrl crc32 %d\n" % checksum


def _is_unedited(table: Path) -> bool:
    if CHECKSUM.is_at(stored := _checksum_path(table)):
        return stored.read_bytes() == _checksum_text(table)
    pattern = _FORMAT_1.get(table.name)
    return pattern is not None and re.fullmatch(pattern, table.read_bytes()) is not None


CHECKSUM = Kind("a checksum", lambda path: files.head(path).startswith(b"jaxrl crc32 "))
CSV_TABLE = Kind("a table", _is_unedited)
CURVE_RECORDS = Kind("a table", lambda path: b"{'descr': [('run', '<i4'), ('step', '<i8')" in files.head(path))


def table_kind(path: Path) -> Kind:
    return CURVE_RECORDS if path.suffix == ".npy" else CSV_TABLE


@contextlib.contextmanager
def replacing_csv(path: Path) -> Iterator[IO[bytes]]:
    """`files.replacing` for a table, which takes the place only of one that jaxrl wrote and nobody has edited."""
    with files.replacing(path, CSV_TABLE) as file:
        yield file
        file.flush()
        files.remove(path)  # so that no crash leaves the old table beside the new checksum
        with files.replacing(_checksum_path(path), CHECKSUM) as beside:
            beside.write(_checksum_text(Path(file.name)))


def remove_table(path: Path) -> None:
    """Delete a table, unless it is the user's own or they have edited it."""
    if table_kind(path).is_at(path):
        files.remove(path)
        if CHECKSUM.is_at(stored := _checksum_path(path)):
            files.remove(stored)
