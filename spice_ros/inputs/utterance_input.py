"""The input type of the pipeline, and its validation."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from spice_ros.errors import SpiceError
from spice_ros.runtime.devices import Array

if TYPE_CHECKING:
    from spice_ros.inputs.frame_buffer import CameraFrame
    from spice_ros.speech.recognizer import Transcript

MAX_TEXT_CHARACTERS = 4000

# Receives the seconds read so far, and the total duration (0 if unknown).
ProgressCallback = Callable[[float, float], None]


class Picture(NamedTuple):
    """An encoded image, as returned by `Pipeline.see`."""

    features: Array


ImageInput: TypeAlias = "Picture | CameraFrame | np.ndarray | str | Path | None"
UtteranceContent: TypeAlias = "str | np.ndarray | Transcript"


class UtteranceInput(NamedTuple):
    content: UtteranceContent  # Typed text, audio samples, or transcribed audio.
    image: ImageInput = None
    start_time_s: float | None = None  # Time of the first word; None for the current time.


def check_text_length(text: str, origin: str = "") -> None:
    """Raise `SpiceError`, prefixed with `origin`, if `text` exceeds `MAX_TEXT_CHARACTERS`."""
    if len(text) > MAX_TEXT_CHARACTERS:
        message = f"an utterance has {len(text)} characters; the limit is {MAX_TEXT_CHARACTERS}"
        raise SpiceError(f"{origin}: {message}" if origin else message)


def check_samples(samples: object) -> np.ndarray:
    """Return `samples` if it is a mono audio array; otherwise raise `SpiceError`."""
    if not isinstance(samples, np.ndarray):
        raise SpiceError(f"audio samples must be a NumPy array, got {type(samples).__name__}")
    if samples.ndim != 1 or samples.dtype.kind not in "fiu":
        actual = f"{samples.dtype} {samples.shape}"
        raise SpiceError(f"audio samples must be floats or integers of shape [N], got {actual}")
    return samples


def load_pixels(image: ImageInput) -> np.ndarray:
    """Return the RGB pixels of a file, camera frame or array, or raise `SpiceError`."""
    from spice_ros.inputs.frame_buffer import CameraFrame  # Typed text does not need OpenCV.
    from spice_ros.vision.image_decoding import read_image

    if isinstance(image, str | Path):
        return read_image(image)
    if isinstance(image, CameraFrame):
        return image.decode_image()
    if not isinstance(image, np.ndarray):
        raise SpiceError(f"image must be a path or a NumPy array, got {type(image).__name__}")
    if image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        actual = f"{image.dtype} {image.shape}"
        raise SpiceError(f"image must be a uint8 array of shape [H, W, 3], got {actual}")
    return image
