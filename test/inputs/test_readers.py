import tracemalloc

import numpy as np
import pytest
from audio_samples import (
    SAMPLE_RATE,
    SENTENCE,
    encode_audio,
    make_silence,
    split_chunks,
    split_words,
    synthesize_padded_speech,
    synthesize_speech,
    transcribe_words,
)
from bag_samples import (
    DRIVER_FACTORY,
    MGONZS_FACTORY,
    create_audio_rows,
    create_image_rows,
    create_text_row,
    write_bag,
    write_video,
)
from data_samples import get_optional_data

from spice_ros.errors import SpiceError
from spice_ros.inputs.bag.reader import BagReader
from spice_ros.inputs.media_reader import MediaReader
from spice_ros.settings import load_settings
from spice_ros.speech.audio_files import read_audio, write_wav

SECOND_SENTENCE = "The door is closed now."
RED, GREEN, BLUE = np.eye(3) * 255


def read_all(reader_type, path, **settings):
    return list(reader_type(path, load_settings(**settings)).read_utterances())


def synthesize_two_sentences():
    """Return sentences that start at 1 s and 5 s, with no trailing silence."""
    return np.concatenate(
        [
            np.pad(synthesize_padded_speech(), (0, SAMPLE_RATE))[: 4 * SAMPLE_RATE],
            make_silence(1),
            synthesize_speech(SECOND_SENTENCE),
        ]
    )


def get_color(time_s):
    return RED if 0.8 < time_s < 1.6 else BLUE if 4.8 < time_s < 5.6 else GREEN


def assert_transcripts_and_images(utterances):
    assert [transcribe_words(item.content) for item in utterances] == [
        split_words(SENTENCE),
        split_words(SECOND_SENTENCE),
    ]
    np.testing.assert_allclose([item.image[0, 0] for item in utterances], [RED, BLUE], atol=20)


@pytest.mark.parametrize(
    ("name", "codec", "rate"),
    [
        ("wav", "pcm_s24le", 44_100),
        ("flac", "flac", 8000),
        ("mp3", "libmp3lame", 44_100),
        ("ogg", "libopus", 48_000),
    ],
)
def test_media_reader_decodes_audio_formats(tmp_path, monkeypatch, name, codec, rate):
    monkeypatch.chdir(tmp_path)
    (tmp_path / f"take:1.{name}").write_bytes(
        encode_audio(synthesize_padded_speech(), name, codec, rate)
    )
    (utterance,) = read_all(MediaReader, f"take:1.{name}")
    assert transcribe_words(utterance.content) == split_words(SENTENCE) and utterance.image is None


def test_read_audio_selects_one_channel(tmp_path):
    samples = np.zeros((len(synthesize_speech()), 6))
    samples[:, 5] = synthesize_speech()
    write_wav(path := tmp_path / "array.wav", samples)
    assert not read_audio(path).any()
    np.testing.assert_allclose(read_audio(path, 5), synthesize_speech(), atol=1e-4)


@pytest.mark.parametrize(("name", "codec"), [("wav", "pcm_s16le"), ("flac", "flac")])
def test_read_audio_accepts_a_truncated_file(tmp_path, name, codec):
    data = encode_audio(synthesize_speech(), name, codec)
    (tmp_path / "truncated").write_bytes(data[: len(data) * 3 // 4 | 1])
    samples = read_audio(tmp_path / "truncated")
    assert len(samples) > len(synthesize_speech()) / 2
    np.testing.assert_allclose(samples, synthesize_speech()[: len(samples)], atol=1e-4)


@pytest.mark.parametrize("content", [b"", b"not audio\n" * 50])
@pytest.mark.parametrize("name", ["bad.wav", "bad.flac", "bad.mp3", "bad.mp4"])
def test_media_reader_error_names_the_invalid_file(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SpiceError, match=name):
        read_all(MediaReader, tmp_path / name)


def test_media_reader_memory_is_independent_of_duration(tmp_path):
    write_wav(
        path := tmp_path / "long.wav",
        np.tile(np.concatenate([synthesize_padded_speech(), make_silence(6)]), 24),
    )
    reader, progress = MediaReader(path, load_settings()), {}

    def record_progress(position_s, duration_s):
        progress["remaining_s"] = duration_s - position_s

    tracemalloc.start()
    utterance_count = sum(1 for _ in reader.read_utterances(record_progress))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert utterance_count == 24 and progress["remaining_s"] == pytest.approx(0, abs=0.01)
    assert peak_bytes < path.stat().st_size / 2


@pytest.mark.parametrize("name", ["scene.mp4", "scene.mkv", "scene.ts"])
def test_media_reader_selects_the_frame_of_the_first_word(tmp_path, name):
    samples = np.concatenate([synthesize_two_sentences(), make_silence(0.3)])
    assert_transcripts_and_images(
        read_all(MediaReader, write_video(tmp_path / name, samples, get_color))
    )


@pytest.mark.parametrize("storage", ["db3", "mcap", "humble"])
def test_bag_reader_selects_the_frame_of_the_first_word(tmp_path, storage):
    topics = (
        create_audio_rows(synthesize_two_sentences(), "/head/mic"),
        create_image_rows(get_color, 7, "/head/color"),
        create_image_rows(lambda _: (1, 2), 7, "/head/depth", "16UC1"),
    )
    path = write_bag(tmp_path / "talk.bag", *topics, storage=storage)
    utterances = read_all(BagReader, path)
    assert_transcripts_and_images(utterances)
    storage_file = next(file for file in path.iterdir() if file.suffix != ".yaml")
    assert [item.start_time_s for item in read_all(BagReader, storage_file)] == [
        item.start_time_s for item in utterances
    ]


def create_driver_rows(data, coding):
    for index, block in enumerate(split_chunks(np.frombuffer(data, np.uint8), len(data) // 40 | 1)):
        yield (
            index / 10,
            "/mic/audio",
            DRIVER_FACTORY,
            DRIVER_FACTORY.create_message("audio_common_msgs/AudioData", block),
        )
    info = DRIVER_FACTORY.create_message(
        "audio_common_msgs/AudioInfo", 1, 32_000, "S16LE", 128, coding
    )
    yield 5, "/mic/audio_info", DRIVER_FACTORY, info


def create_mgonzs_rows():
    for index, block in enumerate(split_chunks(synthesize_padded_speech(), 1600)):
        unused = (np.zeros(0, dtype) for dtype in ("i4", "i2", "i1", "u1"))
        data = MGONZS_FACTORY.create_message("audio_common_msgs/AudioData", block, *unused)
        info = MGONZS_FACTORY.create_message("audio_common_msgs/AudioInfo", 1, 1, SAMPLE_RATE, 1600)
        audio = MGONZS_FACTORY.create_message("audio_common_msgs/Audio", data, info)
        message = MGONZS_FACTORY.create_message(
            "audio_common_msgs/AudioStamped", MGONZS_FACTORY.create_header(0), audio
        )
        yield index / 10, "/mic/audio", MGONZS_FACTORY, message


@pytest.mark.parametrize("storage", ["mcap", "humble"])
@pytest.mark.parametrize(
    "rows",
    [
        lambda: create_driver_rows(
            encode_audio(synthesize_padded_speech(), "mp3", "libmp3lame"), "mp3"
        ),
        lambda: create_driver_rows(
            encode_audio(synthesize_padded_speech(), "s16le", "pcm_s16le", 32_000), "wave"
        ),
        create_mgonzs_rows,
    ],
    ids=["mp3", "wave with late info", "mgonzs13"],
)
def test_bag_reader_supports_both_audio_common_packages(tmp_path, rows, storage):
    (utterance,) = read_all(BagReader, write_bag(tmp_path / "bag", rows(), storage=storage))
    assert transcribe_words(utterance.content) == split_words(SENTENCE)


def test_bag_reader_keeps_text_and_speech_in_order(tmp_path):
    text_rows = [create_text_row(4.5, "It is red.")]
    utterances = read_all(
        BagReader,
        write_bag(tmp_path / "bag", create_audio_rows(synthesize_two_sentences()), text_rows),
    )
    assert [isinstance(item.content, str) for item in utterances] == [False, True, False]


def test_bag_reader_lists_and_selects_candidate_topics(tmp_path):
    audio_topics = (
        create_audio_rows(synthesize_padded_speech(), "/left"),
        create_audio_rows(make_silence(1), "/right"),
    )
    path = write_bag(
        tmp_path / "bag", *audio_topics, *(create_image_rows(get_color, 3, t) for t in ("/a", "/b"))
    )
    with pytest.raises(SpiceError, match=r"several audio.*--audio-topic.*/left, /right"):
        read_all(BagReader, path)
    with pytest.raises(SpiceError, match=r"no audio topic lfet.*/left, /right"):
        read_all(BagReader, path, audio_topic="lfet")
    with pytest.raises(SpiceError, match=r"--image-topic.*/a, /b"):
        read_all(BagReader, path, audio_topic="left")
    assert read_all(BagReader, path, audio_topic="left", image_topic="/b")[0].image is not None
    assert read_all(BagReader, path, audio_topic="left", image_topic="")[0].image is None


def test_bag_reader_counts_invalid_frames_and_rejects_invalid_audio(tmp_path, caplog):
    path = write_bag(
        tmp_path / "bag",
        create_audio_rows(synthesize_padded_speech()),
        create_image_rows(lambda _: (1, 2), 2),
    )
    (utterance,) = read_all(BagReader, path)
    assert utterance.image is None and "dropped 20 message(s) on /camera/image_raw" in caplog.text
    with pytest.raises(SpiceError, match="audio_channel is 2"):
        read_all(BagReader, path, audio_channel=2)


@pytest.mark.parametrize("storage", ["db3", "mcap"])
def test_bag_reader_rejects_a_corrupt_bag(tmp_path, storage):
    path = write_bag(
        tmp_path / "bag", create_audio_rows(synthesize_padded_speech()), storage=storage
    )
    file = path / f"bag.{storage}"
    file.write_bytes(file.read_bytes()[: 5000 if storage == "db3" else 500])
    with pytest.raises(SpiceError, match="cannot read the bag"):
        read_all(BagReader, path)
    file.unlink()
    with pytest.raises(SpiceError, match=rf"cannot read the bag .*bag\.{storage}"):
        read_all(BagReader, path)
    (path / "metadata.yaml").unlink()
    with pytest.raises(SpiceError, match=r"no metadata\.yaml"):
        read_all(BagReader, path)


def test_bag_reader_lists_the_topics_of_third_party_bags():
    paths = [path.parent for path in get_optional_data("bags").rglob("metadata.yaml")]
    assert len(paths) == 5
    for path in paths:
        with pytest.raises(SpiceError, match=r"no audio topic; the bag contains /|-topic from: /"):
            read_all(BagReader, path)


def test_bag_reader_drops_overlong_text(tmp_path, caplog):
    rows = [create_text_row(0, "a" * 4001), create_text_row(1, "It is red.")]
    (utterance,) = read_all(BagReader, write_bag(tmp_path / "bag", rows))
    assert utterance == ("It is red.", None, 1.0)
    assert "dropped 1 message(s) on /spice/text: an utterance has 4001 characters" in caplog.text
