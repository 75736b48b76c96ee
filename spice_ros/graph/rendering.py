"""Graph rendering with Graphviz."""

import html
import textwrap
import threading
from collections.abc import Mapping, Sequence
from typing import Literal

from spice_ros.graph.formatting import escape_unprintable
from spice_ros.graph.scene_graph import Edge, Node

ChangeType = Literal["added", "changed", "removed"]

MAX_NODES = 1000  # Layout time is quadratic in the node count.
_MAX_LAYERED_SIZE = 80  # Nodes or edges. A larger layered layout is too tall to read.
_GRAPHVIZ_LOCK = threading.Lock()  # Graphviz has global state.


def render_graph(
    nodes: Sequence[Node],
    edges: Sequence[Edge],
    image_format: str,
    changes: Mapping[int | Edge, ChangeType] | None = None,
) -> bytes:
    """Render an image. In SVG, `changes` gives the CSS class of each node ID or edge."""
    import pygraphviz  # Imported lazily, for the start-up time of `spice graph show`.

    changes = changes or {}
    with _GRAPHVIZ_LOCK:
        diagram = pygraphviz.AGraph(directed=True, strict=False, rankdir="LR")
        diagram.graph_attr.update(pad="0.2", ranksep="0.3", nodesep="0.2")
        if image_format == "png":
            diagram.graph_attr.update(size="80,80")  # In inches; bounds the bitmap's memory.
        diagram.node_attr.update(shape="box", style="rounded,filled", fontname="sans-serif")
        diagram.node_attr.update(color="#5b7fa6", fillcolor="#e8f0fa")
        diagram.edge_attr.update(color="#7a8694", fontname="sans-serif", fontsize="11", len="3")
        for node in nodes:
            options = {"label": _format_label(node), "class": changes.get(node.id, "")}
            diagram.add_node(node.id, **options)
        for edge in edges:
            label = f"< {_escape_label(edge.predicate)} >"
            options = {"label": label, "class": changes.get(edge, "")}
            diagram.add_edge(edge.source, edge.target, **options)
        if max(len(nodes), len(edges)) <= _MAX_LAYERED_SIZE:
            return bytes(diagram.draw(format=image_format, prog="dot"))
        diagram.graph_attr.update(mode="sgd", overlap="vpsc", sep="+16", outputorder="edgesfirst")
        # With dot, packing would drop edge labels. The default packmode is far slower than "array".
        diagram.graph_attr.update(pack="24", packmode="array")
        return bytes(diagram.draw(format=image_format, prog="neato"))


def _format_label(node: Node) -> str:
    label = f'{_escape_label(node.name)} <font point-size="10" color="#5a6775">#{node.id}</font>'
    if node.attributes:
        label += f'<br/><font point-size="11">{_escape_label(", ".join(node.attributes))}</font>'
    return f"<{label}>"


def _escape_label(text: str) -> str:
    """Wrap and escape `text` for a Graphviz HTML-like label, including its backslashes."""
    lines = textwrap.wrap(escape_unprintable(text), 30, max_lines=8)
    return "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines)
