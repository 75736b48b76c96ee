from types import SimpleNamespace as Message
from unittest.mock import Mock

import numpy as np
import pytest
import soxr
from audio_samples import (
    SAMPLE_RATE,
    SENTENCE,
    convert_samples,
    encode_audio,
    make_header,
    make_silence,
    split_chunks,
    split_words,
    synthesize_padded_speech,
    synthesize_speech,
    transcribe_words,
)

from spice_ros.errors import SpiceError
from spice_ros.inputs.frame_buffer import FrameBuffer
from spice_ros.inputs.utterance_assembler import UtteranceAssembler, select_final_utterances
from spice_ros.settings import load_settings
from spice_ros.speech.byte_streams import contains_mp3
from spice_ros.speech.message_decoder import AudioDecoder, get_info_topic

PORTAUDIO_FORMATS = {"float32": 1, "int32": 2, "int16": 8, "int8": 16, "uint8": 32}


def make_chunk(samples, rate=SAMPLE_RATE, channels=1, stamp_s=0.0):
    samples = convert_samples(samples, "int16").ravel()
    return Message(
        header=make_header(stamp_s), sample_rate=rate, channels=channels, samples=samples
    )


def make_stamped_audio(samples, dtype, rate):
    data = Message(**{f"{dtype}_data": convert_samples(samples, dtype)})
    audio_info = Message(format=PORTAUDIO_FORMATS[dtype], channels=1, rate=rate, chunk=len(samples))
    return Message(header=make_header(), audio=Message(audio_data=data, info=audio_info))


def make_info(coding="wave", sample_format="S16LE", rate=SAMPLE_RATE, channels=1):
    return Message(
        coding_format=coding, sample_format=sample_format, sample_rate=rate, channels=channels
    )


def make_byte_messages(data, size=333):
    return [Message(data=block) for block in split_chunks(data, size)]


def create_assembler(**settings):
    return UtteranceAssembler(load_settings(**settings), FrameBuffer())


def process_messages(assembler, messages, now_s=0.0):
    return [event for message in messages for event in assembler.process_audio(message, now_s)]


def transcribe_events(events):
    return [transcribe_words(utterance.content) for utterance in select_final_utterances(events)]


def assert_one_utterance(events, expected_text=SENTENCE):
    assert transcribe_events(events) == [split_words(expected_text)]


@pytest.mark.parametrize(
    ("rate", "dtype", "gain"),
    [
        (8000, "int16", 1),
        (16_000, "uint8", 1),
        (16_000, "int8", 1),
        (44_100, "int32", 1),
        (48_000, "float32", 1),
        (48_000, "int16", 0.005),
    ],
)
def test_assembler_accepts_each_rate_and_sample_type(rate, dtype, gain):
    samples = soxr.resample(synthesize_padded_speech() * gain, SAMPLE_RATE, rate)
    messages = [make_stamped_audio(block, dtype, rate) for block in split_chunks(samples, 720)]
    assert_one_utterance(process_messages(create_assembler(), messages))


@pytest.mark.parametrize("size", [160, 720, 20_805])
def test_resampling_is_continuous_across_chunks(size):
    samples = (
        convert_samples(soxr.resample(synthesize_padded_speech(), SAMPLE_RATE, 44_100), "int16")
        / 32768
    )
    decoder = AudioDecoder()
    blocks = [decoder.decode(make_chunk(block, 44_100), 0) for block in split_chunks(samples, size)]
    expected = soxr.resample(samples, 44_100, SAMPLE_RATE, "MQ")
    np.testing.assert_allclose(np.concatenate([*blocks, decoder.flush()]), expected, atol=1e-5)


@pytest.mark.parametrize(("channel", "text"), [(0, SENTENCE), (5, "The door is closed now.")])
def test_assembler_uses_only_the_selected_channel(channel, text):
    samples = np.zeros((5 * SAMPLE_RATE, 6), np.float32)
    for column, speech in (
        (0, synthesize_padded_speech()),
        (5, synthesize_padded_speech("The door is closed now.")),
    ):
        samples[: len(speech), column] = speech
    messages = [make_chunk(block, channels=6) for block in split_chunks(samples, 512)]
    assert_one_utterance(process_messages(create_assembler(audio_channel=channel), messages), text)


def test_multi_array_format_comes_from_settings():
    samples = np.repeat(
        convert_samples(soxr.resample(synthesize_padded_speech(), SAMPLE_RATE, 48_000), "int16"), 2
    )
    messages = [Message(layout=Message(data_offset=0), data=p) for p in split_chunks(samples, 960)]
    assert_one_utterance(
        process_messages(create_assembler(audio_rate=48000, audio_channels=2), messages)
    )


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("S16LE", "<i2"), ("s16le", "<i2"), ("S16BE", ">i2"), ("U8", "u1"), ("F32LE", "<f4")],
)
def test_raw_pcm_decodes_when_split_at_any_byte(name, dtype):
    stereo = np.stack([make_silence(0.5), synthesize_speech()[: SAMPLE_RATE // 2]], axis=1)
    decoder = AudioDecoder(channel=1)
    decoder.set_info(make_info("WAVE", name, channels=2))
    blocks = [
        decoder.decode(m, 0) for m in make_byte_messages(convert_samples(stereo, dtype).tobytes())
    ]
    np.testing.assert_allclose(np.concatenate(blocks), stereo[:, 1], atol=0.005)


def test_decoder_unpacks_24_bit_samples():
    decoder = AudioDecoder()
    decoder.set_info(make_info(sample_format="S24LE"))
    assert decoder.decode(Message(data=b"\0\0\x40\0\0\xc0"), 0).tolist() == [0.5, -0.5]


@pytest.mark.parametrize(
    ("rate", "size", "start"), [(16_000, 7, 0), (44_100, 333, 1001), (8000, 9999, 500)]
)
def test_mp3_decodes_without_info_when_split_at_any_byte(rate, size, start):
    data = encode_audio(synthesize_padded_speech(), "mp3", "libmp3lame", rate)[start:]
    messages = [Message(header=make_header(), audio=m) for m in make_byte_messages(data, size)]
    assert_one_utterance(process_messages(create_assembler(), messages))


@pytest.mark.parametrize(("coding", "codec"), [("MP3", "libmp3lame"), ("flac", "flac")])
def test_repeated_info_does_not_reset_the_decoder(coding, codec):
    assembler, events = create_assembler(), []
    for message in make_byte_messages(
        encode_audio(synthesize_padded_speech(), coding.lower(), codec)
    ):
        events += assembler.process_audio_info(make_info(coding)) + assembler.process_audio(
            message, 0
        )
    assert_one_utterance(events + assembler.flush())


def test_pcm_is_not_detected_as_mp3():
    rng = np.random.default_rng(0)
    for scale in (1, 3, 10, 300, 3000, 20_000):
        assert not contains_mp3(rng.normal(0, scale, 200_000).astype("<i2").tobytes())


def test_audio_is_buffered_until_late_info_arrives():
    data = convert_samples(
        soxr.resample(synthesize_padded_speech(), SAMPLE_RATE, 48_000), "<i2"
    ).tobytes()
    assembler = create_assembler()
    assert process_messages(assembler, make_byte_messages(data, 960)) + assembler.poll(5.0) == []
    assert_one_utterance(assembler.process_audio_info(make_info(rate=48000)))


def test_info_timeout_falls_back_to_settings(caplog):
    assembler = create_assembler()
    assert (
        process_messages(
            assembler,
            make_byte_messages(convert_samples(synthesize_padded_speech(), "<i2").tobytes()),
        )
        == []
    )
    assert_one_utterance(assembler.poll(6.0))
    assert "audio_info" in caplog.text


def test_stream_timeout_ends_the_utterance():
    assembler = create_assembler()
    samples = soxr.resample(synthesize_speech(), SAMPLE_RATE, 48_000)
    assert (
        transcribe_events(
            process_messages(assembler, [make_chunk(p, 48_000) for p in split_chunks(samples, 480)])
            + assembler.poll(0.5)
        )
        == []
    )
    assert_one_utterance(assembler.poll(1.1))
    assert assembler.poll(2) == []


def test_stream_timeout_allows_for_long_chunks():
    assembler, events = create_assembler(), []
    for index, block in enumerate(split_chunks(synthesize_padded_speech(), 20_805), 1):
        events += assembler.poll(index * 1.3) + assembler.process_audio(
            make_chunk(block), index * 1.3
        )
    assert_one_utterance(events)


def test_audio_recorded_while_disabled_is_discarded():
    assembler, muted_audio, unmuted_audio = (
        create_assembler(),
        synthesize_speech()[:SAMPLE_RATE],
        synthesize_padded_speech()[SAMPLE_RATE:],
    )
    assert (
        assembler.set_enabled(False, 0.0)
        + assembler.process_audio(make_chunk(muted_audio), 1.0)
        + assembler.set_enabled(True, 2.0)
        == []
    )
    message = make_chunk(np.concatenate([muted_audio, unmuted_audio]))
    *_, actual = (
        assembler.process_audio(message, 2.0 + len(unmuted_audio) / SAMPLE_RATE) + assembler.flush()
    )
    *_, expected = process_messages(create_assembler(), [make_chunk(unmuted_audio)])
    np.testing.assert_array_equal(actual.utterance.content, expected.utterance.content)


def test_set_enabled_preserves_byte_alignment():
    assembler, data = create_assembler(), np.full(500, 300, "<i2").tobytes()
    assembler.process_audio_info(make_info())
    for now_s, part in enumerate((data[:333], data[333:])):
        assembler.set_enabled(bool(now_s), now_s)
        assembler.process_audio(Message(data=part), now_s + 0.5)
    assert set(assembler.pop_latest_samples() * 32768) == {300}


@pytest.mark.parametrize("size", [160, 20_805])
def test_first_word_time_is_independent_of_chunk_size(size):
    frames, events = Mock(FrameBuffer), []
    assembler = UtteranceAssembler(load_settings(), frames)
    for index, block in enumerate(split_chunks(synthesize_padded_speech(), size)):
        start_s = index * size / SAMPLE_RATE
        events += assembler.process_audio(
            make_chunk(block, stamp_s=500 + start_s), 70 + start_s + len(block) / SAMPLE_RATE
        )
    frames.find_nearest_frame.assert_called_once_with(pytest.approx((71.15, 501.15), abs=0.12))
    assert events[-1].utterance.start_time_s == pytest.approx(71.15, abs=0.12)


@pytest.mark.parametrize(
    ("message", "expected_error"),
    [
        (make_chunk(make_silence(0.1), rate=1), "rate is 1 Hz"),
        (make_chunk(make_silence(0.1), channels=7), "7 channels"),
        (Message(audio=Message(audio_data=None, info=Message(format=4))), "format 4"),
        (Message(data=bytes(32_000_001)), "32,000,001"),
        (Message(int16_data=[1]), "AudioStamped"),
    ],
)
def test_invalid_message_raises_without_ending_the_utterance(message, expected_error):
    assembler = create_assembler()
    first, *remaining = [
        make_chunk(block) for block in split_chunks(synthesize_padded_speech(), 2 * SAMPLE_RATE)
    ]
    events = assembler.process_audio(first, 0)
    with pytest.raises(SpiceError, match=expected_error):
        assembler.process_audio(message, 0)
    (actual,) = select_final_utterances(events + process_messages(assembler, remaining))
    *_, expected = process_messages(create_assembler(), [first, *remaining])
    assert len(actual.content) > len(synthesize_speech())
    np.testing.assert_array_equal(actual.content, expected.utterance.content)


def test_missing_channel_and_unknown_coding_raise():
    with pytest.raises(SpiceError, match="audio_channel is 3"):
        create_assembler(audio_channel=3).process_audio(make_chunk(make_silence(0.1)), 0)
    with pytest.raises(SpiceError, match="opus"):
        create_assembler().process_audio_info(make_info("opus"))


def test_random_messages_raise_only_spice_errors():
    rng, assembler, rejected_count = np.random.default_rng(0), create_assembler(), 0
    for now_s in range(1000):
        rate, channels = rng.choice([0, 1, 8000, 44_100, 2**32 - 1]), rng.choice([0, 1, 2, 255])
        data = rng.bytes(4 * rng.integers(0, 300))
        coding, name = rng.choice(["mp3", "wave", "flac", "?"]), rng.choice(["F32LE", "S24BE", "?"])
        try:
            assembler.process_audio_info(make_info(coding, name, int(rate), int(channels)))
            assembler.process_audio(Message(data=data), now_s)
            assembler.process_audio(
                make_chunk(np.frombuffer(data, "i1") / 128, int(rate), int(channels)), now_s
            )
            assembler.poll(now_s + rng.integers(3))
        except SpiceError:
            rejected_count += 1
    assert 0 < rejected_count < 1000
    assembler.flush()
    assert_one_utterance(process_messages(assembler, [make_chunk(synthesize_padded_speech())]))


def test_info_topic_is_a_sibling_of_the_audio_topic():
    assert get_info_topic("/robot/mic/audio_stamped") == "/robot/mic/audio_info"
    assert get_info_topic("/audio") == "/audio_info"
