"""Assign scenes to splits. The dataset builders and the trainer both use this one rule."""

import zlib
from typing import Literal

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
HELD_OUT_PER_MILLE = 25  # Of the scenes, for each of validation and test.


def assign_split(scene_id: str) -> Split:
    """Return the split of an image id, or of the dialogue id of a script or command."""
    bucket = zlib.crc32(scene_id.encode()) % 1000
    if bucket < HELD_OUT_PER_MILLE:
        return "validation"
    return "test" if bucket < 2 * HELD_OUT_PER_MILLE else "train"
