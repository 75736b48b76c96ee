"""Drawing of node bounding boxes and labels on an image."""

from collections.abc import Iterable

import cv2
import numpy as np

from spice_ros.graph.scene_graph import Node
from spice_ros.grounding.boxes import convert_to_corners

_MAX_SIDE_PIXELS = 1280  # The output is only for display, so larger images are downscaled.
# Colorblind-safe, and light enough for black text.
_PALETTE = ((240, 228, 66), (86, 180, 233), (230, 159, 0), (70, 205, 160), (224, 151, 192))
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def annotate_image(image: np.ndarray, nodes: Iterable[Node]) -> np.ndarray:
    """Return a copy of the RGB `image` with a box and a label for each node that has a location."""
    scale = min(_MAX_SIDE_PIXELS / max(image.shape[:2]), 1.0)
    width, height = (max(round(side * scale), 1) for side in image.shape[1::-1])
    canvas = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    font_scale = max(width / 1200, 0.4)
    annotations = [
        (node, (convert_to_corners(node.location.box) * scale).round().astype(int).tolist())
        for node in nodes
        if node.location and node.location.has_box
    ]
    for node, corners in annotations:
        cv2.rectangle(canvas, corners[:2], corners[2:], get_node_color(node), round(4 * font_scale))
    for node, (left, top, _, _) in annotations:  # Drawn last, so that no box covers a label.
        text, color = format_label(node), get_node_color(node)
        (text_width, text_height), baseline = cv2.getTextSize(text, _FONT, font_scale, 1)
        label_width, label_height = text_width + 6, text_height + baseline + 4
        left, top = max(min(left, width - label_width), 0), max(top - label_height, 0)
        bottom_right = (left + label_width, top + label_height)
        cv2.rectangle(canvas, (left, top), bottom_right, color, cv2.FILLED)
        origin = (left + 3, top + text_height + 3)
        cv2.putText(canvas, text, origin, _FONT, font_scale, (0, 0, 0), 1, cv2.LINE_AA)
    return canvas


def format_label(node: Node) -> str:
    return f"{' '.join((*node.attributes[:3], node.name))[:60]} #{node.id}"


def get_node_color(node: Node) -> tuple[int, int, int]:
    return _PALETTE[node.id % len(_PALETTE)]
