"""Questions, replies, `spice/tell`, `spice/confirm` and run-time settings in the running node."""

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from node_samples import BOOK_SENTENCE, CUP_SENTENCE, synthesize_utterance
from parameter_client import get_parameters
from std_msgs.msg import String
from std_srvs.srv import SetBool

from spice_ros import srv
from spice_ros.settings import DYNAMIC_SETTINGS

pytest_plugins = ["node_fixtures"]

QUESTION = "Where is the cup?"


@pytest.fixture(autouse=True)
def restore_settings(parser_node):
    original_values = get_parameters(parser_node, DYNAMIC_SETTINGS)
    yield
    assert parser_node.set_parameters(**original_values).successful


def list_names(harness):
    response = harness.call_service(srv.Query, "scene_graph/query")
    return sorted(match.node.name for match in response.matches)


def stream_sentence(harness, sentence):
    """Stream `sentence`, and wait until the worker has parsed or ignored it."""

    def count_utterances():
        values = harness.wait_for_diagnostics("utterances")
        return int(values["parsed"]) + int(values["ignored"])

    previous_count = count_utterances()
    harness.stream_audio(synthesize_utterance(sentence), speed=10)
    harness.wait_until(lambda: count_utterances() > previous_count, "the utterance")


def test_tell_returns_update_and_answer_and_publishes_both(parser_node):
    statement = parser_node.tell(CUP_SENTENCE)
    assert statement.success and statement.update.operations and not statement.answer
    response = parser_node.tell(QUESTION)
    (answer,) = response.answer
    assert (answer.question, answer.kind, answer.values) == (QUESTION, "where", ["table"])
    assert answer.matches[0].node.name == "cup" and "on the table" in answer.text
    assert all(0 < item.confidence <= 1 for item in answer.matches[0].evidence)
    assert (response.update.revision, response.update.operations) == (statement.update.revision, [])
    parser_node.wait_until(lambda: parser_node.answers and parser_node.spoken_texts, "the answer")
    assert [item.text for item in parser_node.answers] == parser_node.spoken_texts == [answer.text]
    assert parser_node.wait_for_utterances()[0].revision == statement.update.revision


def test_tell_keeps_request_order(parser_node):
    texts = [CUP_SENTENCE, QUESTION, "I moved the cup to the sink.", QUESTION]
    requests = [parser_node.send_request(srv.Tell, "spice/tell", text=text) for text in texts]
    parser_node.wait_until(lambda: all(request.done() for request in requests), "the responses")
    answers = [answer.values for request in requests for answer in request.result().answer]
    assert answers == [["table"], ["sink"]]


def test_tell_rejects_oversized_text(parser_node):
    response = parser_node.tell("a cup " * 1000)
    assert not response.success and "the limit is 4000" in response.message


def test_small_talk_is_not_published_logged_or_stored(parser_node):
    small_talk = "My aunt really loved that documentary."
    parser_node.connect_publisher(String, "spice/text").publish(String(data=small_talk))
    update = parser_node.send_text(f"{small_talk} {CUP_SENTENCE}")
    assert update.transcript == CUP_SENTENCE and parser_node.updates == [update]
    assert not parser_node.answers and not parser_node.spoken_texts
    files = [path for path in parser_node.directory.rglob("*.*") if path.is_file()]
    assert files and not any(b"documentary" in path.read_bytes() for path in files)


@pytest.mark.parametrize(("accept", "expected_names"), [(True, ["cup", "table"]), (False, [])])
def test_confirm_settles_withheld_update(parser_node, accept, expected_names):
    assert parser_node.set_parameters(withhold_below=1.0).successful
    response = parser_node.tell(CUP_SENTENCE)
    assert response.update.withheld and not list_names(parser_node)
    assert "cup" in response.clarification
    spoken_texts = parser_node.wait_until(lambda: parser_node.spoken_texts, "the clarification")
    assert spoken_texts == [response.clarification]
    assert parser_node.call_service(SetBool, "spice/confirm", data=accept).success
    assert list_names(parser_node) == expected_names
    repeated = parser_node.call_service(SetBool, "spice/confirm", data=True)
    assert not repeated.success and "pending" in repeated.message


def test_mode_and_wake_phrase_change_at_run_time(parser_node):
    assert parser_node.wait_for_diagnostics("utterances")["mode"] == "teach"
    assert parser_node.set_parameters(wake_phrase="good morning computer").successful
    stream_sentence(parser_node, BOOK_SENTENCE)
    stream_sentence(parser_node, f"Good morning computer. {CUP_SENTENCE}")
    assert parser_node.wait_for_diagnostics("utterances")["mode"] == "addressed"

    assert parser_node.set_parameters(mode="read_only").successful
    stream_sentence(parser_node, f"Good morning computer. {BOOK_SENTENCE}")
    stream_sentence(parser_node, QUESTION)
    assert parser_node.wait_until(lambda: parser_node.answers, "the answer")[0].values == ["table"]
    assert list_names(parser_node) == ["cup", "table"]
    assert parser_node.read_log().count("loading models") == 1


def test_diagnostics_warn_of_addressed_mode_without_wake_phrase(parser_node):
    assert parser_node.set_parameters(mode="addressed").successful
    parser_node.wait_until(
        lambda: parser_node.wait_for_diagnostics("utterances")["mode"] == "addressed", "the mode"
    )
    assert "wake_phrase is empty" in parser_node.statuses["utterances"].message


@pytest.mark.parametrize(
    ("values", "expected_reason"),
    [
        ({"mode": "quiet"}, "read_only"),
        ({"withhold_below": 1.5}, "withhold_below"),
        ({"mode": "read_only", "pause_s": 1.0}, "pause_s changes only while"),
    ],
)
def test_invalid_parameter_change_is_rejected(parser_node, values, expected_reason):
    original_values = get_parameters(parser_node, values)
    result = parser_node.set_parameters(**values)
    assert not result.successful and expected_reason in result.reason
    assert get_parameters(parser_node, values) == original_values


def test_speech_that_repeats_the_say_topic_is_ignored(parser_node):
    say_publisher = parser_node.connect_publisher(String, "spice/say")
    say_publisher.publish(String(data="I looked. The ladder is in the garage."))
    stream_sentence(parser_node, "The ladder is in the garage.")
    assert list_names(parser_node) == []
