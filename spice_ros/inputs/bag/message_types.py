"""Deserialization, with definitions for bags that embed none, such as Humble's db3 bags."""

from contextlib import suppress
from functools import lru_cache
from typing import Any

from rosbags.interfaces import Connection, ConnectionExtRosbag1, MessageDefinitionFormat
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from spice_ros.errors import SpiceError
from spice_ros.inputs.bag.compression import ZSTD_MAGIC, decompress_frame

LIVE_SPEECH_TYPE = "hri_msgs/msg/LiveSpeech"

_HEADER = "std_msgs/Header header\n"
_SPICE_TYPES = {
    "spice_ros/msg/AudioChunk": f"{_HEADER}uint32 sample_rate\nuint8 channels\nint16[] samples"
}
# ros-drivers and mgonzs13 both publish an audio_common_msgs package, with conflicting type names.
ROS_DRIVERS_TYPES = {
    "audio_common_msgs/msg/AudioData": "uint8[] data",
    "audio_common_msgs/msg/AudioDataStamped": f"{_HEADER}AudioData audio",
    "audio_common_msgs/msg/AudioInfo": (
        "uint8 channels\nuint32 sample_rate\nstring sample_format\n"
        "uint32 bitrate\nstring coding_format"
    ),
}
MGONZS13_TYPES = {
    "audio_common_msgs/msg/AudioStamped": f"{_HEADER}Audio audio",
    "audio_common_msgs/msg/Audio": "AudioData audio_data\nAudioInfo info",
    "audio_common_msgs/msg/AudioData": (
        "float32[] float32_data\nint32[] int32_data\nint16[] int16_data\n"
        "int8[] int8_data\nuint8[] uint8_data"
    ),
    "audio_common_msgs/msg/AudioInfo": "int32 format\nint32 channels\nint32 rate\nint32 chunk",
}
_LIVE_SPEECH = f"{_HEADER}string incremental\nstring final\nfloat64 confidence\nstring locale"
_PACKAGES = (
    _SPICE_TYPES,
    ROS_DRIVERS_TYPES,
    MGONZS13_TYPES,
    {LIVE_SPEECH_TYPE: _LIVE_SPEECH},
    {LIVE_SPEECH_TYPE: f"{_LIVE_SPEECH}\nstring language"},  # July to August 2024.
)


def deserialize_message(connection: Connection, data: bytes) -> Any:
    """Deserialize a ROS 1 message, or a CDR message that may be compressed.

    Raises:
        SpiceError: `data` is not a message of the connection's type.
    """
    message_type, definition = connection.msgtype, connection.msgdef
    text = definition.data if definition.format == MessageDefinitionFormat.MSG else ""
    *candidate_stores, store = _create_type_stores(message_type, text)
    try:
        if isinstance(connection.ext, ConnectionExtRosbag1):
            return store.deserialize_ros1(data, message_type)
        if data[:4] == ZSTD_MAGIC:  # A CDR header starts with a zero byte.
            data = decompress_frame(data, "zstd")
        for candidate_store in candidate_stores:
            with suppress(SerdeError):
                return candidate_store.deserialize_cdr(data, message_type)
        return store.deserialize_cdr(data, message_type)
    except SerdeError as error:
        raise SpiceError(str(error)) from error


@lru_cache(maxsize=64)
def _create_type_stores(message_type: str, definition: str) -> list[Typestore]:
    """Use a separate type store for each definition, since a bag can mix both audio packages."""
    # mgonzs13's AudioData and AudioInfo are only nested, so a topic of either is ros-drivers'.
    packages = [package for package in _PACKAGES if message_type in package] or [{}]
    packages = packages[:1] if message_type in ROS_DRIVERS_TYPES else packages
    stores = []
    for package in [{message_type: definition}] if definition else packages:
        types = {}
        for type_name, text in package.items():
            types.update(get_types_from_msg(text, type_name))
        stores.append(get_typestore(Stores.EMPTY if definition else Stores.ROS2_HUMBLE))
        stores[-1].register(types)
    return stores
