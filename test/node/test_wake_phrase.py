"""Speech filtering in the running node: `spice/listen` and the wake phrase."""

import numpy as np
import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from node_samples import BOOK_SENTENCE, CUP_SENTENCE, synthesize_utterance
from std_srvs.srv import SetBool

pytest_plugins = ["node_fixtures"]


def test_muted_node_stays_muted_across_lifecycle_transitions(harness):
    harness.start_parser(locate=False)
    assert harness.call_service(SetBool, "spice/listen", data=False).success
    for transitions in (["deactivate"], ["deactivate", "cleanup", "configure"]):
        assert all(harness.change_state(label) for label in [*transitions, "activate"])
        harness.destroy_publisher("audio")
        harness.stream_audio(synthesize_utterance(BOOK_SENTENCE), speed=10)
        assert harness.wait_for_diagnostics("audio")["listening"] == "False"
    assert harness.call_service(SetBool, "spice/listen", data=True).success
    harness.stream_audio(synthesize_utterance(CUP_SENTENCE), speed=4)
    harness.wait_for_utterances()
    assert {node.name for node in harness.wait_for_graph().nodes} == {"cup", "table"}


def test_wake_window_ignores_empty_text_and_uses_first_word_time(harness):
    harness.start_parser(locate=False, wake_phrase="good morning computer")
    assert harness.tell("").success
    harness.stream_audio(synthesize_utterance(BOOK_SENTENCE), speed=4)
    harness.wait_until(
        lambda: harness.wait_for_diagnostics("utterances")["ignored"] == "1",
        "the ignored utterance",
    )

    # The sentence starts 13 s after the phrase, inside the 15 s window, and ends outside it.
    wake_phrase = synthesize_utterance("Good morning computer.", silence_s=0)
    silence = np.zeros(13 * 16000 - len(wake_phrase), np.float32)
    sentence = synthesize_utterance(
        "There is a red cup on the wooden table next to the kitchen window."
    )
    harness.stream_audio(np.concatenate([wake_phrase, silence, sentence]), chunk_size=800)
    assert "cup" in harness.wait_for_utterances()[0].transcript
