"""Planning never mutates the graph, happens once, and runs no model under the store's lock."""

import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest
from audio_samples import synthesize_padded_speech

from spice_ros.graph.operations import AddAttribute, AddNode
from spice_ros.graph.update import Update
from spice_ros.inputs.utterance_assembler import UtteranceEvent
from spice_ros.inputs.utterance_input import UtteranceInput
from spice_ros.parser.text_chunking import split_into_chunks
from spice_ros.pipeline import Pipeline, update_planner
from spice_ros.pipeline.inference_worker import InferenceWorker

NAMES = ("drill", "kettle", "ladder", "helmet", "bucket", "printer")
LONG_TEXT = " ".join(f"The {name} is in the garage." for name in NAMES)


@pytest.fixture
def pipeline(models):
    return Pipeline(models=models)


@pytest.fixture
def install_spy(monkeypatch):
    def install_spy(owner, name, before_call=lambda: None):
        original = getattr(owner, name)

        def call_original(*arguments):
            before_call()
            return original(*arguments)

        spy = Mock(side_effect=call_original)
        monkeypatch.setattr(owner, name, spy)
        return spy

    return install_spy


def run_on_other_thread(function):
    with ThreadPoolExecutor(1) as executor:
        return executor.submit(function).result()


def is_store_unlocked(store):
    def try_lock():
        if is_acquired := store.lock.acquire(blocking=False):
            store.lock.release()
        return is_acquired

    return run_on_other_thread(try_lock)


def test_propose_applies_no_operation_to_the_live_graph(pipeline, install_spy):
    pipeline.tell("The drill is on the shelf.")
    expected = pipeline.graph.copy()
    apply_spy = install_spy(pipeline.graph, "apply")
    proposal = pipeline.propose(LONG_TEXT)
    assert apply_spy.call_count == 0
    assert (pipeline.graph, pipeline.graph.next_id) == (expected, expected.next_id)
    pipeline.commit(proposal)
    assert apply_spy.call_count == 1
    assert sorted(node.name for node in pipeline.graph.nodes) == sorted([*NAMES, "shelf", "garage"])


def test_each_chunk_is_planned_and_parsed_once(pipeline, install_spy):
    select_spy = install_spy(update_planner, "select_context")
    parse_spy = install_spy(pipeline.models.parser, "parse_utterance")
    pipeline.tell(LONG_TEXT)
    assert select_spy.call_count == parse_spy.call_count == len(split_into_chunks(LONG_TEXT)) > 1


def test_worker_plans_a_confirmed_candidate_once(pipeline, install_spy):
    is_planning, is_committed = threading.Event(), threading.Event()
    select_spy = install_spy(update_planner, "select_context", is_planning.set)
    pipeline.store.add_listener(lambda update: is_committed.set())
    worker, utterance = InferenceWorker(pipeline), UtteranceInput("A vase is on the piano.")
    worker.submit_event(UtteranceEvent("paused", utterance, 1))
    assert is_planning.wait(60) and len(pipeline.graph) == 0
    worker.submit_event(UtteranceEvent("ended", utterance, 1))
    assert is_committed.wait(60)
    worker.stop()
    worker.join()
    assert (select_spy.call_count, len(pipeline.graph)) == (1, 2)


def test_unrelated_change_replans_without_running_the_model(pipeline, install_spy):
    proposal = pipeline.propose("A vase is on the piano.")
    pipeline.store.commit(Update("apply", (AddNode(1, "door"),)))
    select_spy = install_spy(update_planner, "select_context")
    parse_spy = install_spy(pipeline.models.parser, "parse_utterance")
    assert pipeline.commit(proposal).mentioned == (2, 3)
    assert (select_spy.call_count, parse_spy.call_count) == (1, 0)


def test_dialogue_state_change_replans_at_the_same_revision(pipeline):
    pipeline.tell("There is a crate.")
    pipeline.tell("There is a barrel.")
    proposal = pipeline.propose("It is heavy.")
    assert pipeline.tell("There is a crate.").operations == ()
    assert pipeline.commit(proposal).operations == (AddAttribute(1, "heavy"),)


def test_commit_replans_for_a_new_store_with_the_same_revision(pipeline):
    pipeline.store.commit(Update("apply", (AddNode(1, "door"),)))
    proposal, other = pipeline.propose("There is a vase."), Pipeline(models=pipeline.models)
    other.store.commit(Update("apply", (AddNode(1, "door"), AddNode(2, "lamp"))))
    pipeline.reset(other.graph)
    assert pipeline.commit(proposal).mentioned == (3,)


def test_no_model_runs_under_the_store_lock(pipeline, install_spy):
    unlocked_states, models = [], pipeline.models
    spies = [
        install_spy(owner, name, lambda: unlocked_states.append(is_store_unlocked(pipeline.store)))
        for owner, name in (
            (models.encoders, "transcribe_audio"),
            (models.encoders, "encode_image"),
            (models.parser, "fuse_features"),
            (models.parser, "parse_utterance"),
        )
    ]
    samples = synthesize_padded_speech("The bottle is on the table.")
    proposal = pipeline.propose(samples, np.zeros((48, 64, 3), np.uint8))
    pipeline.store.commit(Update("apply", (AddNode(1, "table"),)))  # Changes the prompt.
    assert pipeline.commit(proposal).mentioned == (2, 1)
    assert [spy.call_count for spy in spies] == [1, 1, 1, 2]
    assert unlocked_states == [True] * 5


def test_commit_from_another_thread_during_parsing_restarts_the_plan(pipeline, install_spy):
    edits = [Update("apply", (AddNode(1, "piano"),))]

    def commit_pending_edit():
        if edits:
            run_on_other_thread(lambda: pipeline.store.commit(edits.pop()))

    install_spy(pipeline.models.parser, "parse_utterance", commit_pending_edit)
    assert pipeline.tell("A vase is on the piano.").mentioned == (2, 1)
