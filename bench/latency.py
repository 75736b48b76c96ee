"""Measure the latency from the end of speech to `/scene_graph/updates`, for two graph sizes.

    python bench/latency.py DATA/speech/dialogues.jsonl

Human recordings are streamed in real time, each with its image at 10 Hz.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import psutil
from spice_ros_testing.node_harness import create_temporary_harness
from std_srvs.srv import Trigger

from spice_ros import msg, srv
from spice_ros.datasets.dialogues import read_dialogues
from spice_ros.ros.utils import qos
from spice_ros.settings import load_settings
from spice_ros.speech import SAMPLE_RATE
from spice_ros.speech.audio_files import read_audio
from spice_ros.speech.segmenter import Ended, Segmenter
from spice_ros.speech.vad import WINDOW_SAMPLES
from spice_ros.vision.image_decoding import read_image

PAUSE_S = load_settings().pause_s


def build_graph_json(node_count):
    """Return a tree of `node_count` nodes with a branching factor of 10."""
    node_ids = range(1, node_count + 1)
    nodes = [
        {"id": node_id, "name": f"part {node_id}", "attributes": ["spare"]} for node_id in node_ids
    ]
    edges = [
        {"source": node_id, "predicate": "in", "target": node_id // 10} for node_id in node_ids[9:]
    ]
    return json.dumps({"nodes": nodes, "edges": edges})


def read_audio_to_endpoint(path):
    """Return the silence-padded recording up to its last VAD endpoint, and its utterance count."""
    samples = np.pad(read_audio(path), (SAMPLE_RATE // 2, 2 * SAMPLE_RATE))
    segmenter = Segmenter(PAUSE_S)
    end_offsets = [
        start + WINDOW_SAMPLES
        for start in range(0, len(samples), WINDOW_SAMPLES)
        for event in segmenter.push(samples[start : start + WINDOW_SAMPLES])
        if isinstance(event, Ended)
    ]
    return samples[: end_offsets[-1]], len(end_offsets)


def get_receive_time_s(harness, update):
    return harness.update_times_s[harness.updates.index(update)]


def measure_speech_latency_s(harness, turn):
    """Return the time from the VAD endpoint to the update, then undo the turn's changes."""
    samples, utterance_count = read_audio_to_endpoint(turn.audio)
    silence = np.zeros(SAMPLE_RATE // WINDOW_SAMPLES * WINDOW_SAMPLES, np.float32)
    harness.start_image_stream(read_image(turn.image), 10)
    previous_count = len(harness.get_utterance_updates())
    harness.stream_audio(samples, chunk_size=WINDOW_SAMPLES // 4)
    endpoint_time_s = time.monotonic()
    harness.stream_audio(silence, chunk_size=WINDOW_SAMPLES // 4)
    updates = harness.wait_for_utterances(previous_count + utterance_count)[previous_count:]
    latency_s = get_receive_time_s(harness, updates[-1]) - endpoint_time_s
    for update in updates:
        if update.operations:
            harness.call_service(Trigger, "scene_graph/undo")
    return latency_s


def measure_text_latency_s(harness, turn):
    """Return the latency of typed text, which gets no speculative parsing.

    In consecutive calls, parsing overlaps with the publication of the previous graph.
    """
    start_s = time.monotonic()
    return get_receive_time_s(harness, harness.send_text(turn.text)) - start_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dialogues", type=Path, help="with audio, image and text in each turn")
    parser.add_argument("--limit", type=int, default=40)
    parser.add_argument("--no-locate", action="store_true")
    options = parser.parse_args()
    turns = [dialogue.turns[0] for dialogue in read_dialogues(options.dialogues)][: options.limit]
    with create_temporary_harness() as harness:
        start_s = time.monotonic()
        harness.start_parser(locate=not options.no_locate)
        print(f"start to listening: {time.monotonic() - start_s:.1f} s")
        # Subscribe raw: deserializing large graphs here would compete with the node for CPU.
        harness.node.destroy_subscription(harness.graph_subscription)
        harness.node.create_subscription(
            msg.SceneGraph, "scene_graph", lambda _: None, qos.LATCHED, raw=True
        )
        harness.tell("Hello.")
        for node_count in (10, 10_000):
            harness.call_service(Trigger, "scene_graph/clear")
            graph_json = build_graph_json(node_count)
            assert harness.call_service(srv.Import, "scene_graph/import", json=graph_json).success
            time.sleep(2)
            speech_latencies_s = [measure_speech_latency_s(harness, turn) for turn in turns]
            text_latencies_s = [measure_text_latency_s(harness, turn) for turn in turns]
            median_s, p95_s = np.percentile(speech_latencies_s, [50, 95])
            print(
                f"{node_count} nodes: latency after the {PAUSE_S} s pause: "
                f"median {median_s:.3f} s, p95 {p95_s:.3f} s; with the pause "
                f"{median_s + PAUSE_S:.3f} s and {p95_s + PAUSE_S:.3f} s; "
                f"typed {np.median(text_latencies_s):.3f} s"
            )
        memory_mb = psutil.Process(harness.parser_process.pid).memory_info().rss / 1e6
        print(f"memory: {memory_mb:.0f} MB")


if __name__ == "__main__":
    main()
