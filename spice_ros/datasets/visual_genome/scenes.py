"""Stream Visual Genome's scene graphs, and clean them as in appendix D of the paper."""

from collections.abc import Container, Iterator
from pathlib import Path

import ijson
from pydantic import BaseModel, ValidationError

from spice_ros.datasets.dialogues import format_validation_error
from spice_ros.datasets.sentence_encoder import SimilarityFunction
from spice_ros.datasets.visual_genome import terms
from spice_ros.errors import SpiceError
from spice_ros.graph.operations import AddEdge, AddNode
from spice_ros.graph.scene_graph import SceneGraph

DUPLICATE_IOU_THRESHOLD = 0.5
DUPLICATE_SIMILARITY_THRESHOLD = 0.7
MIN_GRAPH_SIZE = 4

Term = tuple[str, str]  # (category, text); the category is "name", "attribute" or "predicate".


class ObjectRecord(BaseModel):
    object_id: int
    names: list[str]
    attributes: list[str] = []
    x: float
    y: float
    w: float
    h: float

    def compute_iou(self, other: "ObjectRecord") -> float:
        width = min(self.x + self.w, other.x + other.w) - max(self.x, other.x)
        height = min(self.y + self.h, other.y + other.h) - max(self.y, other.y)
        overlap = max(width, 0) * max(height, 0)
        return overlap / (self.w * self.h + other.w * other.h - overlap) if overlap else 0.0


class RelationshipRecord(BaseModel):
    subject_id: int
    predicate: str
    object_id: int


class SceneRecord(BaseModel):
    image_id: int
    objects: list[ObjectRecord]
    relationships: list[RelationshipRecord]


def read_scenes(path: Path) -> Iterator[SceneRecord]:
    """Yield the scenes of `scene_graphs.json`, with one in memory at a time."""
    number = 0
    with path.open("rb") as file:
        file.seek(3 if file.read(3) == "\N{BYTE ORDER MARK}".encode() else 0)
        try:
            for record in ijson.items(file, "item", use_float=True):
                number += 1
                yield SceneRecord.model_validate(record)
        except ValidationError as error:
            raise SpiceError(f"{path}, scene {number}: {format_validation_error(error)}") from None
        except ijson.JSONError:
            raise SpiceError(f"{path} is not UTF-8 JSON at scene {number + 1}") from None
    if not number:
        raise SpiceError(f"{path} is not a list of Visual Genome scene graphs")


def clean_scene(scene: SceneRecord, similarity: SimilarityFunction) -> SceneGraph:
    """Normalize the terms, and merge objects that have overlapping boxes and similar names."""
    objects: dict[int, ObjectRecord] = {}  # By node id.
    node_ids: dict[int, int] = {}  # By Visual Genome object id.
    for record in scene.objects:
        parsed_names = map(terms.parse_name, record.names)
        name, attributes = next((parsed for parsed in parsed_names if parsed[0]), ("", []))
        if not name:
            continue
        attributes += [t for label in record.attributes for t in terms.parse_attributes(label)]
        for node_id, other in objects.items():
            overlaps = record.compute_iou(other) > DUPLICATE_IOU_THRESHOLD
            if overlaps and similarity(name, other.names[0]) > DUPLICATE_SIMILARITY_THRESHOLD:
                other.attributes += attributes
                node_ids[record.object_id] = node_id
                break
        else:
            node_id = node_ids[record.object_id] = len(objects) + 1
            objects[node_id] = record.model_copy(update={"names": [name], "attributes": attributes})
    graph = SceneGraph()
    for node_id, record in objects.items():
        graph.apply([AddNode(node_id, record.names[0], terms.merge_attributes(record.attributes))])
    for relation in scene.relationships:
        source, target = node_ids.get(relation.subject_id), node_ids.get(relation.object_id)
        predicate = terms.parse_predicate(relation.predicate)
        if predicate == "of":  # Possession is a `have` edge from the owner.
            source, predicate, target = target, "have", source
        if source and target and predicate and source != target:
            graph.apply([AddEdge(source, predicate, target)])
    return graph


def iterate_terms(graph: SceneGraph) -> Iterator[Term]:
    for node in graph.nodes:
        yield "name", node.name
        yield from (("attribute", attribute) for attribute in node.attributes)
    yield from (("predicate", edge.predicate) for edge in graph.edges)


def restrict_to_terms(graph: SceneGraph, allowed_terms: Container[Term]) -> SceneGraph:
    subgraph = SceneGraph()
    for node in graph.nodes:
        if ("name", node.name) in allowed_terms:
            attributes = (term for term in node.attributes if ("attribute", term) in allowed_terms)
            subgraph.apply([AddNode(node.id, node.name, tuple(attributes))])
    for source, predicate, target in graph.edges:
        if source in subgraph and target in subgraph and ("predicate", predicate) in allowed_terms:
            subgraph.apply([AddEdge(source, predicate, target)])
    return subgraph


def is_large_enough(graph: SceneGraph) -> bool:
    """Require `MIN_GRAPH_SIZE` nodes and edges, plus one of each for every duplicate name."""
    duplicate_count = len(graph) - len({node.name for node in graph.nodes})
    return min(len(graph), len(graph.edges)) >= MIN_GRAPH_SIZE + duplicate_count
