"""Text-to-speech with Piper."""

import random
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import soxr

from spice_ros.errors import SpiceError
from spice_ros.runtime.model_cache import fetch_file
from spice_ros.speech import SAMPLE_RATE

DEFAULT_VOICES = ("en_US-ljspeech-medium", "en_US-john-medium")


class SpeechSynthesizer:
    """`voices` are voices in rhasspy/piper-voices, or paths of `.onnx` voices."""

    def __init__(self, voices: Sequence[str] = DEFAULT_VOICES) -> None:
        self._voices = voices

    def synthesize(self, text: str, rng: random.Random) -> np.ndarray:
        """Return float32 samples at 16 kHz, with a random voice, speaking rate and pitch."""
        voice = load_voice(rng.choice(self._voices))
        from piper_tts import SynthesisConfig

        pitch = rng.uniform(0.88, 1.12)
        config = SynthesisConfig(
            speaker_id=rng.randrange(voice.config.num_speakers) or None,
            length_scale=pitch * rng.uniform(0.85, 1.15),
        )
        sentences = [chunk.audio_float_array for chunk in voice.synthesize(text, config)]
        samples = 0.5 * np.concatenate([np.zeros(0, np.float32), *sentences])
        resampled = soxr.resample(samples, voice.config.sample_rate * pitch, SAMPLE_RATE)
        return np.pad(resampled, SAMPLE_RATE // 5)


@cache
def load_voice(name: str) -> Any:
    try:
        from piper_tts import PiperVoice
    except ImportError:
        raise SpiceError("speech synthesis requires Piper: pip install piper-tts") from None
    if Path(name).is_file():
        return PiperVoice.load(name)
    if name.count("-") != 2:
        raise SpiceError(f"{name} is neither a file nor a voice such as {DEFAULT_VOICES[0]}")
    stem = f"{name[:2]}/{name.replace('-', '/')}/{name}"
    repository = "rhasspy/piper-voices"
    model, config = (fetch_file(repository, stem + suffix) for suffix in (".onnx", ".onnx.json"))
    return PiperVoice.load(model, config)
