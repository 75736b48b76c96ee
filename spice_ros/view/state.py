"""The page's state: one revision's graph with its changes highlighted, and the timeline."""

import zlib
from dataclasses import replace
from functools import lru_cache
from typing import Any

from spice_ros.graph.rendering import MAX_NODES, ChangeType, render_graph
from spice_ros.graph.scene_graph import Edge, Node
from spice_ros.graph.update import Update
from spice_ros.view.feeds import Feed, Snapshot

_MAX_OPERATIONS = 12  # Per timeline entry.


def build_page_state(feed: Feed, revision: int | None = None) -> dict[str, Any]:
    """Return the state at `revision`, or at the latest one if `revision` is None or unavailable."""
    timeline = feed.get_timeline()
    if revision is None or not (after := feed.get_snapshot(revision)):
        revision = timeline.revision
        after = feed.get_snapshot(revision) or Snapshot([], [])
    # A "locate" update directly follows its utterance, whose changes must stay highlighted.
    edits = [item for item in timeline.updates if item.cause != "locate" and item.operations]
    marked = max((edit.revision for edit in edits if edit.revision <= revision), default=revision)
    before = feed.get_snapshot(marked - 1) or after
    return {
        "title": feed.title,
        "revision": revision,
        "first_revision": timeline.first_revision,
        "marked_revision": marked,
        "node_count": len(after.nodes),
        "edge_count": len(after.edges),
        "max_nodes": MAX_NODES,
        "svg": _render_diff(before, after),
        "timeline": [_build_entry(update, timeline.first_revision) for update in timeline.updates],
        "frame": zlib.crc32(feed.frame),
    }


def _render_diff(before: Snapshot, after: Snapshot) -> str:
    """Render `after` as SVG, including the nodes and edges removed since `before`."""
    old = {node.id: replace(node, location=None) for node in before.nodes}
    new = {node.id: replace(node, location=None) for node in after.nodes}
    old_edges, new_edges = set(before.edges), set(after.edges)
    changes: dict[int | Edge, ChangeType] = {}
    changes.update((key, "changed") for key in old.keys() & new if old[key] != new[key])
    changes.update((key, "added") for key in (new.keys() - old) | (new_edges - old_edges))
    changes.update((key, "removed") for key in (old.keys() - new) | (old_edges - new_edges))

    nodes = old | new
    affected = set(changes).union(*((edge.source, edge.target) for edge in old_edges ^ new_edges))
    visible = set(sorted(nodes, key=lambda node_id: (node_id in affected, node_id))[-MAX_NODES:])
    edges = [edge for edge in old_edges | new_edges if {edge.source, edge.target} <= visible]
    visible_nodes = tuple(nodes[node_id] for node_id in sorted(visible))
    return _render_svg(visible_nodes, tuple(sorted(edges)), frozenset(changes.items()))


@lru_cache(maxsize=1)  # A new frame or location changes the state, but not the SVG.
def _render_svg(
    nodes: tuple[Node, ...],
    edges: tuple[Edge, ...],
    changes: frozenset[tuple[int | Edge, ChangeType]],
) -> str:
    return render_graph(nodes, edges, "svg", dict(changes)).decode()


def _build_entry(update: Update, first_revision: int) -> dict[str, Any]:
    lines = [str(operation) for operation in update.operations[:_MAX_OPERATIONS]]
    if (omitted_count := len(update.operations) - len(lines)) > 0:
        lines.append(f"and {omitted_count} more")
    lines += (f"{operation} withheld" for operation in update.withheld[:_MAX_OPERATIONS])
    is_stored = bool(update.operations) or update.cause == "erase"
    return {
        "revision": update.revision,
        "time": update.time,
        "cause": update.cause,
        "transcript": update.transcript,
        "changed": is_stored or update.revision < first_revision,
        "operations": lines,
    }
