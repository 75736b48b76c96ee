"""Incremental decoders for audio byte streams that are split at arbitrary offsets."""

import math
import re
from contextlib import suppress
from typing import NamedTuple, cast

import av
import numpy as np

from spice_ros.errors import SpiceError
from spice_ros.speech.pcm import check_channel, convert_to_float, extract_channel

_GSTREAMER_FORMAT = re.compile(r"([su])(8|16|24|32)(le|be)?|(f)(32|64)(le|be)?")

# MP3 header tables by MPEG version: sample rates, bitrates in kbit/s, and samples per frame.
_LOW_BITRATES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_HIGH_BITRATES = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_MP3_VERSIONS = {
    0: ((11025, 12000, 8000), _LOW_BITRATES, 576),
    2: ((22050, 24000, 16000), _LOW_BITRATES, 576),
    3: ((44100, 48000, 32000), _HIGH_BITRATES, 1152),
}
_MP3_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb][\x10-\xef]")
_MP3_PROBE_FRAMES = 6  # Consecutive. Low-amplitude PCM often matches a single header.
MP3_PROBE_BYTES = (_MP3_PROBE_FRAMES + 1) * 1441  # The longest frame has 1441 bytes.


class Block(NamedTuple):
    samples: np.ndarray
    rate: int


class PcmStream:
    """Decoder for raw interleaved PCM. `sample_format` is a GStreamer name, such as S16LE."""

    def __init__(self, sample_format: str, rate: int, channel_count: int, channel: int) -> None:
        check_channel(channel, channel_count)
        if not (match := _GSTREAMER_FORMAT.fullmatch(sample_format.lower())):
            raise SpiceError(f"the audio sample format {sample_format[:40]!r} is not supported")
        type_code, bits, self._byte_order = match.groups()[:3] if match[1] else match.groups()[3:]
        self._type_code = type_code.replace("s", "i")
        self._rate, self._channel = rate, channel
        self._frame_shape = (channel_count, int(bits) // 8)  # The bytes of each channel's sample.
        self._remainder = b""

    def decode(self, data: bytes) -> list[Block]:
        data = self._remainder + data
        end = len(data) - len(data) % math.prod(self._frame_shape)
        self._remainder = data[end:]
        frames = np.frombuffer(data, np.uint8, end).reshape(-1, *self._frame_shape)
        octets = frames[:, self._channel, :: -1 if self._byte_order == "be" else 1]
        if octets.shape[1] == 3:  # Widen 24-bit samples to 32 bits.
            octets = np.pad(octets, ((0, 0), (1, 0)))
        samples = np.ascontiguousarray(octets).view(f"<{self._type_code}{octets.shape[1]}")
        return [Block(convert_to_float(samples[:, 0]), self._rate)]

    def flush(self) -> list[Block]:
        return []


class CompressedStream:
    """Decoder for MP3 or FLAC. The stream may start in the middle of a frame."""

    def __init__(self, codec: str, channel: int) -> None:
        self._codec, self._channel = codec, channel
        self._context = self._create_context()

    def decode(self, data: bytes) -> list[Block]:
        # FFmpeg treats empty input as the end of the stream.
        return self._decode_packets(self._parse_packets(data)) if data else []

    def flush(self) -> list[Block]:
        blocks = []
        while packets := self._parse_packets(None):
            blocks += self._decode_packets(packets)
        self._context = self._create_context()
        return blocks

    def _create_context(self) -> av.AudioCodecContext:
        return cast(av.AudioCodecContext, av.CodecContext.create(self._codec, "r"))

    def _parse_packets(self, data: bytes | None) -> list[av.Packet]:
        try:
            return self._context.parse(data)
        except av.FFmpegError as error:
            raise SpiceError(f"the audio is not {self._codec}: {error.strerror}") from error

    def _decode_packets(self, packets: list[av.Packet]) -> list[Block]:
        frames = []
        for packet in packets:
            # The first frame is usually incomplete, as is one that spans a dropped message.
            with suppress(av.FFmpegError):
                frames += self._context.decode(packet)
        return [Block(extract_channel(frame, self._channel), frame.sample_rate) for frame in frames]


def contains_mp3(data: bytes) -> bool:
    """Check for consecutive MP3 frame headers. FFmpeg's decoder would also accept raw PCM."""
    for match in _MP3_SYNC.finditer(data):
        offset = match.start()
        for _ in range(_MP3_PROBE_FRAMES):
            if not (length := _read_mp3_frame_length(data, offset)):
                break
            offset += length
        else:
            return True
    return False


def _read_mp3_frame_length(data: bytes, offset: int) -> int:
    """Return the length in bytes of the frame at `offset`, or 0 if the header is invalid."""
    if not _MP3_SYNC.match(data, offset) or (rate_index := data[offset + 2] >> 2 & 3) == 3:
        return 0
    rates, bitrates, sample_count = _MP3_VERSIONS[data[offset + 1] >> 3 & 3]
    padding = data[offset + 2] >> 1 & 1
    return sample_count * 125 * bitrates[(data[offset + 2] >> 4) - 1] // rates[rate_index] + padding
