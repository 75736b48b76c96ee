"""Score intent models on requests and non-requests, given as text with a known graph.

python bench/robot_requests.py [--models robot,alfred] [--lines FILE] [--errors]
"""

import argparse
from pathlib import Path

import yaml

from spice_ros.graph.operations import AddEdge, AddNode
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.intent.domain import load_domain
from spice_ros.intent.intent_tracker import IntentTracker
from spice_ros.intent.semantic_frames import parse_frame
from spice_ros.runtime.file_io import read_numbered_lines


def build_graph(cases: dict) -> SceneGraph:
    graph = SceneGraph()
    for node_id, description in cases["nodes"].items():
        name, *attributes = description.split(", ")
        graph.apply([AddNode(node_id, name, tuple(attributes))])
    for source, predicate, target in map(str.split, cases["edges"]):
        graph.apply([AddEdge(int(source), predicate, int(target))])
    return graph


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", default="robot", help="as the intent_models setting")
    parser.add_argument("--cases", type=Path, default=Path(__file__).with_suffix(".yaml"))
    parser.add_argument("--lines", type=Path, help="a text file that replaces the non-requests")
    parser.add_argument("--errors", action="store_true", help="print each wrong result")
    options = parser.parse_args()

    cases = yaml.safe_load(options.cases.read_text())
    graph = build_graph(cases)
    tracker = IntentTracker([load_domain(source) for source in options.models.split(",")])
    frame_count = node_count = exact_count = missed_count = 0
    for text, label in cases["requests"].items():
        expected, actual = parse_frame(label), tracker.interpret_utterance(text, graph)
        expected_nodes = {role: int(node_id) for role, node_id in expected.roles}
        is_frame_correct = bool(actual and actual.frame.signature == expected.signature)
        is_exact = is_frame_correct and actual.nodes == expected_nodes
        frame_count += is_frame_correct
        node_count += bool(actual and {*actual.nodes.values()} == {*expected_nodes.values()})
        exact_count += is_exact
        missed_count += actual is None
        if options.errors and not is_exact:
            print(f"{text} -> {actual and f'{actual.frame} {actual.nodes}'}")
    print(
        f"{len(cases['requests'])} requests: {frame_count} right frames, {node_count} right node "
        f"sets, {exact_count} with both, {missed_count} with no instruction"
    )

    lines = cases["non_requests"]
    if options.lines:
        lines = [line for _, line in read_numbered_lines(options.lines)]
    recent_ids = [min(graph.ids)]  # Gives pronouns a referent, which is the harder condition.
    results = (tracker.interpret_utterance(line, graph, recent_ids) for line in lines)
    instructions = list(filter(None, results))
    for instruction in instructions if options.errors else ():
        print(f"{instruction.text} -> {instruction.frame} in {instruction.domain}")
    print(f"{len(lines)} non-requests: {len(instructions)} false instructions")


if __name__ == "__main__":
    main()
