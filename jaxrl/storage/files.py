"""Files that are either whole or absent, that say so when they are damaged, and that never replace a user's own."""

import contextlib
import functools
import itertools
import json
import math
import os
import re
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import safetensors.numpy

from jaxrl.core.errors import InputError
from jaxrl.storage import blocks
from jaxrl.storage.blocks import Block, Blocked

FORMAT_VERSION = 2
READABLE_FORMATS = (1, 2)
TAG = "[0-9a-f]{8}"  # what `new_tag` gives
HEAD_BYTES = 1024

Arrays = dict[str, np.ndarray]


class DamagedFileError(InputError):
    """A stored file is cut off, altered or not what its name says."""


class SaveError(OSError):
    """A file could not be written. Those written before it are whole."""


class ForeignFileError(InputError):
    """Writing would replace something that jaxrl did not write."""


class Kind(NamedTuple):
    """A kind of file that jaxrl writes, and how to tell one from a file of the user's."""

    name: str
    recognizes: Callable[[Path], bool]

    def is_at(self, path: Path) -> bool:
        """Whether jaxrl wrote `path` as this kind of file. It never makes links."""
        try:
            return not path.is_symlink() and path.is_file() and self.recognizes(path)
        except OSError:
            return False

    def require_replaceable(self, path: Path) -> None:
        """Refuse a path that holds anything else. An empty file, such as one from `tempfile`, has nothing to lose."""
        if not os.path.lexists(path) or self.is_at(path) or EMPTY.is_at(path):
            return
        what = "a link" if path.is_symlink() else "a folder" if path.is_dir() else f"not {self.name} as jaxrl wrote it"
        raise ForeignFileError(f"{path} exists and is {what}, so it is left alone; move it, or choose another name.")


EMPTY = Kind("an empty file", lambda path: path.stat().st_size == 0)


def head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def array_file(kind: str) -> Kind:
    """Files from `write_arrays`, known by how they begin, so that one that is cut off still counts."""
    header = rb'"jaxrl":"{\\"format\\": \d+, \\"kind\\": \\"%b\\"' % kind.encode()
    beginning = re.compile(rb'(?s).{8}{"__metadata__":{("checksum":"\d+",)?' + header)
    return Kind(f"a {kind} file", lambda path: beginning.match(head(path)) is not None)


def new_tag() -> str:
    return uuid.uuid4().hex[:8]


def named(folder: Path, pattern: str) -> list[Path]:
    """What a folder holds whose whole name matches a regular expression. A folder that is absent holds nothing."""
    return sorted(path for path in folder.glob("*") if re.fullmatch(pattern, path.name))


def remove(path: Path) -> None:
    """Delete a file that jaxrl named, unless the user has put a link or a folder in its place."""
    if path.is_file() and not path.is_symlink():
        path.unlink(missing_ok=True)


def remove_partial_files(folder: Path, pattern: str) -> None:
    """Delete what a killed process left of the files whose names match `pattern`."""
    for path in named(folder, rf"\.({pattern})\.{TAG}\.partial"):
        remove(path)


@contextlib.contextmanager
def replacing(path: Path, kind: Kind) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is completely on disk, and only if that is of its `kind`."""
    kind.require_replaceable(path)
    partial = path.with_name(f".{path.name}.{new_tag()}.partial")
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
    if version not in READABLE_FORMATS:
        raise InputError(f"{path} has format {version}, and this jaxrl reads up to {FORMAT_VERSION}; upgrade jaxrl.")


def write_arrays(path: Path, kind: str, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray | Blocked]) -> None:
    """A safetensors file whose metadata holds a JSON header and a checksum of every part.

    The library would build the whole file in memory, so it is only asked for its names of types.
    """
    sources = {name: Blocked.of(array) for name, array in arrays.items()}
    sources = dict(sorted(sources.items(), key=lambda item: -item[1].dtype.itemsize))  # which keeps each aligned
    ends = itertools.accumulate(source.nbytes for source in sources.values())
    places = {
        name: {"dtype": _type_name(source.dtype), "shape": source.shape, "data_offsets": (end - source.nbytes, end)}
        for (name, source), end in zip(sources.items(), ends)
    }

    def table(checksums: dict[str, int]) -> bytes:
        text = json.dumps({"format": FORMAT_VERSION, "kind": kind, "checksums": checksums, **header})
        metadata = {"jaxrl": text, "checksum": str(zlib.crc32(text.encode()))}
        return json.dumps({"__metadata__": metadata} | places, separators=(",", ":")).encode()

    room = (len(table(dict.fromkeys(arrays, 2**32))) + 16) // 8 * 8  # whatever the checksums turn out to be
    with replacing(path, array_file(kind)) as file:
        file.seek(8 + room)
        checksums = {name: checksum(source, file.write) for name, source in sources.items()}
        file.seek(0)
        file.write(room.to_bytes(8, "little") + table({name: checksums[name] for name in arrays}).ljust(room))


@functools.cache
def _type_name(dtype: np.dtype[Any]) -> str:
    ((_, described),) = safetensors.deserialize(safetensors.numpy.save({"": np.zeros(1, dtype)}))
    return str(described["dtype"])


def read_arrays(path: Path, kind: str, wanted: Callable[[str], bool] = lambda _: True) -> tuple[dict[str, Any], Arrays]:
    """The header of a file from `write_arrays`, and the arrays whose names are `wanted`."""
    with _opened(path, kind) as file:
        metadata = file.metadata() or {}
        if str(zlib.crc32(metadata.get("jaxrl", "").encode())) != metadata.get("checksum"):
            raise DamagedFileError(f"{path} is damaged, or is not a jaxrl {kind} file.")
        header = json.loads(metadata["jaxrl"])
        check_version(path, header["format"])
        if header["kind"] != kind:
            raise DamagedFileError(f"{path} is a {header['kind']} file, not a {kind} file.")
        arrays = {name: file.get_tensor(name) for name in header["checksums"] if wanted(name)}
    _verify(path, header, arrays)
    return header, arrays


def open_arrays(path: Path, kind: str, verify: bool = True) -> dict[str, Blocked]:
    """The arrays of a file that may be too large for memory."""
    is_small = not path.is_file() or path.stat().st_size <= blocks.BLOCK_BYTES
    header, arrays = read_arrays(path, kind, lambda _: is_small)
    if is_small:
        return {name: Blocked.of(array) for name, array in arrays.items()}

    def on_demand(name: str, stored: Any) -> Blocked:
        def read(block: Block) -> np.ndarray:
            with _opened(path, kind) as file:  # anew, since the pages that it maps count as memory until it closes
                return np.asarray(file.get_slice(name)[block] if math.prod(shape) > 1 else file.get_tensor(name))

        shape = tuple(stored.get_shape())
        return Blocked(shape, read((slice(0, 1),) * len(shape)).dtype, read)

    with _opened(path, kind) as file:
        sources = {name: on_demand(name, file.get_slice(name)) for name in header["checksums"]}
    _verify(path, header, sources if verify else {})
    return sources


@contextlib.contextmanager
def _opened(path: Path, kind: str) -> Iterator[Any]:
    try:
        with safetensors.safe_open(path, "numpy") as file:
            yield file
    except FileNotFoundError:
        raise DamagedFileError(f"There is no file {path}.") from None
    except (safetensors.SafetensorError, OSError) as error:
        raise DamagedFileError(f"{path} is cut off, or is not a jaxrl {kind} file.") from error


def _verify(path: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray | Blocked]) -> None:
    if any(checksum(array) != header["checksums"][name] for name, array in arrays.items()):
        raise DamagedFileError(f"{path} is damaged: its contents do not match their checksum.")


def rewrite_arrays(path: Path, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray | Blocked]) -> None:
    """Put other arrays under a header from `read_arrays`. The file keeps its format, which says what they mean."""
    write_arrays(path, header["kind"], {name: value for name, value in header.items() if name != "checksums"}, arrays)


def checksum(array: np.ndarray | Blocked, write: Callable[[Any], object] = id) -> int:
    """Of an array's type, shape and bytes, which pass through `write` on the way."""
    source = Blocked.of(array)
    found = zlib.crc32(f"{source.dtype.name}{source.shape}".encode())
    for block in source.blocks():
        write(data := np.ravel(source.read(block)).view(np.uint8).data)
        found = zlib.crc32(data, found)
    return found
