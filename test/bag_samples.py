"""Writers of bag and video fixtures."""

import sqlite3
from contextlib import closing
from itertools import chain
from pathlib import Path

import av
import numpy as np
from audio_samples import SAMPLE_RATE, add_audio_stream, convert_samples, split_chunks
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from spice_ros.inputs.bag.message_types import MGONZS13_TYPES, ROS_DRIVERS_TYPES

# Read from the .msg file, so that the tests fail if the reader's copy differs from it.
AUDIO_CHUNK_DEFINITION = (Path(__file__).parents[1] / "msg/AudioChunk.msg").read_text()
START_S = 1_700_000_000


class MessageFactory:
    def __init__(self, definitions):
        self.store = get_typestore(Stores.ROS2_HUMBLE)
        for name, text in definitions.items():
            self.store.register(get_types_from_msg(text, name))

    def create_message(self, name, *fields):
        return self.store.types[name.replace("/", "/msg/")](*fields)

    def create_header(self, stamp_s):
        stamp = self.create_message(
            "builtin_interfaces/Time", START_S + int(stamp_s), int(stamp_s % 1 * 1e9)
        )
        return self.create_message("std_msgs/Header", stamp, "")


SPICE_FACTORY = MessageFactory({"spice_ros/msg/AudioChunk": AUDIO_CHUNK_DEFINITION})
DRIVER_FACTORY = MessageFactory(ROS_DRIVERS_TYPES)
MGONZS_FACTORY = MessageFactory(MGONZS13_TYPES)


def create_audio_rows(samples, topic="/audio"):
    """Yield (receive_time_s, topic, factory, message) rows for `write_bag`."""
    for index, block in enumerate(
        split_chunks(convert_samples(samples, "int16"), SAMPLE_RATE // 10)
    ):
        message = SPICE_FACTORY.create_message(
            "spice_ros/AudioChunk", SPICE_FACTORY.create_header(index / 10), SAMPLE_RATE, 1, block
        )
        yield (index + 1) / 10, topic, SPICE_FACTORY, message


def create_image_rows(get_color, duration_s, topic="/camera/image_raw", encoding="rgb8"):
    for time_s in np.arange(0, duration_s, 0.1):
        data = np.tile(np.uint8(get_color(time_s)), 16)
        fields = (SPICE_FACTORY.create_header(time_s), 4, 4, encoding, 0, len(data) // 4, data)
        message = SPICE_FACTORY.create_message("sensor_msgs/Image", *fields)
        yield time_s, topic, SPICE_FACTORY, message


def create_text_row(time_s, text):
    message = SPICE_FACTORY.create_message("std_msgs/String", text)
    return time_s, "/spice/text", SPICE_FACTORY, message


def write_bag(path, *topics, storage="db3"):
    """`storage` is db3, mcap, or humble: a db3 bag with no message definitions."""
    plugin = StoragePlugin.MCAP if storage == "mcap" else StoragePlugin.SQLITE3
    connections = {}
    with Writer(path, version=8, storage_plugin=plugin) as writer:
        for time_s, topic, factory, message in sorted(chain(*topics), key=lambda row: row[0]):
            name = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, name, typestore=factory.store)
            data = factory.store.serialize_cdr(message, name)
            writer.write(connections[topic], START_S * 10**9 + round(time_s * 1e9), data)
    if storage == "humble":
        with closing(sqlite3.connect(next(path.glob("*.db3")))) as db:
            db.executescript("UPDATE schema SET schema_version = 3; DROP TABLE message_definitions")
    return path


def write_video(path, samples, get_color):
    with av.open(str(path), "w") as container:
        frame_format = {"width": 64, "height": 48, "pix_fmt": "yuv420p"}
        video = container.add_stream("mpeg2video", 25, options={"g": "50"}, **frame_format)
        add_audio_stream(container, samples, "aac", 48_000)
        for index in range(25 * len(samples) // SAMPLE_RATE):
            pixels = np.full((48, 64, 3), get_color(index / 25), np.uint8)
            container.mux(video.encode(av.VideoFrame.from_ndarray(pixels, "rgb24")))
        container.mux(video.encode(None))
    return path
