"""Read FACTUAL's captions, and convert them to graphs and dialogues."""

import csv
import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from spice_ros.datasets.dialogues import Dialogue, Turn
from spice_ros.datasets.graph_diff import convert_graph_diff_to_claims
from spice_ros.errors import SpiceError
from spice_ros.graph.operations import AddAttribute, AddEdge, AddNode, RemoveEdge
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.parser.notation import format_program

COLUMNS = ("image_id", "region_id", "caption", "scene_graph")


@dataclass(frozen=True)
class Caption:
    id: str  # "IMAGE_ID-REGION_ID"
    image_id: str
    text: str
    facts: tuple[tuple[str, ...], ...]  # (name,), (name, "is", attribute) or an edge, without `v:`.

    def build_graph(self) -> SceneGraph:
        graph, node_ids = SceneGraph(), dict[str, int]()

        def get_or_add_node(label: str) -> int:
            if label not in node_ids:
                node_ids[label] = graph.next_id
                graph.apply([AddNode(node_ids[label], re.sub(r":\d+$", "", label))])
            return node_ids[label]

        labels_by_fact = (fact[:1] if "is" in fact[1:2] else fact[::2] for fact in self.facts)
        for label in sorted({label for labels in labels_by_fact for label in labels}):
            get_or_add_node(label)
        for subject, predicate, value in (fact for fact in self.facts if len(fact) == 3):
            if predicate == "is":
                owner = self._find_attribute_owner(subject, value)
                graph.apply([AddAttribute(get_or_add_node(owner), value)])
            else:
                target = f"{subject}:99" if value == subject else value
                graph.apply([AddEdge(get_or_add_node(subject), predicate, get_or_add_node(target))])
        return graph

    def _find_attribute_owner(self, label: str, attribute: str) -> str:
        """Return `label`, or the label of the second node that a self-loop is split into.

        FACTUAL annotates "a black cow behind a brown cow" as one node with a self-loop.
        """
        has_loop = any(fact[0] == fact[-1] == label and len(fact) == 3 for fact in self.facts)
        match = re.search(rf"\b{re.escape(label)}\b.*\b{re.escape(attribute)}\b.*", self.text)
        return f"{label}:99" if has_loop and match and match[0].count(label) > 1 else label


def read_captions(path: Path) -> Iterator[Caption]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = csv.DictReader(file)
        try:
            for row in rows:
                if missing := [column for column in COLUMNS if not row.get(column)]:
                    raise SpiceError(f"{path}, line {rows.line_num}: no {', '.join(missing)}")
                facts = tuple(
                    tuple(re.sub(r"^p?v:", "", part.strip()) for part in fact.split(","))
                    for fact in re.findall(r"\(([^()]*)\)", row["scene_graph"])
                )
                if not facts or any(len(fact) not in (1, 3) or not all(fact) for fact in facts):
                    raise SpiceError(f"{path}, line {rows.line_num}: not a FACTUAL scene graph")
                text = re.sub(r" (?='s\b|n't\b|[,.])", "", row["caption"])
                yield Caption(f"{row['image_id']}-{row['region_id']}", row["image_id"], text, facts)
        except (UnicodeDecodeError, csv.Error) as error:
            raise SpiceError(f"{path} is not a UTF-8 CSV file: {error}") from None


def convert_caption_to_dialogue(caption: Caption, image: Path | None = None) -> Dialogue:
    """Return a one-turn dialogue with an empty context, labeled with a program."""
    claims, _ = convert_graph_diff_to_claims(SceneGraph(), caption.build_graph(), caption.text)
    turn = Turn(caption.text, image=image, program=format_program(claims))
    return Dialogue(caption.id, turns=(turn,))


def sample_subgraph(graph: SceneGraph, rng: random.Random) -> SceneGraph:
    """Return a random proper subgraph of `graph`, as the context of a context pair."""
    subgraph = SceneGraph()
    for node in rng.sample(graph.nodes, rng.randint(1, len(graph))):
        attributes = tuple(term for term in node.attributes if rng.random() < 0.5)
        subgraph.apply([AddNode(node.id, node.name, attributes)])
    edges = [edge for edge in graph.edges if edge.source in subgraph and edge.target in subgraph]
    subgraph.apply(AddEdge(*edge) for edge in edges if rng.random() < 0.4)
    if subgraph == graph and subgraph.edges:
        subgraph.apply([RemoveEdge(*rng.choice(subgraph.edges))])
    return SceneGraph() if subgraph == graph else subgraph
