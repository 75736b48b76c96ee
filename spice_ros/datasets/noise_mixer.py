"""Mix background noise into speech at a given signal-to-noise ratio (SNR)."""

import random
from functools import lru_cache
from pathlib import Path

import numpy as np

from spice_ros.errors import SpiceError
from spice_ros.speech.audio_files import read_audio

SUFFIXES = (".wav", ".flac", ".ogg", ".mp3")
_read_cached_audio = lru_cache(maxsize=128)(read_audio)


class NoiseMixer:
    """Draws noise from the recordings under `directory`, which is searched recursively."""

    def __init__(self, directory: Path) -> None:
        self.paths = sorted(p for p in directory.rglob("*") if p.suffix.lower() in SUFFIXES)
        if not self.paths:
            raise SpiceError(f"{directory} contains no noise recordings ({', '.join(SUFFIXES)})")

    def mix(self, speech: np.ndarray, snr_db: float, rng: random.Random) -> np.ndarray:
        """Add a random recording. `snr_db` is the ratio of mean powers over all of `speech`."""
        clip = np.trim_zeros(_read_cached_audio(rng.choice(self.paths)))
        noise = np.resize(np.roll(clip, rng.randrange(len(clip) + 1)), len(speech))
        gain = np.sqrt(np.mean(speech**2) / max(np.mean(noise**2), 1e-12) / 10 ** (snr_db / 10))
        mixture = speech + gain * noise
        return (mixture / max(1.0, np.abs(mixture).max())).astype(np.float32)
