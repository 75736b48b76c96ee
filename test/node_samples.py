"""Sample inputs and helpers for tests of the running node."""

import numpy as np
from audio_samples import SAMPLE_RATE, synthesize_speech

from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.store import Store

CUP_SENTENCE = "There is a red cup on the table."
BOOK_SENTENCE = "A blue book is under the chair."
KITCHEN_GRAPH = {
    "nodes": [{"id": 1, "name": "kitchen"}, {"id": 2, "name": "sink"}],
    "edges": [{"source": 2, "predicate": "in", "target": 1}],
}


def synthesize_utterance(text, silence_s=1.0):
    """Return deterministic speech with 0.2 s of padding at each end, then `silence_s` of zeros."""
    padding = (SAMPLE_RATE // 5, int(SAMPLE_RATE * (0.2 + silence_s)))
    return np.pad(synthesize_speech(text), padding)


def read_stored_graph(harness):
    with Store(harness.store_path, read_only=True) as store:
        return store.graph


def replay_updates(updates):
    graph = SceneGraph()
    for update in updates:
        graph.apply(update.operations)
    return graph


def wait_for_consistent_graph(harness, update_count):
    """Return the graph after `update_count` updates; the topics and the store must agree on it."""
    harness.wait_until(lambda: len(harness.updates) >= update_count, f"{update_count} updates")
    replayed_graph = replay_updates(harness.updates)
    assert harness.wait_for_graph() == replayed_graph == read_stored_graph(harness)
    return replayed_graph
