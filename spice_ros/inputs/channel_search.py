"""Search of a recording's other channels for speech, for when `audio_channel` has none."""

from collections.abc import Callable
from contextlib import suppress

from spice_ros.settings import MAX_CHANNELS, Settings
from spice_ros.speech.pcm import MissingChannelError


def find_speech_channels(
    detect_speech: Callable[[Settings], bool], settings: Settings
) -> list[int]:
    """Return the other channels for whose settings `detect_speech` is true."""
    channels = []
    with suppress(MissingChannelError):  # A byte stream's channel count is known only on decoding.
        for channel in range(MAX_CHANNELS):
            channel_settings = settings.model_copy(update={"audio_channel": channel})
            if channel != settings.audio_channel and detect_speech(channel_settings):
                channels.append(channel)
    return channels
