"""Decoding of every supported audio message type to mono float32 at 16 kHz.

Types are identified by their fields, so messages may come from rclpy or from a bag, and neither of
the two packages named `audio_common_msgs` is required.
"""

import logging
import posixpath
from typing import Any, NamedTuple

import numpy as np

from spice_ros.errors import SpiceError
from spice_ros.speech import SAMPLE_RATE, byte_streams
from spice_ros.speech.byte_streams import Block, CompressedStream, PcmStream
from spice_ros.speech.pcm import Resampler, check_channel, convert_to_float

AUDIO_TYPES = (
    "spice_ros/msg/AudioChunk",
    "audio_common_msgs/msg/AudioStamped",
    "audio_common_msgs/msg/AudioDataStamped",
    "audio_common_msgs/msg/AudioData",
    "std_msgs/msg/Int16MultiArray",
)
INFO_TYPE = "audio_common_msgs/msg/AudioInfo"
INFO_TIMEOUT_S = 6.0  # audio_capture publishes audio_info every 5 s.
MAX_MESSAGE_LENGTH = 32_000_000  # Samples or bytes.

_PORTAUDIO_DTYPES = {1: "float32", 2: "int32", 8: "int16", 16: "int8", 32: "uint8"}
_log = logging.getLogger(__name__)


class _StreamFormat(NamedTuple):
    codec: str
    sample_format: str = ""
    rate: int = 0
    channel_count: int = 0


def get_info_topic(audio_topic: str) -> str:
    """Return the topic on which ros-drivers/audio_common publishes the format of `audio_topic`."""
    return posixpath.join(posixpath.dirname(audio_topic), "audio_info")


class AudioDecoder:
    """Decoder for one topic. The defaults apply to messages that do not specify their format.

    Raw bytes are buffered until `audio_info` arrives or MP3 frames are detected. After
    `INFO_TIMEOUT_S` they are decoded as 16-bit PCM. `now_s` is the time on any monotonic clock.
    """

    def __init__(
        self, channel: int = 0, default_rate: int = SAMPLE_RATE, default_channel_count: int = 1
    ) -> None:
        self._channel = channel
        self._default_rate, self._default_channel_count = default_rate, default_channel_count
        self._format: _StreamFormat | None = None
        self._resampler = Resampler()
        self._stream: PcmStream | CompressedStream | None = None
        self._pending = bytearray()
        self._pending_since_s = 0.0

    @property
    def has_pending_bytes(self) -> bool:
        """Whether bytes of unknown format are buffered."""
        return bool(self._pending)

    def discard_pending_audio(self) -> None:
        """Discard buffered audio, but preserve the format and the byte alignment."""
        self._pending.clear()
        self.flush()

    def decode(self, message: Any, now_s: float) -> np.ndarray:
        """Return the samples. An invalid message raises `SpiceError` and affects no other."""
        audio = getattr(message, "audio", message)
        if hasattr(audio, "samples"):
            return self._decode_samples(audio.samples, "int16", audio.sample_rate, audio.channels)
        if hasattr(audio, "audio_data"):
            info = audio.info
            if not (dtype := _PORTAUDIO_DTYPES.get(info.format)):
                raise SpiceError(f"PortAudio sample format {info.format} is not supported")
            values = getattr(audio.audio_data, f"{dtype}_data")
            return self._decode_samples(values, dtype, info.rate, info.channels)
        if hasattr(audio, "layout"):
            return self._decode_samples(audio.data[audio.layout.data_offset :], "int16", 0, 0)
        if hasattr(audio, "data"):
            _check_length(len(audio.data))
            return self._decode_bytes(bytes(audio.data), now_s)
        raise SpiceError("the audio message specifies no format; publish AudioStamped instead")

    def set_info(self, info: Any) -> np.ndarray:
        """Set the format from an `AudioInfo`, and return the samples of the pending bytes."""
        if not hasattr(info, "coding_format"):
            return self._resample_blocks([])  # The other package's messages include their format.
        codec, sample_format = info.coding_format.strip().lower(), info.sample_format.strip()
        stream_format = _StreamFormat(codec, sample_format, info.sample_rate, info.channels)
        return self._set_format(stream_format)

    def poll(self, now_s: float) -> np.ndarray:
        """Decode the pending bytes as PCM if the timeout or the size limit has been reached."""
        is_expired = now_s - self._pending_since_s >= INFO_TIMEOUT_S
        if not self._pending or not (is_expired or len(self._pending) >= MAX_MESSAGE_LENGTH):
            return self._resample_blocks([])
        _log.warning(
            "no audio_info received; assuming 16-bit PCM, %d Hz, %d channel(s). "
            "If this is incorrect, set audio_rate and audio_channels.",
            self._default_rate,
            self._default_channel_count,
        )
        return self._set_format(_StreamFormat("wave"))

    def flush(self) -> np.ndarray:
        """Return the samples buffered in the codec and the resampler at the end of a stream."""
        samples = self._resample_blocks(self._stream.flush() if self._stream else [])
        return np.concatenate([samples, self._resampler.flush()])

    def _decode_samples(self, values: Any, dtype: str, rate: int, channel_count: int) -> np.ndarray:
        channel_count = channel_count or self._default_channel_count
        check_channel(self._channel, channel_count)
        _check_length(len(values))
        if len(values) % channel_count:
            raise SpiceError(f"{len(values)} samples are not divisible by {channel_count} channels")
        samples = convert_to_float(np.asarray(values, dtype)[self._channel :: channel_count])
        return self._resampler.push(samples, rate or self._default_rate)

    def _decode_bytes(self, data: bytes, now_s: float) -> np.ndarray:
        if self._format:
            self._stream = self._stream or self._open_stream(self._format)
            return self._resample_blocks(self._stream.decode(data))
        if not self._pending:
            self._pending_since_s = now_s
        self._pending += data
        if byte_streams.contains_mp3(bytes(self._pending[-byte_streams.MP3_PROBE_BYTES :])):
            return self._set_format(_StreamFormat("mp3"))
        return self.poll(now_s)

    def _set_format(self, stream_format: _StreamFormat) -> np.ndarray:
        if stream_format.codec in ("mp3", "flac"):
            stream_format = _StreamFormat(stream_format.codec)  # Frame headers specify the rest.
        if stream_format != self._format:
            self._format, self._stream = stream_format, None
        pending, self._pending = bytes(self._pending), bytearray()
        return self._decode_bytes(pending, 0.0)

    def _open_stream(self, stream_format: _StreamFormat) -> PcmStream | CompressedStream:
        codec, sample_format, rate, channel_count = stream_format
        if codec in ("mp3", "flac"):
            return CompressedStream(codec, self._channel)
        if codec not in ("wave", "wav", "pcm", "raw", ""):
            raise SpiceError(f"audio coding {codec[:40]!r} is not supported; use wave or mp3")
        rate = rate or self._default_rate
        channel_count = channel_count or self._default_channel_count
        return PcmStream(sample_format or "S16LE", rate, channel_count, self._channel)

    def _resample_blocks(self, blocks: list[Block]) -> np.ndarray:
        chunks = [self._resampler.push(*block) for block in blocks]
        return np.concatenate([np.zeros(0, np.float32), *chunks])


def _check_length(length: int) -> None:
    if length > MAX_MESSAGE_LENGTH:
        raise SpiceError(f"the audio has {length:,} values; the limit is {MAX_MESSAGE_LENGTH:,}")
