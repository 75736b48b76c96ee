"""HSV color matching in a bounding box. The detector alone often confuses object colors."""

from collections.abc import Sequence

import cv2
import numpy as np

# Ranges of hue (degrees), saturation and value. They overlap to tolerate lighting and naming.
_ANY_HUE = (0, 360)
_HSV_RANGES = {
    "red": ((330, 380), (0.35, 1.0), (0.15, 1.0)),
    "orange": ((5, 45), (0.4, 1.0), (0.35, 1.0)),
    "yellow": ((32, 75), (0.25, 1.0), (0.35, 1.0)),
    "green": ((55, 190), (0.15, 1.0), (0.1, 1.0)),
    "blue": ((170, 265), (0.15, 1.0), (0.1, 1.0)),
    "purple": ((235, 335), (0.15, 1.0), (0.1, 1.0)),
    "pink": ((290, 380), (0.12, 0.85), (0.4, 1.0)),
    "brown": ((350, 410), (0.15, 1.0), (0.1, 0.85)),
    "black": (_ANY_HUE, (0.0, 1.0), (0.0, 0.3)),
    "white": (_ANY_HUE, (0.0, 0.3), (0.55, 1.0)),
    "gray": (_ANY_HUE, (0.0, 0.3), (0.15, 0.9)),
}
COLORS = tuple(_HSV_RANGES)

_GRID_SIZE = 32  # Samples per side of a box.
_ROWS, _COLUMNS = np.mgrid[-1 : 1 : _GRID_SIZE * 1j, -1 : 1 : _GRID_SIZE * 1j]
_ELLIPSE_MASK = np.hypot(_ROWS, _COLUMNS) <= 1  # The corners are mostly background.


def extract_colors(attributes: Sequence[str]) -> list[str]:
    """Return the `COLORS` that end an attribute: "dark blue" gives "blue"."""
    words = (attribute.rpartition(" ")[2].replace("grey", "gray") for attribute in attributes)
    return [word for word in words if word in _HSV_RANGES]


def is_monochrome(image: np.ndarray) -> bool:
    return bool(np.ptp(image[::8, ::8], axis=2).max() < 8)


def compute_color_fraction(image: np.ndarray, box: np.ndarray, color: str) -> float:
    """Return the fraction of the pixels in `box` (left, top, right, bottom) that match `color`."""
    rows = np.linspace(box[1], box[3] - 1, _GRID_SIZE).astype(int).clip(0, image.shape[0] - 1)
    columns = np.linspace(box[0], box[2] - 1, _GRID_SIZE).astype(int).clip(0, image.shape[1] - 1)
    grid = image[np.ix_(rows, columns)] / np.float32(255)
    pixels = cv2.cvtColor(grid, cv2.COLOR_RGB2HSV)[_ELLIPSE_MASK]
    low, high = np.array(_HSV_RANGES[color]).T
    pixels[pixels[:, 0] < low[0], 0] += 360
    return float(((low <= pixels) & (pixels <= high)).all(axis=1).mean())
