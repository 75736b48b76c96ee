import difflib
import re
from itertools import pairwise

import numpy as np
import pytest
from audio_samples import (
    SAMPLE_RATE,
    SENTENCE,
    get_end_s,
    make_silence,
    segment_utterances,
    split_chunks,
    split_words,
    synthesize_padded_speech,
    synthesize_speech,
    transcribe_words,
)

from spice_ros.speech.segmenter import Ended, Paused, Segmenter

LONG_SENTENCE = (
    "a wooden table stands near the window and a green bottle is on the table next to a small lamp "
    "while the black chair is behind the door and two yellow boxes are under the long bench"
)


def format_event_types(events):
    return " ".join(type(event).__name__ for event in events)


def synthesize_with_gap(gap_s):
    first, second = (
        synthesize_speech("The bottle is standing"),
        synthesize_speech("next to the window."),
    )
    return np.concatenate([make_silence(1), first, make_silence(gap_s), second, make_silence(1)])


def test_segmenter_emits_no_events_and_bounds_its_buffer_in_silence():
    segmenter = Segmenter()
    assert segmenter.push(make_silence(10)) == []
    assert len(segmenter._buffer) < 20
    assert segmenter.flush() == []


@pytest.mark.parametrize("leading_silence_s", [0, 0.05, 3])
def test_segmenter_preserves_the_first_word(leading_silence_s):
    (utterance,) = segment_utterances(
        [make_silence(leading_silence_s), synthesize_speech(), make_silence(1)]
    )
    assert utterance.start_s <= leading_silence_s
    assert transcribe_words(utterance.samples) == split_words(SENTENCE)


@pytest.mark.parametrize("size", [160, 720, 20_805])
def test_segmenter_is_independent_of_chunk_size(size):
    samples = np.concatenate([synthesize_padded_speech(), synthesize_with_gap(0.3)])
    expected, actual = (
        list(segment_utterances([samples])),
        list(segment_utterances(split_chunks(samples, size))),
    )
    assert len(expected) == 2
    assert [(segment.start_s, get_end_s(segment)) for segment in actual] == [
        (segment.start_s, get_end_s(segment)) for segment in expected
    ]
    for utterance in actual:
        start = round(utterance.start_s * SAMPLE_RATE)
        np.testing.assert_array_equal(utterance.samples, samples[start:][: len(utterance.samples)])


def test_segmenter_emits_paused_and_resumed_for_a_short_pause():
    events = Segmenter().push(synthesize_with_gap(0.3))
    assert format_event_types(events) == "Started Paused Resumed Paused Ended"
    assert events[-1].utterance is events[-2].utterance


@pytest.mark.parametrize(("pause_s", "count"), [(0.6, 2), (1.5, 1)])
def test_segmenter_splits_at_silence_longer_than_pause_s(pause_s, count):
    assert len(list(segment_utterances([synthesize_with_gap(0.9)], pause_s=pause_s))) == count


def test_segmenter_emits_paused_early_and_ended_within_600_ms():
    segmenter, times = Segmenter(), {}
    for chunk in split_chunks(synthesize_padded_speech(), 160):
        times |= {type(event): segmenter.position_s for event in segmenter.push(chunk)}
    last_word_s = 1 + len(synthesize_speech()) / SAMPLE_RATE
    assert 0.1 < times[Paused] - last_word_s < 0.3
    assert times[Ended] - times[Paused] > 0.4
    assert times[Ended] - times[Paused] + 0.16 <= 0.6  # 0.16 s is the post-roll.


def test_segmenter_detects_low_level_speech_after_an_impulse():
    impulse = np.random.default_rng(0).normal(0, 0.3, 800)
    low_level_speech = np.round(synthesize_padded_speech() * 100) / 32768
    (utterance,) = segment_utterances([impulse, make_silence(3), low_level_speech])
    assert transcribe_words(utterance.samples) == split_words(SENTENCE)


def test_segmenter_detects_speech_after_minutes_of_noise():
    samples = np.concatenate([make_silence(180), synthesize_padded_speech()])
    samples += np.random.default_rng(0).normal(0, 0.01, len(samples))
    (utterance,) = segment_utterances([samples])
    assert transcribe_words(utterance.samples) == split_words(SENTENCE)


def test_segmenter_splits_long_speech_without_losing_words():
    count = round(60 * SAMPLE_RATE / len(synthesize_speech(LONG_SENTENCE))) + 1
    samples = np.tile(synthesize_speech(LONG_SENTENCE), count)
    actual = list(segment_utterances(split_chunks(samples, 4000)))
    assert (
        len(actual) >= 4 and max(get_end_s(segment) - segment.start_s for segment in actual) <= 20
    )
    np.testing.assert_array_equal(np.concatenate([segment.samples for segment in actual]), samples)
    actual_words = [word for utterance in actual for word in transcribe_words(utterance.samples)]
    changes = difflib.SequenceMatcher(
        None, split_words(LONG_SENTENCE) * count, actual_words, False
    ).get_opcodes()
    assert [change for change in changes if change[0] in ("delete", "insert")] == []


def test_flush_ends_the_active_utterance():
    segmenter = Segmenter()
    assert format_event_types(segmenter.push(synthesize_speech())) == "Started"
    (ended,) = segmenter.flush()
    np.testing.assert_array_equal(ended.utterance.samples, synthesize_speech())
    assert format_event_types(segmenter.push(synthesize_padded_speech())) == "Started Paused Ended"


def test_reset_discards_the_pre_roll():
    segmenter = Segmenter()
    segmenter.push(synthesize_speech("I am the robot and I am still talking")[:-3000])
    segmenter.reset()
    reset_time_s = segmenter.position_s
    *_, ended = segmenter.push(np.concatenate([synthesize_speech(), make_silence(1)]))
    assert ended.utterance.start_s == reset_time_s
    assert transcribe_words(ended.utterance.samples) == split_words(SENTENCE)


def test_segmenter_recovers_from_nan_and_infinite_samples():
    random_floats = np.frombuffer(np.random.default_rng(0).bytes(40_000), np.float32)
    assert np.isnan(random_floats).any()
    assert (
        len(
            list(
                segment_utterances(
                    [random_floats, make_silence(0.1) + np.inf, synthesize_padded_speech()]
                )
            )
        )
        == 1
    )


def test_segmenter_accepts_floats_in_the_int16_range():
    (utterance,) = segment_utterances([synthesize_with_gap(0.3) * 32768])
    assert transcribe_words(utterance.samples) == split_words(
        "The bottle is standing next to the window."
    )


@pytest.mark.parametrize("seed", range(6))
def test_segmenter_preserves_event_order_and_utterance_bounds(seed):
    rng = np.random.default_rng(seed)
    segmenter, events = Segmenter(pause_s=rng.choice([0.2, 0.6, 2]), max_utterance_s=3), []
    for _ in range(25):
        start, length = rng.integers(0, 40_000, 2)
        events += segmenter.push(synthesize_speech(LONG_SENTENCE)[start : start + length])
        events += segmenter.push(make_silence(rng.choice([0, 0.1, 0.3, 0.7])))
    events += segmenter.flush()
    assert re.fullmatch(
        r"(Started (Paused Resumed )*(Paused )?Ended )+", format_event_types(events) + " "
    )
    end_s = 0
    for previous, event in pairwise(events):
        if isinstance(event, Ended):
            assert not isinstance(previous, Paused) or previous.utterance is event.utterance
            assert end_s - 1e-6 <= event.utterance.start_s
            assert len(event.utterance.samples) <= 3 * SAMPLE_RATE
            end_s = get_end_s(event.utterance)
