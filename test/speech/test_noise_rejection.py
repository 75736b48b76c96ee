"""Generated noise must produce no transcript."""

import pytest
from audio_samples import (
    SENTENCE,
    make_silence,
    segment_utterances,
    split_words,
    synthesize_padded_speech,
    transcribe_words,
)
from data_samples import generate_noise_clips

NOISE_CLIPS = generate_noise_clips()


@pytest.mark.parametrize("name", NOISE_CLIPS)
def test_recognizer_transcribes_only_the_speech_after_noise(name):
    blocks = [NOISE_CLIPS[name], make_silence(1), synthesize_padded_speech()]
    transcripts = [transcribe_words(utterance.samples) for utterance in segment_utterances(blocks)]
    assert list(filter(None, transcripts)) == [split_words(SENTENCE)]
