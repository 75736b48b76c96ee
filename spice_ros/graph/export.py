"""Graph export as networkx node-link JSON, GraphML, SVG and PNG."""

import json
from collections.abc import Callable
from functools import partial

from spice_ros.errors import SpiceError
from spice_ros.graph import rendering
from spice_ros.graph.scene_graph import SceneGraph


def encode_json(graph: SceneGraph) -> bytes:
    """Encode the node-link form, which `networkx.node_link_graph` and `spice graph import` read."""
    data = graph.to_json()
    edges = [{**edge, "key": edge["predicate"]} for edge in data["edges"]]
    # networkx reads "links" before version 3.6, and "edges" from that version.
    data.update(directed=True, multigraph=True, graph={}, edges=edges, links=edges)
    encode = json.JSONEncoder(ensure_ascii=False).encode
    members = []
    for key, value in data.items():  # One line for each node and edge.
        is_list = isinstance(value, list)
        text = "[\n" + ",\n".join(map(encode, value)) + "\n]" if is_list else encode(value)
        members.append(f'"{key}": {text}')
    return ("{" + ",\n".join(members) + "}\n").encode()


def encode_graphml(graph: SceneGraph) -> bytes:
    from spice_ros.graph import graphml  # Imported lazily, as it loads networkx.

    return graphml.encode_graphml(graph)


def encode_image(graph: SceneGraph, image_format: str) -> bytes:
    if len(graph) > rendering.MAX_NODES:
        raise SpiceError(
            f"an image is limited to {rendering.MAX_NODES} nodes, but the graph has {len(graph)}: "
            "export it as GraphML or JSON"
        )
    return rendering.render_graph(graph.nodes, graph.edges, image_format)


ENCODERS: dict[str, Callable[[SceneGraph], bytes]] = {
    ".json": encode_json,
    ".graphml": encode_graphml,
    ".svg": partial(encode_image, image_format="svg"),
    ".png": partial(encode_image, image_format="png"),
}
