"""Utterances from audio and video files."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from spice_ros.inputs.channel_search import find_speech_channels
from spice_ros.inputs.utterance_assembler import assemble_utterances
from spice_ros.inputs.utterance_input import ProgressCallback, UtteranceInput
from spice_ros.settings import Settings
from spice_ros.speech import SAMPLE_RATE
from spice_ros.speech.audio_files import open_media, read_audio_blocks

# MPEG-TS has no index, so a seek can skip the key frame. Retry from earlier positions.
_SEEK_MARGINS_S = (0, 2, 12)


class MediaReader:
    def __init__(self, path: str | Path, settings: Settings) -> None:
        self._path, self._settings = path, settings
        with open_media(path) as container:
            self._duration_s = (container.duration or 0) / av.time_base

    def read_utterances(
        self, on_progress: ProgressCallback | None = None
    ) -> Iterator[UtteranceInput]:
        # A second container seeks to the few required video frames instead of decoding them all.
        with open_media(self._path) as container:
            for utterance in assemble_utterances(self._read_blocks(on_progress), self._settings):
                image = _read_video_frame(container, utterance.start_time_s or 0.0)
                yield utterance._replace(image=image)

    def find_speech_channels(self) -> list[int]:
        """Return the channels other than `audio_channel` on which the VAD detects speech."""
        return find_speech_channels(self._detect_speech, self._settings)

    def _detect_speech(self, settings: Settings) -> bool:
        blocks = read_audio_blocks(self._path, settings.audio_channel)
        return next(assemble_utterances(blocks, settings), None) is not None

    def _read_blocks(self, on_progress: ProgressCallback | None) -> Iterator[np.ndarray]:
        sample_count = 0
        for block in read_audio_blocks(self._path, self._settings.audio_channel):
            yield block
            sample_count += len(block)
            if on_progress:
                on_progress(sample_count / SAMPLE_RATE, self._duration_s)


def _read_video_frame(container: InputContainer, audio_offset_s: float) -> np.ndarray | None:
    """Return the frame displayed at `audio_offset_s`, ignoring attached cover art."""
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        return None
    audio_stream = container.streams.audio[0]
    time_s = audio_offset_s + float((audio_stream.start_time or 0) * (audio_stream.time_base or 0))
    selected = None
    for margin_s in _SEEK_MARGINS_S:
        with suppress(av.FFmpegError):  # A corrupt video frame must not discard the utterance.
            container.seek(max(round((time_s - margin_s) * av.time_base), 0))
            for frame in container.decode(streams[0]):
                if (frame.time or 0) > time_s and (selected or margin_s < _SEEK_MARGINS_S[-1]):
                    break
                selected = frame
        if selected:
            pixels = np.rot90(selected.to_ndarray(format="rgb24"), round(selected.rotation / 90))
            return np.ascontiguousarray(pixels)
    return None
