"""Audio input to the running node, over ROS topics."""

from array import array

import numpy as np
import pytest
import soxr

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from data_samples import generate_noise_clips, get_optional_data
from node_samples import BOOK_SENTENCE, CUP_SENTENCE, synthesize_utterance
from spice_ros_testing.node_harness import publish_periodically
from std_msgs.msg import Int16MultiArray, String
from std_srvs.srv import SetBool

from spice_ros import msg, srv
from spice_ros.ros.conversions.messages import to_audio_message, to_time_message
from spice_ros.ros.utils import qos
from spice_ros.speech.audio_files import read_audio

pytest_plugins = ["node_fixtures"]


def wait_for_transcripts(harness, count=1):
    return [update.transcript.lower() for update in harness.wait_for_utterances(count)]


def convert_to_int16(samples):
    return (samples * 32767).astype(np.int16)


@pytest.mark.parametrize("chunk_size", [160, 720, 20805])
def test_audio_input_keeps_first_word_for_any_chunk_size(parser_node, chunk_size):
    samples = synthesize_utterance("Three cups are on the shelf.")
    parser_node.stream_audio(samples, speed=4, chunk_size=chunk_size)
    (transcript,) = wait_for_transcripts(parser_node)
    assert transcript.startswith(("three cups", "3 cups")) and "shelf" in transcript


def test_stream_timeout_ends_utterance(parser_node):
    parser_node.stream_audio(np.trim_zeros(synthesize_utterance(CUP_SENTENCE)), speed=4)
    assert "cup on the table" in wait_for_transcripts(parser_node)[0]
    assert {node.name for node in parser_node.wait_for_graph().nodes} == {"cup", "table"}


def test_speculative_result_is_discarded_when_speech_resumes(parser_node):
    first_part = np.trim_zeros(synthesize_utterance("There is a green bottle"))
    first_part = first_part[: np.flatnonzero(abs(first_part) > 0.02)[-1]]
    second_part = np.trim_zeros(synthesize_utterance("next to the window."), "f")
    parser_node.stream_audio(np.concatenate([first_part, np.zeros(4800, np.float32), second_part]))
    assert parser_node.tell("Thank you.").success
    (transcript,) = wait_for_transcripts(parser_node)
    assert "bottle" in transcript and "window" in transcript


def test_queued_utterances_keep_order_while_services_respond(parser_node):
    utterances = [synthesize_utterance(CUP_SENTENCE), synthesize_utterance(BOOK_SENTENCE)] * 3
    parser_node.stream_audio(np.concatenate(utterances), speed=50, chunk_size=1600)
    assert parser_node.call_service(srv.Query, "scene_graph/query").success
    transcripts = wait_for_transcripts(parser_node, 6)
    assert ["cup" in transcript for transcript in transcripts] == [True, False] * 3


def test_listen_false_discards_audio(parser_node):
    assert parser_node.call_service(SetBool, "spice/listen", data=False).success
    parser_node.stream_audio(np.trim_zeros(synthesize_utterance(BOOK_SENTENCE)), speed=20)
    assert parser_node.call_service(SetBool, "spice/listen", data=True).success
    parser_node.stream_audio(np.trim_zeros(synthesize_utterance(CUP_SENTENCE), "f"), speed=4)
    (transcript,) = wait_for_transcripts(parser_node)
    assert transcript.startswith("there") and "chair" not in transcript


def test_listen_false_ends_current_utterance(parser_node):
    parser_node.stream_audio(synthesize_utterance(CUP_SENTENCE, silence_s=0), speed=4)
    parser_node.call_service(SetBool, "spice/listen", data=False)
    assert "cup on the table" in wait_for_transcripts(parser_node)[0]
    parser_node.call_service(SetBool, "spice/listen", data=True)


def test_audio_input_selects_channel_and_resamples(parser_node):
    channels = np.zeros((48000 * 5, 6), np.int16)
    for channel, text in ((0, CUP_SENTENCE), (5, BOOK_SENTENCE)):
        samples = convert_to_int16(soxr.resample(synthesize_utterance(text), 16000, 48000))
        channels[: len(samples), channel] = samples
    messages = (
        to_audio_message(chunk, 48000, to_time_message(0)) for chunk in np.split(channels, 250)
    )
    publish_periodically(parser_node.connect_publisher(msg.AudioChunk, "audio"), messages, 0.005)
    (transcript,) = wait_for_transcripts(parser_node)
    assert "cup" in transcript and "book" not in transcript


def test_audio_input_discovers_int16_array_publisher(parser_node):
    chunks = np.array_split(convert_to_int16(synthesize_utterance(CUP_SENTENCE)), 50)
    messages = (Int16MultiArray(data=array("h", chunk.tobytes())) for chunk in chunks)
    publisher = parser_node.connect_publisher(Int16MultiArray, "audio", qos.AUDIO_IN)
    publish_periodically(publisher, messages, 0.02)
    assert "cup on the table" in wait_for_transcripts(parser_node)[0]


def test_non_speech_audio_produces_no_update(parser_node, audio_source):
    times_s = np.arange(48000) / 16000
    gain = np.where(times_s % 1 < 0.05, 0.5, 0.1)  # A 50 ms burst every second.
    hum = (gain * np.sin(2 * np.pi * 50 * times_s)).astype(np.float32)
    if audio_source == "recorded":
        clips = list(map(read_audio, sorted(get_optional_data("noise").rglob("*.ogg"))[::10]))
    else:
        clips = list(generate_noise_clips().values())
    assert clips
    segments = [
        np.zeros(160000, np.float32),
        hum,
        *clips,
        np.zeros(16000, np.float32),
        synthesize_utterance(CUP_SENTENCE),
    ]
    parser_node.stream_audio(np.concatenate(segments), speed=20, chunk_size=1600)
    assert "cup" in wait_for_transcripts(parser_node)[0]


@pytest.mark.parametrize(
    ("amplitude", "warning"), [(0.0, "silent"), (30.0, "clipping")], ids=["silent", "clipping"]
)
def test_diagnostics_report_silence_and_clipping(parser_node, amplitude, warning):
    tone = (amplitude * np.sin(np.arange(8000) / 5)).astype(np.float32)

    def is_reported():
        parser_node.stream_audio(tone, chunk_size=800)
        status = parser_node.statuses["audio"]
        return warning in status.message and warning in parser_node.read_log()

    parser_node.wait_for_diagnostics("audio")
    parser_node.wait_until(is_reported, warning, 30)


def test_invalid_audio_message_is_dropped(parser_node):
    publisher = parser_node.connect_publisher(msg.AudioChunk, "audio")
    publisher.publish(msg.AudioChunk(sample_rate=7, channels=1, samples=[1] * 100))
    publisher.publish(msg.AudioChunk(sample_rate=16000, channels=3, samples=[1] * 100))
    parser_node.stream_audio(synthesize_utterance(CUP_SENTENCE), speed=4)
    assert "cup" in wait_for_transcripts(parser_node)[0]
    assert "rate is 7 Hz" in parser_node.read_log() and "3 channels" in parser_node.read_log()


def test_unsupported_audio_topic_type_is_logged(parser_node):
    parser_node.connect_publisher(msg.AudioChunk, "audio")
    parser_node.destroy_publisher("audio")
    publisher = parser_node.node.create_publisher(String, "audio", 1)
    warning = f"{parser_node.namespace}/audio has type std_msgs/msg/String"
    parser_node.wait_until(lambda: warning in parser_node.read_log(), "the warning", 30)
    parser_node.node.destroy_publisher(publisher)
