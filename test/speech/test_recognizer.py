import subprocess
import sys

import numpy as np
import pytest
from audio_samples import (
    SAMPLE_RATE,
    SENTENCE,
    get_recognizer,
    make_silence,
    segment_utterances,
    split_words,
    synthesize_padded_speech,
    synthesize_speech,
    transcribe_words,
)
from data_samples import get_optional_data
from faster_whisper.feature_extractor import FeatureExtractor

from spice_ros.errors import SpiceError
from spice_ros.settings import load_settings
from spice_ros.speech import recognizer as recognizer_module
from spice_ros.speech.audio_files import read_audio
from spice_ros.speech.mel import LogMel
from spice_ros.speech.recognizer import Recognizer


def find_prompt_trigrams(text):
    """Return the three-word sequences that `text` shares with the initial prompt."""
    actual, prompt = (
        {tuple(tokens[index : index + 3]) for index in range(len(tokens) - 2)}
        for tokens in map(split_words, (text, recognizer_module._RETRY_PROMPT))
    )
    return actual & prompt


def test_log_mel_matches_the_whisper_feature_extractor():
    samples = synthesize_speech()
    expected = FeatureExtractor()(np.pad(samples, (0, 5 * SAMPLE_RATE - len(samples))))[:, :500]
    np.testing.assert_allclose(LogMel(80)(samples, 500), expected, atol=1e-4)


def test_transcript_features_exclude_the_padding():
    features = get_recognizer().transcribe(synthesize_padded_speech()[: 3 * SAMPLE_RATE]).features
    assert features.shape == (150, 512)
    assert features.dtype == np.float32


@pytest.mark.parametrize("text", [SENTENCE, "It's blue.", "The door is closed now."])
def test_transcribe_decodes_a_short_clip_from_one_short_window(text, monkeypatch):
    model, window_sizes = get_recognizer(), []
    encode = model._encode_window
    monkeypatch.setattr(
        model, "_encode_window", lambda x, n: window_sizes.append(n) or encode(x, n)
    )
    assert transcribe_words(synthesize_speech(text)) == split_words(text)
    assert len(window_sizes) == 1 and window_sizes[0] < 250


def test_transcribe_retries_a_repetition_with_the_full_window(monkeypatch):
    model, results = get_recognizer(), []
    samples = read_audio(get_optional_data("speech/11809_1.flac"))
    expected, decode = transcribe_words(samples), model._decode_text
    monkeypatch.setattr(recognizer_module, "_SILENCE_FRAMES", 0)
    monkeypatch.setattr(recognizer_module, "_RETRY_LOG_PROB_THRESHOLD", -np.inf)
    monkeypatch.setattr(model, "_decode_text", lambda *a: results.append(decode(*a)) or results[-1])
    assert len(transcribe_words(samples)) == len(expected)
    assert [result.has_repetition for result in results] == [True, False]


@pytest.mark.parametrize(
    ("score", "prompted_text", "expected"),
    [
        (-0.5, "A dog with a red collar.", "A dog with a red collar."),
        (-0.1, "A dog with a red collar.", "A dog was a red color."),
        (-0.5, "White cups on the shelf.", "A dog was a red color."),
    ],
)
def test_prompted_retry_replaces_only_low_confidence_transcript(
    score, prompted_text, expected, monkeypatch
):
    def decode(encoded, max_tokens, prompt):
        text = (
            prompted_text
            if prompt == get_recognizer()._retry_prompt_ids
            else "A dog was a red color."
        )
        return recognizer_module._DecodingResult(text, score, 0.0, True)

    monkeypatch.setattr(get_recognizer(), "_decode_text", decode)
    assert get_recognizer().transcribe(synthesize_speech(SENTENCE)).text == expected


def test_backup_model_transcribes_only_noisy_low_confidence_speech(monkeypatch):
    small = Recognizer(device="cpu", backup_model=load_settings().backup_recognizer)
    low_confidence = recognizer_module._DecodingResult(
        "Free foxes are on the shelf.", -0.4, 0.0, True
    )
    monkeypatch.setattr(small, "_decode_text", lambda *_: low_confidence)
    clean = np.concatenate([make_silence(0.5), synthesize_speech()])
    noisy = clean + np.random.default_rng(0).normal(0, clean.std() / 3, len(clean)).astype("f4")
    assert small.transcribe(clean).text == low_confidence.text
    assert small._get_backup.cache_info().currsize == 0
    corrected = small.transcribe(noisy)
    assert split_words(corrected.text) == split_words(SENTENCE)
    assert corrected.features.shape[1] == 512
    monkeypatch.setattr(small, "_decode_text", lambda *_: low_confidence._replace(score=-0.1))
    assert small.transcribe(noisy).text == low_confidence.text

    large = Recognizer(load_settings().backup_recognizer, "cpu", recognizer_module.DEFAULT_MODEL)
    monkeypatch.setattr(large, "_decode_text", lambda *_: low_confidence)
    assert large.transcribe(noisy).text == low_confidence.text


def test_transcribe_does_not_hallucinate_the_prompt_on_reversed_speech():
    paths = sorted(get_optional_data("speech").glob("*.flac"))[:15]
    assert len(paths) == 15
    model, hallucination_count = get_recognizer(), 0
    for path in paths:
        transcript = model.transcribe(read_audio(path)[::-1].copy())
        assert not find_prompt_trigrams(transcript.text), path.name
        prompted = model._decode_text(transcript.features, 20, model._retry_prompt_ids)
        if find_prompt_trigrams(prompted.text):
            hallucination_count += 1
    # Positive control: without the similarity check, these clips do reproduce the prompt.
    assert hallucination_count > 0


def test_transcribe_preserves_a_repetition_in_the_audio():
    samples = np.concatenate([synthesize_speech("The door is closed now."), make_silence(0.3)] * 2)
    assert transcribe_words(samples) == split_words("The door is closed now.") * 2


@pytest.mark.parametrize(("gain", "offset"), [(0.001, 0), (0.01, 0.2), (32768, 0)])
def test_transcribe_is_invariant_to_gain_and_dc_offset(gain, offset):
    assert transcribe_words(synthesize_speech() * gain + offset) == split_words(SENTENCE)


@pytest.mark.parametrize(
    "samples", [make_silence(0), make_silence(10), make_silence(1) + 0.3, make_silence(1) + np.nan]
)
def test_transcribe_returns_no_text_for_silence(samples):
    assert get_recognizer().transcribe(samples).text == ""


def test_transcribe_returns_no_text_for_hum_with_noise_bursts():
    samples = 0.05 * np.sin(2 * np.pi * 100 * np.arange(10 * SAMPLE_RATE) / SAMPLE_RATE)
    for second in range(1, 10, 2):
        samples[second * SAMPLE_RATE :][:1600] += np.random.default_rng(second).normal(0, 0.3, 1600)
    assert get_recognizer().transcribe(samples).text == ""
    assert [
        segment for segment in segment_utterances([samples]) if transcribe_words(segment.samples)
    ] == []


def test_transcribe_returns_no_text_for_recorded_noise():
    paths = sorted(get_optional_data("noise").rglob("*.ogg"))
    assert len(paths) == 59
    segments = [
        (path, segment)
        for path in paths
        for segment in segment_utterances([read_audio(path), make_silence(1)])
    ]
    assert [
        (path.name, tokens)
        for path, segment in segments
        if (tokens := transcribe_words(segment.samples))
    ] == []


def test_transcribe_rejects_audio_longer_than_30_s():
    with pytest.raises(SpiceError, match="30 s"):
        get_recognizer().transcribe(make_silence(31))


def test_recognizer_does_not_import_transformers_on_a_warm_start():
    get_recognizer()
    code = (
        "import sys; from spice_ros.speech.recognizer import Recognizer;"
        "Recognizer(device='cpu'); sys.exit('transformers' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_compute_features_equals_the_features_of_a_transcript():
    expected = get_recognizer().transcribe(synthesize_padded_speech()).features
    np.testing.assert_array_equal(
        get_recognizer().compute_features(synthesize_padded_speech()), expected
    )
