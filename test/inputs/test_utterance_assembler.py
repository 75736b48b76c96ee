from types import SimpleNamespace as Message

import numpy as np
import pytest
from audio_samples import (
    SAMPLE_RATE,
    convert_samples,
    make_header,
    make_silence,
    split_chunks,
    synthesize_speech,
)

from spice_ros.inputs.frame_buffer import FrameBuffer
from spice_ros.inputs.utterance_assembler import UtteranceAssembler, assemble_utterances
from spice_ros.settings import load_settings

IMAGE = Message(encoding="mono8", height=1, width=1, step=1, is_bigendian=False, data=b"\0")


@pytest.fixture(scope="module")
def samples():
    """One utterance that starts at 1 s, with a gap shorter than `pause_s`."""
    speech = synthesize_speech()
    return np.concatenate([make_silence(1), speech, make_silence(0.5), speech, make_silence(2)])


@pytest.fixture
def settings():
    return load_settings(pause_s=1.2)


def make_chunk(samples):
    samples = convert_samples(samples, "int16")
    return Message(header=make_header(), sample_rate=SAMPLE_RATE, channels=1, samples=samples)


def stream_samples(samples, settings, frame_index=None):
    frames, events = FrameBuffer(), []
    assembler = UtteranceAssembler(settings, frames)
    for index, block in enumerate(split_chunks(samples, SAMPLE_RATE // 10), 1):
        if index == frame_index:
            frames.add_frame(IMAGE, index / 10)
        events += assembler.process_audio(make_chunk(block), index / 10)
    return events


def test_final_event_has_the_id_of_the_last_candidate(samples, settings):
    events = stream_samples(samples, settings)
    *earlier, last_candidate = (event for event in events if event.state == "paused")
    assert (events[0].state, events[-1].state) == ("speaking", "ended")
    assert events[-1].candidate_id == last_candidate.candidate_id
    assert earlier and all(event.candidate_id != events[-1].candidate_id for event in earlier)


def test_flush_after_resumed_speech_confirms_no_candidate(samples, settings):
    assembler = UtteranceAssembler(settings, FrameBuffer())
    events = assembler.process_samples(samples[: -3 * SAMPLE_RATE])
    assert "paused" in [event.state for event in events] and events[-1].state == "speaking"
    (final,) = assembler.flush()
    assert (final.state, final.candidate_id) == ("ended", None)


def test_stream_and_file_give_the_same_first_word_time(samples, settings):
    (from_file,) = assemble_utterances([samples], settings)
    from_stream = stream_samples(samples, settings)[-1].utterance
    assert from_file.start_time_s == pytest.approx(from_stream.start_time_s)
    assert from_file.start_time_s == pytest.approx(1.15, abs=0.12)


def test_assembler_uses_a_frame_that_arrives_after_the_first_word(samples, settings):
    events = stream_samples(samples, settings, frame_index=20)
    assert events[0].utterance.image is None
    assert events[-1].utterance.image.time.receive_time_s == 2.0


def test_pop_latest_samples_returns_each_chunk_once(settings):
    assembler = UtteranceAssembler(settings, FrameBuffer())
    assembler.process_audio(make_chunk(make_silence(0.1)), 0.1)
    assert [len(assembler.pop_latest_samples()) for _ in range(2)] == [SAMPLE_RATE // 10, 0]
