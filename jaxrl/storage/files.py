"""Files that are either whole or absent, and that say so when they are damaged."""

import contextlib
import json
import os
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
import safetensors.numpy

from jaxrl.core.errors import InputError

FORMAT_VERSION = 1
PARTIAL = ".partial"

Arrays = dict[str, np.ndarray]


class DamagedFileError(InputError):
    """A stored file is cut off, altered or not what its name says."""


class SaveError(OSError):
    """A file could not be written. Those written before it are whole."""


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is completely on disk."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise SaveError(f"Cannot write {path}: {error.strerror or error}.") from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def check_version(path: Path, version: object) -> None:
    if version != FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this jaxrl reads format {FORMAT_VERSION}; upgrade jaxrl.")


def write_arrays(path: Path, kind: str, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
    """A safetensors file whose metadata holds a JSON header and a checksum of every part."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    checksums = {name: checksum(array) for name, array in contiguous.items()}
    text = json.dumps({"format": FORMAT_VERSION, "kind": kind, "checksums": checksums, **header})
    with replacing(path) as file:
        file.write(safetensors.numpy.save(contiguous, {"jaxrl": text, "checksum": str(zlib.crc32(text.encode()))}))


def read_arrays(path: Path, kind: str, wanted: Callable[[str], bool] = lambda _: True) -> tuple[dict[str, Any], Arrays]:
    """The header of a file from `write_arrays`, and the arrays whose names are `wanted`."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if str(zlib.crc32(metadata.get("jaxrl", "").encode())) != metadata.get("checksum"):
                raise DamagedFileError(f"{path} is damaged, or is not a jaxrl {kind} file.")
            header = json.loads(metadata["jaxrl"])
            check_version(path, header["format"])
            if header["kind"] != kind:
                raise DamagedFileError(f"{path} is a {header['kind']} file, not a {kind} file.")
            arrays = {name: file.get_tensor(name) for name in header["checksums"] if wanted(name)}
    except FileNotFoundError:
        raise DamagedFileError(f"There is no file {path}.") from None
    except (safetensors.SafetensorError, OSError) as error:
        raise DamagedFileError(f"{path} is cut off, or is not a jaxrl {kind} file.") from error
    if any(checksum(array) != header["checksums"][name] for name, array in arrays.items()):
        raise DamagedFileError(f"{path} is damaged: its contents do not match their checksum.")
    return header, arrays


def checksum(array: np.ndarray) -> int:
    return zlib.crc32(np.ravel(array).view(np.uint8).data, zlib.crc32(f"{array.dtype.name}{array.shape}".encode()))
