"""The frozen audio and image encoders that a parser was trained with. Each loads on first use."""

from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from spice_ros.parser.architecture import Architecture
from spice_ros.runtime.devices import Array

if TYPE_CHECKING:
    from spice_ros.speech.recognizer import Recognizer, Transcript
    from spice_ros.vision.encoder import ImageEncoder


class ModalityEncoders:
    def __init__(self, architecture: Architecture, device: str, backup_model: str = "") -> None:
        self._architecture, self._device, self._backup_model = architecture, device, backup_model

    @cached_property
    def recognizer(self) -> "Recognizer":
        return self._load_recognizer(self._architecture.recognizer, self._backup_model)

    @cached_property
    def audio_encoder(self) -> "Recognizer | None":
        name = self._architecture.audio_encoder
        return self._load_recognizer(name) if name else None

    @cached_property
    def image_encoder(self) -> "ImageEncoder":
        from spice_ros.vision.encoder import ImageEncoder

        directory = self._architecture.resolve_model(self._architecture.image_encoder)
        return ImageEncoder(directory, self._architecture.image_size, self._device)

    def transcribe_audio(self, samples: np.ndarray) -> "Transcript":
        transcript = self.recognizer.transcribe(samples)
        if self.audio_encoder is None:
            return transcript
        return replace(transcript, features=self.audio_encoder.compute_features(samples))

    def encode_image(self, image: np.ndarray) -> Array:
        return self.image_encoder.encode(image)

    def _load_recognizer(self, name: str, backup_model: str = "") -> "Recognizer":
        from spice_ros.speech.recognizer import Recognizer

        return Recognizer(self._architecture.resolve_model(name), self._device, backup_model)
