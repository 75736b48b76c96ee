"""A disk cache of the frozen encoders' outputs for the training data."""

import hashlib
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open
from safetensors.numpy import save_file

from spice_ros.datasets.noise_mixer import NoiseMixer
from spice_ros.datasets.speech_synthesis import DEFAULT_VOICES, SpeechSynthesizer
from spice_ros.errors import SpiceError
from spice_ros.parser.backends.encoders import ModalityEncoders
from spice_ros.runtime.conversion_cache import compute_cache_key
from spice_ros.runtime.devices import Array, convert_to_numpy
from spice_ros.runtime.file_io import replace_atomically
from spice_ros.speech.audio_files import read_audio
from spice_ros.training.recipe import Recipe
from spice_ros.vision.image_decoding import read_image

_Encoder = Callable[[random.Random], tuple[Array, str]]  # Returns features and a transcript.


class CachedFeatures(NamedTuple):
    """A safetensors file with the tensor "features". A whole corpus would not fit in memory."""

    path: Path
    frame_count: int
    transcript: str


class FeatureCache:
    def __init__(
        self, recipe: Recipe, noise_mixer: NoiseMixer | None, directory: Path, device: str
    ) -> None:
        architecture, voices = recipe.get_architecture(), recipe.speech.voices
        self._encoders = ModalityEncoders(architecture, device)
        self._synthesizer = SpeechSynthesizer(voices or DEFAULT_VOICES)
        self._noise_mixer, self._directory = noise_mixer, directory
        self._snrs_db = snrs_db = (*recipe.speech.snrs_db, None) if noise_mixer else (None,)
        self._audio_key = (architecture.recognizer, architecture.audio_encoder, voices, snrs_db)
        self._image_key = (architecture.image_encoder, architecture.image_size)
        self._noise_suffix = ""
        if noise_mixer:
            noise_files = [(path.name, path.stat().st_size) for path in noise_mixer.paths]
            self._noise_suffix = f"-{compute_cache_key(noise_files)}"

    def encode_audio(self, source: Path | str) -> CachedFeatures:
        """Encode a recording, or the speech synthesized from a text, with noise at a random SNR."""

        def transcribe_source(rng: random.Random) -> tuple[Array, str]:
            if isinstance(source, Path):
                samples = read_audio(source)
            else:
                samples = self._synthesizer.synthesize(source, rng)
            if self._noise_mixer and (snr_db := rng.choice(self._snrs_db)) is not None:
                samples = self._noise_mixer.mix(samples, snr_db, rng)
            try:
                transcript = self._encoders.transcribe_audio(samples)
            except SpiceError as error:
                raise SpiceError(f"{source}: {error}") from None
            assert transcript.features is not None
            return transcript.features, transcript.text

        return self._get_or_encode(source, self._audio_key, transcribe_source, self._noise_suffix)

    def encode_image(self, path: Path) -> CachedFeatures:
        encode = self._encoders.encode_image
        return self._get_or_encode(path, self._image_key, lambda _: (encode(read_image(path)), ""))

    def _get_or_encode(
        self, source: Path | str, settings: object, encode: _Encoder, suffix: str = ""
    ) -> CachedFeatures:
        """Return the entry for `source`, `settings` and `suffix`. The first two seed `encode`."""
        content = source.read_bytes() if isinstance(source, Path) else source.encode()
        key = hashlib.sha256(repr(settings).encode() + content).hexdigest()[:32]
        path = self._directory / f"{key}{suffix}.safetensors"
        if not path.is_file():
            features, transcript = encode(random.Random(key))
            tensors = {"features": convert_to_numpy(features).astype(np.float16)}
            self._directory.mkdir(parents=True, exist_ok=True)
            with replace_atomically(path) as temporary_path:
                save_file(tensors, temporary_path, {"text": transcript})
        with safe_open(path, "np") as file:
            frame_count = file.get_slice("features").get_shape()[0]
            return CachedFeatures(path, frame_count, file.metadata()["text"])
