"""Bounding box geometry. `corners` is an array [..., 4] of left, top, right and bottom."""

import numpy as np

Box = tuple[float, float, float, float]  # The graph's format: x, y, width, height.


def convert_to_corners(box: Box) -> np.ndarray:
    x, y, width, height = box
    return np.array([x, y, x + width, y + height], float)


def compute_enclosing_box(corners: np.ndarray) -> Box:
    """Return the smallest box that contains all of `corners` [n, 4]."""
    low, high = corners[:, :2].min(axis=0), corners[:, 2:].max(axis=0)
    x, y, width, height = (round(float(value), 1) for value in (*low, *(high - low)))
    return x, y, width, height


def compute_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union. The arguments broadcast."""
    overlap = _compute_intersection_area(first, second)
    return np.asarray(overlap / (_compute_area(first) + _compute_area(second) - overlap + 1e-9))


def compute_containment(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over the area of the smaller box."""
    min_area = np.minimum(_compute_area(first), _compute_area(second))
    return np.asarray(_compute_intersection_area(first, second) / (min_area + 1e-9))


def _compute_area(corners: np.ndarray) -> np.ndarray:
    return np.asarray((corners[..., 2:] - corners[..., :2]).clip(0).prod(axis=-1))


def _compute_intersection_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    low, high = np.maximum(first, second)[..., :2], np.minimum(first, second)[..., 2:]
    return _compute_area(np.concatenate([low, high], axis=-1))
