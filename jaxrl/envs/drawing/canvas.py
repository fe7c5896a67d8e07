"""A small anti-aliased surface for drawing an environment's state."""

import functools
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageColor, ImageDraw, ImageFont

from jaxrl.core.errors import unknown, whole_number
from jaxrl.core.settings import require

PALETTE = {
    "paper": "#fbfaf7",
    "light": "#e7e4dc",
    "gray": "#a3a7ad",
    "ink": "#2f3640",
    "blue": "#3577c2",
    "orange": "#ee9333",
    "green": "#3fa66b",
    "red": "#d5504a",
    "purple": "#8a67b8",
    "yellow": "#f2cb4e",
}
MIN_SIZE, MAX_SIZE = 16, 4096
MAX_ASPECT = 6  # a thinner view gets margins
FAR = 50_000  # in pixels; Pillow's time grows with the size of a shape, even outside the picture

Color = str | tuple[int, int, int]


class Canvas:
    """Draws shapes in an environment's own coordinates, with x to the right and y up.

    Call `view` first; without it the picture shows -1 to 1 both ways. A colour is a name from `PALETTE`, any CSS
    colour, or (red, green, blue) from 0 to 255. A shape with a coordinate that is not finite is left out.

    >>> canvas = Canvas(size=200)
    >>> canvas.view(0, 4, 0, 2)
    >>> canvas.circle((1, 1), 0.5, "blue")
    >>> canvas.pixels().shape
    (100, 200, 3)
    """

    def __init__(self, size: int = 480) -> None:
        self.size = whole_number("size", size, MIN_SIZE, MAX_SIZE)
        # Pillow's shapes have hard edges, so they are drawn larger and averaged down.
        self._oversampling = 3 if self.size <= 1024 else 2
        self.view(-1, 1, -1, 1)

    def view(self, left: float, right: float, bottom: float, top: float, background: Color = "paper") -> None:
        """Start a blank picture of this region. Its longer side is `size` pixels long."""
        extent = np.array([right - left, top - bottom], float)
        require(np.isfinite(extent) & (extent > 0), "A view needs left below right, and bottom below top.")
        shape = np.maximum(extent / extent.max(), 1 / MAX_ASPECT) * self.size
        self._shape = shape.round().astype(int) * self._oversampling
        self._scale = self.size * self._oversampling / extent.max()
        self._centre = np.array([left + right, bottom + top], float) / 2
        self._background = _rgb(background)
        vars(self).pop("_image", None)

    @property
    def pixel(self) -> float:
        """The width of one pixel, in the coordinates of the view."""
        return self._oversampling / self._scale

    def line(self, points: ArrayLike, color: Color = "ink", width: float | None = None) -> None:
        """A line through (x, y) points, with round ends and corners. It is thin unless given a `width`."""
        width = self.size / 240 * self.pixel if width is None else width
        if corners := self._place(points):
            self._pen.line(corners, _rgb(color), max(1, round(min(width * self._scale, FAR))), joint="curve")
            for end in np.reshape(points, (-1, 2))[[0, -1]]:
                self.circle(end, width / 2, color)

    def arrow(self, start: ArrayLike, end: ArrayLike, color: Color = "ink", width: float | None = None) -> None:
        """A line with a head at `end`."""
        width = self.size / 160 * self.pixel if width is None else width
        tail, tip = np.asarray(start, float), np.asarray(end, float)
        if (length := math.dist(tail, tip)) > 0:
            head = (tip - tail) * min(3.5 * width / length, 1)
            across = 0.55 * np.array([-head[1], head[0]])
            self.line([tail, tip - head], color, width)
            self.polygon([tip, tip - head + across, tip - head - across], color)

    def circle(self, center: Any, radius: float, color: Color = "ink") -> None:
        """A filled circle."""
        if box := self._box(np.subtract(center, radius), np.add(center, radius)):
            self._pen.ellipse(box, _rgb(color))

    def rectangle(self, corner: ArrayLike, opposite: ArrayLike, color: Color = "ink", radius: float = 0) -> None:
        """A filled rectangle between two opposite corners, rounded by `radius`."""
        if box := self._box(corner, opposite):
            self._pen.rounded_rectangle(box, round(min(radius * self._scale, FAR)), _rgb(color))

    def polygon(self, points: ArrayLike, color: Color = "ink") -> None:
        """A filled shape with these (x, y) corners."""
        if corners := self._place(points):
            self._pen.polygon(corners, _rgb(color))

    def text(self, center: ArrayLike, text: object, color: Color = "ink", height: float | None = None) -> None:
        """Text centred on a point, with letters about `height` tall."""
        height = self.size / 30 * self.pixel if height is None else height
        if place := self._place(center):
            font = _font(int(np.clip(height * self._scale, 1, self._shape.max())))
            self._pen.text(place[0], str(text), _rgb(color), font, anchor="mm", align="center")

    def grid(self, cells: ArrayLike, colors: list[Color] | tuple[Color, ...]) -> None:
        """Start a picture of a [row, column] array, in which each entry is an index into `colors`.

        Row 0 is at the top and a cell is 1 wide, so the centre of a cell is the point (column, -row).
        """
        cells = np.asarray(cells)
        require(cells.ndim == 2 and cells.size > 0, f"A grid has rows and columns, not the shape {cells.shape}.")
        require(0 <= cells.min() <= cells.max() < len(colors) <= 256, "Each cell must index one of up to 256 colors.")
        rows, columns = cells.shape
        margin = max(rows, columns) / 80
        self.view(-0.5 - margin, columns - 0.5 + margin, 0.5 - rows - margin, 0.5 + margin)
        (left, top), (right, bottom) = self._place([(-0.5, 0.5), (columns - 0.5, 0.5 - rows)])
        tiles = Image.fromarray(cells.astype(np.uint8))
        tiles = tiles.resize((max(right - left, 1), max(bottom - top, 1)), Image.Resampling.NEAREST)
        tiles.putpalette([channel for color in colors for channel in _rgb(color)])
        self._image.paste(tiles, (left, top))
        if self.pixel < 1 / 8:  # smaller cells would drown in their borders
            half_gap = max(0.02, self.pixel / 2)
            for x in np.arange(1, columns) - 0.5:
                self.rectangle((x - half_gap, 0.5), (x + half_gap, 0.5 - rows), "paper")
            for y in 0.5 - np.arange(1, rows):
                self.rectangle((-0.5, y - half_gap), (columns - 0.5, y + half_gap), "paper")

    def token(self, row: float, column: float, color: Color = "blue") -> None:
        """A disc on one cell of a `grid`, large enough to see however small the cells are."""
        radius = max(0.28, self.size / 100 * self.pixel)
        self.circle((column, -row), 1.2 * radius, "paper")
        self.circle((column, -row), radius, color)

    def pixels(self) -> np.ndarray:
        """The picture, as uint8 of shape [height, width, 3]."""
        return np.array(self._image.reduce(self._oversampling))

    @functools.cached_property
    def _image(self) -> Image.Image:
        return Image.new("RGB", tuple(self._shape.tolist()), self._background)

    @property
    def _pen(self) -> ImageDraw.ImageDraw:
        return ImageDraw.Draw(self._image)

    def _place(self, points: Any) -> list[tuple[int, int]]:
        """Points as pixels of the oversampled image; none at all if one is not finite."""
        points = np.asarray(points, float)
        require(points.shape[-1:] == (2,), f"A point is a pair (x, y), but these have the shape {points.shape}.")
        if not np.isfinite(points).all():
            return []
        placed = (points.reshape(-1, 2) - self._centre) * (self._scale, -self._scale) + self._shape / 2
        return [(x, y) for x, y in placed.clip(-FAR, FAR).round().astype(int).tolist()]

    def _box(self, corner: ArrayLike, opposite: ArrayLike) -> tuple[int, int, int, int] | None:
        """The first and last pixels between two corners."""
        if not (corners := self._place([corner, opposite])):
            return None
        (left, right), (top, bottom) = map(sorted, zip(*corners))
        return left, top, max(left, right - 1), max(top, bottom - 1)


def _rgb(color: Color) -> tuple[int, ...]:
    if not isinstance(color, str):
        return tuple(int(channel) for channel in color)
    try:
        return ImageColor.getrgb(PALETTE.get(color, color))[:3]
    except ValueError:
        raise unknown("color", color, [*PALETTE, *ImageColor.colormap]) from None


_font = functools.lru_cache(maxsize=16)(ImageFont.load_default)
