"""Streaming Silero voice activity detection (VAD) with automatic gain control."""

import numpy as np
from faster_whisper.vad import get_vad_model

WINDOW_SAMPLES = 512  # The only window size that Silero supports.
_CONTEXT_SAMPLES = 64
_TARGET_PEAK = 0.3
_MIN_ENVELOPE = 1e-4  # Three int16 quantization steps.
_RELEASE_FACTOR = 0.978  # Per window: the gain rises by 6 dB/s.
_OVERLOAD_RELEASE_FACTOR = 0.7  # Above twice full scale, to recover quickly from corrupt samples.


class VoiceActivityDetector:
    def __init__(self) -> None:
        # faster-whisper's wrapper resets the LSTM state on each call, so it cannot stream.
        self._session = get_vad_model().session
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)
        self._context = np.zeros(_CONTEXT_SAMPLES, np.float32)
        self._envelope = _MIN_ENVELOPE

    def __call__(self, windows: np.ndarray) -> np.ndarray:
        """Return the speech probability of each of the next `windows`, [count, WINDOW_SAMPLES]."""
        windows = self._apply_automatic_gain(windows)
        contexts = np.vstack([self._context, windows[:-1, -_CONTEXT_SAMPLES:]])
        self._context = windows[-1, -_CONTEXT_SAMPLES:]
        inputs = {"input": np.hstack([contexts, windows]), "h": self._hidden, "c": self._cell}
        probabilities, self._hidden, self._cell = self._session.run(None, inputs)
        return np.ravel(probabilities)

    def _apply_automatic_gain(self, windows: np.ndarray) -> np.ndarray:
        """Remove the DC offset and normalize by the peak envelope. Silero misses low levels."""
        centered = windows - windows.mean(axis=1, keepdims=True)
        for window, peak in zip(centered, np.abs(centered).max(axis=1).tolist(), strict=True):
            release = _RELEASE_FACTOR if self._envelope <= 2 else _OVERLOAD_RELEASE_FACTOR
            self._envelope = max(peak, self._envelope * release, _MIN_ENVELOPE)
            window *= _TARGET_PEAK / self._envelope
        return centered
