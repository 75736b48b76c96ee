"""Bags without metadata or an index, ROS 1 bags, topic selection and the channel search."""

import shutil
import sqlite3
import struct
from contextlib import closing
from functools import cache

import lz4.frame
import numpy as np
import pytest
from bag_samples import (
    DRIVER_FACTORY,
    SPICE_FACTORY,
    MessageFactory,
    create_audio_rows,
    create_image_rows,
    create_text_row,
    write_bag,
)
from data_samples import TEST_DATA
from rosbags import rosbag1
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from spice_ros.cli.parse import _describe_missing_speech
from spice_ros.errors import SpiceError
from spice_ros.inputs.bag.compression import zstd
from spice_ros.inputs.bag.reader import BagReader, is_bag
from spice_ros.inputs.media_reader import MediaReader
from spice_ros.settings import load_settings
from spice_ros.speech.audio_files import read_audio, write_wav
from spice_ros.speech.recognizer import Transcript

RIGHT_CHANNEL_PATH = TEST_DATA / "right_channel_only.wav"
TEXTS = [f"Sentence {index}." for index in range(12)]
STRING_TYPE = "std_msgs/msg/String"


@cache
def read_speech():
    return np.int16(read_audio(RIGHT_CHANNEL_PATH, 1) * 32767)


def read_utterances(path, **settings):
    assert is_bag(path)
    return list(BagReader(path, load_settings(**settings)).read_utterances())


def read_contents(path, **settings):
    return [utterance.content for utterance in read_utterances(path, **settings)]


def serialize_text(text):
    return bytes(SPICE_FACTORY.store.serialize_cdr(create_text_row(0, text)[3], STRING_TYPE))


def write_split_bag(directory, plugin, mode=CompressionMode.NONE):
    """Write one file for each of `TEXTS`, and no metadata.yaml."""
    directory.mkdir()
    for index, text in enumerate(TEXTS):
        writer = Writer(directory / f"run_{index}", version=9, storage_plugin=plugin)
        writer.set_compression(mode, CompressionFormat.ZSTD)
        with writer:
            topic = writer.add_connection("/spice/text", STRING_TYPE, typestore=SPICE_FACTORY.store)
            writer.write(topic, (index + 1) * 10**9, serialize_text(text))
        shutil.move(next((directory / f"run_{index}").glob("run_*")), directory)
        shutil.rmtree(directory / f"run_{index}")
    return directory


@pytest.mark.parametrize("plugin", StoragePlugin)
@pytest.mark.parametrize("mode", ["NONE", "FILE", "MESSAGE"])
def test_bag_reader_reads_split_files_without_metadata_in_time_order(tmp_path, plugin, mode):
    path = write_split_bag(tmp_path / "run", plugin, CompressionMode[mode])
    assert read_contents(path) == TEXTS
    assert read_contents(next(path.glob("run_3.*"))) == [TEXTS[3]]


def test_bag_reader_skips_the_incomplete_files_of_a_killed_recorder(tmp_path, caplog):
    path = write_split_bag(tmp_path / "run", StoragePlugin.MCAP)
    for name in ("metadata.yaml", "run_11.mcap.zstd", "run_12.mcap"):
        (path / name).touch()
    assert read_contents(path) == TEXTS
    assert len(caplog.records) == 1 and "skipped run_12.mcap" in caplog.text
    shutil.copy(path / "run_0.mcap", path / "other.mcap")
    with pytest.raises(SpiceError, match=r"several recordings; pass one of: other\.mcap, run_0"):
        read_contents(path)


def test_bag_reader_applies_the_write_ahead_log_to_a_copy(tmp_path):
    path = write_bag(tmp_path / "bag", [create_text_row(0, TEXTS[0])])
    with closing(sqlite3.connect(path / "bag.db3", isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        database.execute(
            "INSERT INTO messages SELECT 2, topic_id, timestamp + 1, ? FROM messages",
            [serialize_text(TEXTS[1])],
        )
        killed_path = shutil.copytree(path, tmp_path / "killed")
    contents = {file: file.read_bytes() for file in killed_path.iterdir()}
    assert read_contents(killed_path) == TEXTS[:2]
    assert {file: file.read_bytes() for file in killed_path.iterdir()} == contents


def pack_record(opcode, *fields):
    content = b"".join(
        struct.pack("<I", len(field)) + field.encode() if isinstance(field, str) else field
        for field in fields
    )
    return struct.pack("<BQ", opcode, len(content)) + content


def pack_mcap(texts, compression):
    """Return an MCAP file with no footer and decreasing log times; unchunked if `None`."""
    records = pack_record(3, b"\1\0", STRING_TYPE, "unknown", "")
    records += pack_record(4, b"\1\0\1\0", "/spice/text", "cdr", "")
    for index, text in enumerate(texts):
        records += pack_record(
            5, struct.pack("<HIQQ", 1, 0, 10**9 - index, 0), serialize_text(text)
        )
    if compression is not None:
        data = {"": bytes, "zstd": zstd.compress, "lz4": lz4.frame.compress}[compression](records)
        header = struct.pack("<QQQI", 0, 0, len(records), 0)
        records = pack_record(6, header, compression, struct.pack("<Q", len(data)), data)
    return b"\x89MCAP0\r\n" + pack_record(1, "ros2", "") + records


@pytest.mark.parametrize("compression", [None, "", "zstd", "lz4"])
def test_bag_reader_recovers_the_complete_messages_of_a_truncated_mcap(
    tmp_path, caplog, compression
):
    rng = np.random.default_rng(0)
    texts = [rng.bytes(1500).hex() for _ in range(100)]
    data, path = pack_mcap(texts, compression), tmp_path / "killed.mcap"
    path.write_bytes(data + bytes(100))
    assert read_contents(path) == texts
    path.write_bytes(data[:-2000])
    contents = read_contents(path)
    assert 80 < len(contents) < 100 and contents == texts[: len(contents)]
    assert "killed.mcap is truncated" in caplog.text


def test_bag_reader_reads_ros1_bags(tmp_path):
    store, message_type = get_typestore(Stores.ROS1_NOETIC), "audio_common_msgs/msg/AudioData"
    store.register(get_types_from_msg("uint8[] data", message_type))
    types = store.types
    header = types["std_msgs/msg/Header"](0, types["builtin_interfaces/msg/Time"](0, 0), "")
    messages = {
        "camera": types["sensor_msgs/msg/Image"](header, 1, 1, "bgr8", 0, 3, np.uint8([1, 2, 3])),
        "mic": types[message_type](read_speech().view(np.uint8)),
    }
    with rosbag1.Writer(path := tmp_path / "talk.bag") as writer:
        for topic, message in messages.items():
            connection = writer.add_connection(topic, message.__msgtype__, typestore=store)
            writer.write(connection, 10**9, store.serialize_ros1(message, message.__msgtype__))
    (utterance,) = read_utterances(path, audio_topic="/mic")
    assert len(utterance.content) > 16_000 and utterance.image.tolist() == [[[3, 2, 1]]]


def create_driver_rows(samples):
    """Yield audio_capture's three topics for `samples` [frames, channels]."""
    create = DRIVER_FACTORY.create_message
    info = create("audio_common_msgs/AudioInfo", samples.shape[1], 16_000, "S16LE", 0, "wave")
    yield 0, "/mic/audio_info", DRIVER_FACTORY, info
    for index, block in enumerate(np.array_split(samples, 20)):
        audio = create("audio_common_msgs/AudioData", block.ravel().view(np.uint8))
        stamped = create(
            "audio_common_msgs/AudioDataStamped", DRIVER_FACTORY.create_header(0), audio
        )
        yield index / 10, "/mic/audio", DRIVER_FACTORY, audio
        yield index / 10, "/mic/audio_stamped", DRIVER_FACTORY, stamped


def test_bag_reader_ignores_duplicate_depth_and_annotated_topics(tmp_path):
    path = write_bag(
        tmp_path / "bag",
        create_driver_rows(read_speech()[:, None]),
        create_image_rows(lambda _: (9, 0, 0), 1, "/head/color"),
        create_image_rows(lambda _: (7, 0), 1, "/head/depth/image_raw", "mono16"),
        create_image_rows(lambda _: (0, 0, 0), 1, "/spice/annotated"),
    )
    (utterance,) = read_utterances(path)
    assert utterance.image[0, 0].tolist() == [9, 0, 0]
    (utterance,) = read_utterances(path, image_topic="/head/depth/image_raw")
    assert utterance.image[0, 0].tolist() == [7, 7, 7]


def create_live_speech_rows(last_fields=("locale",)):
    definition = "std_msgs/Header header\nstring incremental\nstring final\nfloat64 confidence"
    definition += "".join(f"\nstring {name}" for name in last_fields)
    factory = MessageFactory({"hri_msgs/msg/LiveSpeech": definition})
    for time_s, (voice, final) in enumerate([("a", ""), ("a", TEXTS[0]), ("b", TEXTS[1])]):
        fields = (factory.create_header(0), "Sent", final, 1.0, *["en_GB"] * len(last_fields))
        message = factory.create_message("hri_msgs/LiveSpeech", *fields)
        yield time_s, f"/humans/voices/{voice}/speech", factory, message


@pytest.mark.parametrize(
    ("storage", "last_fields"),
    [("mcap", ["language"]), ("humble", ["locale"]), ("humble", ["locale", "language"])],
)
def test_bag_reader_reads_final_live_speech_as_speech(tmp_path, storage, last_fields):
    rows = [*create_live_speech_rows(last_fields), create_text_row(3, "Typed.")]
    path = write_bag(tmp_path / "bag", rows, storage=storage)
    assert read_contents(path) == [Transcript(TEXTS[0]), Transcript(TEXTS[1]), "Typed."]
    assert read_contents(path, text_topic="humans/voices/b/speech") == [Transcript(TEXTS[1])]


def test_bag_reader_prefers_audio_to_live_speech(tmp_path):
    audio_rows = create_audio_rows(read_speech() / 32768)
    path = write_bag(tmp_path / "bag", audio_rows, create_live_speech_rows())
    assert [type(content) for content in read_contents(path)] == [np.ndarray]
    assert read_contents(path, audio_topic="") == [Transcript(text) for text in TEXTS[:2]]


def test_no_speech_message_names_the_channel_that_has_speech(tmp_path):
    settings = load_settings()
    reader = MediaReader(RIGHT_CHANNEL_PATH, settings)
    assert not list(reader.read_utterances())
    assert _describe_missing_speech("a.wav", reader, settings) == (
        "no speech detected in a.wav on channel 0; "
        "found speech on channel 1: pass --audio-channel 1"
    )
    write_wav(path := tmp_path / "silence.wav", np.zeros((8000, 2)))
    message = _describe_missing_speech("a.wav", MediaReader(path, settings), settings)
    assert message == "no speech detected in a.wav"


def test_find_speech_channels_searches_a_microphone_array(tmp_path):
    samples = np.outer(read_speech(), np.int16([0, 0, 1, 0, 0, 1]))
    write_wav(path := tmp_path / "array.wav", samples / 32768)
    assert MediaReader(path, load_settings()).find_speech_channels() == [2, 5]
    path = write_bag(tmp_path / "bag", create_driver_rows(samples))
    assert BagReader(path, load_settings(audio_channel=2)).find_speech_channels() == [5]
