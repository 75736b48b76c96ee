"""Audio file I/O. Reads every format that FFmpeg supports, including a video's audio track."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer

from spice_ros.errors import SpiceError
from spice_ros.speech import SAMPLE_RATE
from spice_ros.speech.pcm import Resampler, extract_channel

# PyAV before 19, which Python 3.10 requires, rejects metadata that is not UTF-8 by default.
_FLAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__[:2]) < 19 else {}
_log = logging.getLogger(__name__)


def read_audio(path: str | Path, channel: int = 0) -> np.ndarray:
    """Return one channel of the file as float32 at 16 kHz."""
    return np.concatenate(list(read_audio_blocks(path, channel)))


def read_audio_blocks(path: str | Path, channel: int = 0) -> Iterator[np.ndarray]:
    """Yield the samples of `read_audio` in blocks, in constant memory."""
    with open_media(path) as container:
        resampler = Resampler()
        for frame in _decode_frames(container, path):
            yield resampler.push(extract_channel(frame, channel), frame.sample_rate)
        yield resampler.flush()


def write_wav(path: str | Path, samples: np.ndarray) -> None:
    """Write float `samples`, [frames] or [frames, channels] at 16 kHz, as clipped 16-bit PCM."""
    from scipy.io import wavfile

    wavfile.write(path, SAMPLE_RATE, (np.clip(samples, -1, 1) * 32767).astype("<i2"))


@contextmanager
def open_media(path: str | Path) -> Iterator[InputContainer]:
    """Open a local file that has audio. Translate FFmpeg errors in the block to `SpiceError`."""
    if not Path(path).is_file():
        raise SpiceError(f"there is no file {path}")
    try:
        # By default FFmpeg parses "take:2.wav" as a URL, and follows the URLs in a playlist.
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}, **_FLAGS) as container:
            if not container.streams.audio or not _has_sample_rate(container.streams.audio[0]):
                raise SpiceError(f"{path} has no readable audio stream")
            yield container
    except av.FFmpegError as error:
        raise SpiceError(f"cannot read {path} as audio or video: {error.strerror}") from error


def _has_sample_rate(stream: av.AudioStream) -> bool:
    """Check for real audio: FFmpeg opens any file that has an extension such as `.flac`."""
    return bool(stream.codec_context and stream.codec_context.sample_rate)


def _decode_frames(container: InputContainer, path: str | Path) -> Iterator[av.AudioFrame]:
    """Skip invalid packets, such as the truncated last packet of an interrupted recording."""
    frame_count = damaged_count = 0
    for packet in container.demux(container.streams.audio[0]):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            damaged_count += 1
        else:
            frame_count += len(frames)
            yield from frames
    if damaged_count and not frame_count:
        raise SpiceError(f"the audio in {path} is damaged")
    if damaged_count:
        _log.warning("%s: skipped %d damaged audio packet(s)", path, damaged_count)
