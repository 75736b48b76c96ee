"""Conversion of PCM of any dtype, sample rate and channel count to mono float32 at 16 kHz."""

import av
import numpy as np
import soxr

from spice_ros.errors import SpiceError
from spice_ros.settings import MAX_CHANNELS, MAX_RATE_HZ, MIN_RATE_HZ
from spice_ros.speech import SAMPLE_RATE

_MAX_AMPLITUDE = 65_000.0  # Some drivers send floats in the int16 range.


class MissingChannelError(SpiceError):
    """The audio has no channel with the requested index."""


def convert_to_float(samples: np.ndarray) -> np.ndarray:
    """Scale integers to [-1, 1]. Zero invalid floats: a NaN would persist in the filter states."""
    if samples.dtype.kind == "f":
        return np.asarray(np.where(np.abs(samples) <= _MAX_AMPLITUDE, samples, 0), np.float32)
    full_scale = np.float32(2 ** (8 * samples.dtype.itemsize - 1))
    scaled: np.ndarray = samples.astype(np.float32) / full_scale
    return scaled - np.float32(1) if samples.dtype.kind == "u" else scaled


def check_channel(channel: int, channel_count: int) -> None:
    if not 1 <= channel_count <= MAX_CHANNELS:
        raise SpiceError(f"the audio has {channel_count} channels; expected 1 to {MAX_CHANNELS}")
    if not 0 <= channel < channel_count:
        raise MissingChannelError(
            f"audio_channel is {channel}, but the audio has only channels 0 to {channel_count - 1}"
        )


def extract_channel(frame: av.AudioFrame, channel: int) -> np.ndarray:
    """Return one channel of a decoded frame as float32."""
    channel_count = len(frame.layout.channels)
    check_channel(channel, channel_count)
    data = frame.to_ndarray()
    samples = data[channel] if frame.format.is_planar else data[0, channel::channel_count]
    return convert_to_float(samples)


class Resampler:
    """Streaming resampler that keeps its filter state across chunks. The input rate may change."""

    def __init__(self) -> None:
        self._rate = SAMPLE_RATE
        self._stream: soxr.ResampleStream | None = None

    def push(self, samples: np.ndarray, rate: int) -> np.ndarray:
        if rate == self._rate:
            return self._stream.resample_chunk(samples) if self._stream else samples
        if not MIN_RATE_HZ <= rate <= MAX_RATE_HZ:
            raise SpiceError(f"sample rate is {rate} Hz; expected {MIN_RATE_HZ} to {MAX_RATE_HZ}")
        remainder = self.flush()
        self._rate = rate
        if rate != SAMPLE_RATE:
            # Higher quality settings have a longer filter delay, which adds latency.
            self._stream = soxr.ResampleStream(rate, SAMPLE_RATE, 1, quality="MQ")
        return np.concatenate([remainder, self.push(samples, rate)])

    def flush(self) -> np.ndarray:
        """Return the samples buffered in the filter. The next `push` starts a new stream."""
        stream, self._stream, self._rate = self._stream, None, SAMPLE_RATE
        empty = np.zeros(0, np.float32)
        return stream.resample_chunk(empty, last=True) if stream else empty
