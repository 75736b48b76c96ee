"""Whisper's log-mel spectrogram, computed without an FFT of the zero padding."""

import numpy as np
from faster_whisper.feature_extractor import FeatureExtractor
from numpy.lib.stride_tricks import sliding_window_view

from spice_ros.speech import SAMPLE_RATE

HOP_LENGTH = 160
_FFT_SIZE = 400


class LogMel:
    def __init__(self, band_count: int) -> None:
        filters = FeatureExtractor.get_mel_filters(SAMPLE_RATE, _FFT_SIZE, band_count)
        self._filters = filters.astype(np.float32)
        self._window = np.hanning(_FFT_SIZE + 1)[:-1].astype(np.float32)

    def __call__(self, samples: np.ndarray, frame_count: int) -> np.ndarray:
        """Return the spectrogram of the zero-padded `samples`, float32 [bands, frame_count]."""
        padded = np.pad(np.pad(samples, (0, _FFT_SIZE)), (_FFT_SIZE // 2, 0), mode="reflect")
        frames = sliding_window_view(padded, _FFT_SIZE)[::HOP_LENGTH][:frame_count]
        spectrum = np.fft.rfft(frames * self._window)
        power = (spectrum.real**2 + spectrum.imag**2).astype(np.float32)
        mel = np.full((len(self._filters), frame_count), -10, np.float32)
        # Avoid `@`: BLAS threads would busy-wait on the cores that Whisper uses next.
        bands = np.einsum("bf,tf->bt", self._filters, power)
        mel[:, : len(power)] = np.log10(np.maximum(bands, 1e-10))
        return np.asarray((np.maximum(mel, mel.max() - 8) + 4) / 4)
