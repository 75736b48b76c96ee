"""Conversion between graphs and GraphML, in which lists and objects are JSON strings."""

import io
import json
import re
from dataclasses import asdict
from typing import Any

import networkx as nx

from spice_ros.errors import SpiceError
from spice_ros.graph.scene_graph import SceneGraph

_INVALID_XML_PATTERN = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def encode_graphml(graph: SceneGraph) -> bytes:
    nx_graph: nx.MultiDiGraph[int] = nx.MultiDiGraph()
    for node in graph.nodes:
        fields = [
            ("attributes", node.attributes),
            ("location", node.location),
            *node.properties.items(),
        ]
        data = {
            key: value if value is True else json.dumps(value, ensure_ascii=False, default=asdict)
            for key, value in fields
            if value is not None
        }
        nx_graph.add_node(node.id, name=_escape_invalid(node.name), **data)
    for index, (source, predicate, target) in enumerate(graph.edges):
        nx_graph.add_edge(source, target, f"e{index}", predicate=_escape_invalid(predicate))
    file = io.BytesIO()
    nx.write_graphml(nx_graph, file)
    return file.getvalue()


def decode_graphml(text: str) -> dict[str, Any]:
    """Convert GraphML to unvalidated node-link data.

    Raises:
        SpiceError: `text` is not GraphML, or its graph is undirected.
    """
    try:
        nx_graph = nx.parse_graphml(text)
    except (nx.NetworkXError, SyntaxError, ValueError, KeyError, RecursionError) as error:
        raise SpiceError(f"not valid GraphML: {error!s:.200}") from None
    if not nx_graph.is_directed():
        raise SpiceError('the GraphML graph is undirected, expected edgedefault="directed"')
    return {
        "nodes": [{**data, "id": node_id} for node_id, data in nx_graph.nodes(data=True)],
        "edges": [
            {**data, "source": source, "target": target}
            for source, target, data in nx_graph.edges(data=True)
        ],
    }


def _escape_invalid(text: str) -> str:
    return _INVALID_XML_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)
