"""The interface and constants shared by the CPU and CUDA Whisper backends."""

import math
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from safetensors import safe_open

from spice_ros.runtime.devices import Array

FULL_WINDOW_FRAMES = 1500  # 30 s of encoder output.
MAX_GENERATED_TOKENS = 224  # Half of the decoder's positions.


class Generation(NamedTuple):
    tokens: list[int]  # Without the end token.
    score: float  # The log probability, with the end token's, divided by len(tokens).
    no_speech_probability: float


class Whisper(Protocol):
    device: str
    mel_band_count: int
    is_multilingual: bool

    def encode(self, mel: np.ndarray) -> Array:
        """Map a spectrogram [bands, 2 * frames] to float32 [frames, width]."""

    def generate(
        self, encoded: Array, silence_frames: int, prompt: list[int], max_tokens: int
    ) -> Generation:
        """Decode greedily from `encoded` and the last `silence_frames` of a window of silence."""


def is_ctranslate2_model(directory: Path) -> bool:
    return (directory / "model.bin").is_file()


def count_parameters(directory: Path) -> int:
    """Count the parameters without loading the model. Assume float16 for CTranslate2's format."""
    if is_ctranslate2_model(directory):
        return (directory / "model.bin").stat().st_size // 2
    count = 0
    for path in directory.glob("model*.safetensors"):
        with safe_open(path, "np") as file:
            count += sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118
    return count
