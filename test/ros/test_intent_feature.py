"""The `intent` feature, with a real store and tracker and a mock session."""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

pytest.importorskip("spice_ros.msg", reason="needs the built package: run `make test`")

from builtin_interfaces.msg import Time

from spice_ros.errors import SpiceError
from spice_ros.graph.operations import AddNode
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.intent.intent_tracker import IntentTracker
from spice_ros.intent.semantic_frames import MAX_LINE_CHARACTERS
from spice_ros.parser.context_selection import DialogueState
from spice_ros.ros.features.intent import IntentFeature
from spice_ros.settings import load_settings

INSTRUCTION = "Put the apple in the fridge."


@pytest.fixture
def session():
    """A session with an attached feature, whose messages are collected in `session.messages`."""
    session = Mock(messages=[])
    session.entities.node.get_clock().now().to_msg.return_value = Time()
    session.entities.create_publisher().publish = session.messages.append
    session.worker.utterance_callbacks = []
    session.pipeline.dialogue_state = DialogueState()
    with Store() as session.pipeline.store:
        nodes = (AddNode(1, "apple"), AddNode(2, "apple"), AddNode(3, "fridge"))
        session.pipeline.store.commit(Update("apply", nodes))
        IntentFeature(load_settings(intent_models="robot,alfred")).attach(session)
        session.messages.clear()
        yield session


def submit_utterance(session, transcript):
    [callback] = session.worker.utterance_callbacks
    callback(Update("text", (), transcript), None)


@pytest.mark.parametrize(
    ("length", "expected_count"), [(MAX_LINE_CHARACTERS, 1), (MAX_LINE_CHARACTERS + 1, 0)]
)
def test_intent_feature_skips_overlong_utterance(session, length, expected_count):
    submit_utterance(session, INSTRUCTION.ljust(length))
    assert len(session.messages) == expected_count


@pytest.mark.parametrize("recent_ids", [(1, 2), (2, 1)])
def test_intent_feature_links_most_recent_node_in_dialogue_state(session, recent_ids):
    session.pipeline.dialogue_state = DialogueState(recent_ids)
    submit_utterance(session, INSTRUCTION)
    [instruction] = session.messages
    assert [role.node_id for role in instruction.frame.roles] == [recent_ids[0], 3]


def test_intent_feature_runs_classifier_without_store_lock(session, monkeypatch):
    lock, lock_results = session.pipeline.store.lock, []

    def try_lock():
        lock_results.append(lock.acquire(blocking=False))
        if lock_results[-1]:
            lock.release()

    def interpret_utterance(*_):
        with ThreadPoolExecutor() as pool:
            pool.submit(try_lock).result()

    monkeypatch.setattr(IntentTracker, "interpret_utterance", interpret_utterance)
    submit_utterance(session, INSTRUCTION)
    assert lock_results == [True]


def test_intent_feature_raises_spice_error_for_missing_model(tmp_path):
    """The node logs a `SpiceError` without a traceback."""
    with pytest.raises(SpiceError, match=r"missing\.npz"):
        IntentFeature(load_settings(intent_models=str(tmp_path / "missing.npz")))


@pytest.mark.parametrize(("focus_age_s", "expected_ids"), [(0, [[2]]), (1000, [])])
def test_intent_feature_resolves_request_pronoun_until_timeout(session, focus_age_s, expected_ids):
    session.worker.utterance_callbacks.clear()
    IntentFeature(load_settings(intent_models="robot")).attach(session)
    session.messages.clear()
    state = DialogueState().add_mentions([2], time.monotonic() - focus_age_s)
    session.pipeline.dialogue_state = state
    submit_utterance(session, "Bring it to me.")
    assert [[r.node_id for r in m.frame.roles] for m in session.messages] == expected_ids
