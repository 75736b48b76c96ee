"""A test image with known bounding boxes."""

import numpy as np
import skimage.data

from spice_ros.grounding.boxes import compute_iou, convert_to_corners

RED_CUP_BOX = (170, 18, 240, 290)  # x, y, width, height; model-labelled
BLUE_CUP_BOX = (770, 18, 240, 290)


def make_two_cups_image():
    """Return scikit-image's red cup beside a copy with the red and blue channels swapped."""
    image = skimage.data.coffee()
    return np.hstack([image, image[..., ::-1]])


def matches_box(box, expected_box):
    return (
        box is not None
        and compute_iou(convert_to_corners(box), convert_to_corners(expected_box)) >= 0.5
    )
