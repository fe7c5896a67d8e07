"""How to recognise the reports, animations and benchmark files that jaxrl has written, which it may write again."""

import json
import re
from pathlib import Path

from jaxrl.storage.files import Kind, head

GIF_COMMENT = b"Drawn by jaxrl"
MAX_GIF_COLOURS = 128
BENCH_PICTURE_WIDTH = 960


def _is_report(path: Path) -> bool:
    if b'<meta name="generator" content="jaxrl">' in head(path):
        return True
    # Pages from jaxrl 0.1.0 name it only in their last lines.
    is_alike = b"default-src 'none'; img-src data:; style-src 'unsafe-inline'" in head(path)
    return is_alike and re.search(rb"Trained with python [^,]*, jaxrl ", path.read_bytes()) is not None


def _is_animation(path: Path) -> bool:
    from PIL import Image

    with Image.open(path, formats=["GIF"]) as gif:
        if gif.info.get("comment") == GIF_COMMENT:
            return True
        is_plain = gif.info.keys() == {"version", "background", "extension", "loop", "duration"}
        if not is_plain or gif.info["loop"] != 0 or (frames := getattr(gif, "n_frames", 1)) == 1:
            return False
    # Those from jaxrl 0.1.0 have no comment. Unlike most GIFs, every frame is opaque and repeats one small palette.
    data = path.read_bytes()
    palette = data[13 : 13 + 3 * 2 ** ((data[10] & 7) + 1)]
    opaque_frames = len(re.findall(rb"(?s)\x21\xf9\x04\x00..\x00\x00\x2c", data))
    return len(palette) <= 3 * MAX_GIF_COLOURS and data.count(palette) == opaque_frames == frames


def _is_bench_table(path: Path) -> bool:
    try:
        stored = json.loads(path.read_bytes())
        return stored.keys() - {"kernels"} == {"machine", "rows"} and "jaxrl" in stored["machine"]
    except (ValueError, AttributeError, TypeError, RecursionError):
        return False


def _is_bench_picture(path: Path) -> bool:
    from PIL import Image

    with Image.open(path, formats=["PNG"]) as picture:
        is_alike = picture.width == BENCH_PICTURE_WIDTH and picture.info.get("Software", "").startswith("Matplotlib")
    return is_alike and BENCH_TABLE.is_at(path.with_suffix(".json"))


REPORT = Kind("a report", _is_report)
ANIMATION = Kind("an animation", _is_animation)
BENCH_TABLE = Kind("a benchmark's table", _is_bench_table)
BENCH_PICTURE = Kind("a benchmark's picture", _is_bench_picture)


def require_free_for_bench(folder: Path) -> None:
    """Check both files before writing either, since the picture is known by the table beside it."""
    BENCH_TABLE.require_replaceable(folder / "bench.json")
    BENCH_PICTURE.require_replaceable(folder / "bench.png")
