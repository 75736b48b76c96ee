"""Measure the intent model's latency for an action and an utterance, and its training time.

python bench/intent.py DATA/alfred/valid_seen.jsonl.gz [--train .../train.jsonl.gz]

It also reports frame accuracy as in the node, with no list of candidate frames.
"""

import argparse
import gc
import time
from pathlib import Path

import numpy as np

from spice_ros.graph.operations import AddNode
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.intent.domain import load_domain, train_domain
from spice_ros.intent.episode_readers import read_episodes
from spice_ros.intent.episodes import collect_annotated_steps
from spice_ros.intent.intent_tracker import IntentTracker


def print_latency(label: str, durations_s: list[float], target_ms: int) -> None:
    median_ms, p95_ms = np.percentile(durations_s, [50, 95]) * 1000
    print(f"{label}: median {median_ms:.1f} ms, p95 {p95_ms:.1f} ms (target {target_ms})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("episodes", type=Path)
    parser.add_argument("--every", type=int, default=1, help="use only every Nth episode")
    parser.add_argument("--train", type=Path, help="also time training on these episodes")
    options = parser.parse_args()

    domain, episodes = load_domain(), read_episodes(options.episodes)[:: options.every]
    gc.freeze()  # As the node does.
    action_durations_s, utterance_durations_s = [], []
    correct_count = rejected_count = 0
    for episode in episodes:
        tracker, graph, observed_count = IntentTracker([domain]), SceneGraph(), 0
        graph.apply(AddNode(node_id, name) for node_id, name in enumerate(episode.objects, 1))
        for step in collect_annotated_steps(episode):
            for action in step.previous_actions[observed_count:]:
                start_s = time.perf_counter()
                tracker.observe_action(action)
                action_durations_s.append(time.perf_counter() - start_s)
            observed_count = len(step.previous_actions)
            for text in step.utterances:
                start_s = time.perf_counter()
                instruction = tracker.interpret_utterance(text, graph)
                utterance_durations_s.append(time.perf_counter() - start_s)
                if instruction is None:
                    rejected_count += 1
                elif instruction.frame == step.frame:
                    correct_count += 1

    print_latency("action", action_durations_s, target_ms=10)
    print_latency("utterance", utterance_durations_s, target_ms=20)
    utterance_count = len(utterance_durations_s)
    print(
        f"{utterance_count} utterances: {correct_count / utterance_count:.1%} exact match, "
        f"{rejected_count / utterance_count:.1%} with no frame"
    )
    if options.train:
        start_s = time.perf_counter()
        train_domain("bench", read_episodes(options.train))
        print(f"training: {time.perf_counter() - start_s:.0f} s (target 120)")


if __name__ == "__main__":
    main()
