"""Plain-text formatting of graphs, updates and query results."""

from datetime import datetime

from spice_ros.graph.operations import Location
from spice_ros.graph.query import QueryResult
from spice_ros.graph.scene_graph import Node, SceneGraph
from spice_ros.graph.update import Provenance, Update

_SKIP_REASONS = {
    "revert": "skipped: a later revision conflicts",
    "merge": "skipped: it conflicts with the kept node",
}


def format_graph(graph: SceneGraph) -> str:
    """Format one line for each node, followed by one for each outgoing edge."""
    lines = []
    for node in graph.nodes:
        lines.append(_format_node(node))
        for _, predicate, target in sorted(graph.edges_from(node.id)):
            lines.append(f"    {predicate} -> {graph[target].name} #{target}")
    return _join_escaped(lines or ["(empty graph)"])


def format_update(update: Update, in_history: bool = False) -> str:
    """Format the transcript or cause, followed by one line for each operation and each reply."""
    is_stored = update.operations or update.cause in ("undo", "erase") or in_history
    heading = _format_cause(update)
    if in_history:
        heading = f"{datetime.fromtimestamp(update.time):%Y-%m-%d %H:%M:%S} {heading}"
    if is_stored:
        heading = f"[{update.revision}] {heading}"
    elif not update.answers:
        heading += " (no change)"
    lines = [heading]
    lines += (f"    {operation}" for operation in update.operations)
    reason = _SKIP_REASONS.get(update.cause, "withheld: low confidence")
    lines += (f"    {operation} ({reason})" for operation in update.withheld)
    lines += (f"    answer: {answer.text}" for answer in update.answers)
    if update.clarification:
        lines.append(f"    asks: {update.clarification}")
    return _join_escaped(lines)


def format_query_result(result: QueryResult) -> str:
    lines = []
    for match in result.matches:
        places = (f", {place.predicate} {place.node.name}" for place in match.places)
        lines.append(_format_node(match.node, "".join(places)))
        facts: dict[Provenance, list[str]] = {}
        for item in match.evidence:
            facts.setdefault(item.source, []).append(item.fact)
        for source, texts in sorted(facts.items()):
            lines.append(f"    [{source.revision}] {_format_cause(source)}: {'; '.join(texts)}")
    if omitted_count := result.total - len(result.matches):
        lines.append(f"... and {omitted_count} more")
    return _join_escaped(lines or ["(nothing found)"])


def _format_cause(update: Update | Provenance) -> str:
    return f'"{update.transcript}"' if update.transcript else update.cause


def _format_node(node: Node, places: str = "") -> str:
    attributes = f" [{', '.join(node.attributes)}]" if node.attributes else ""
    details = _format_location(node.location) if node.location else []
    if node.pose:
        details.append(f"pose ({_format_point(node.pose.position)}) in {node.pose.frame_id}")
    if node.aliases:
        details.append(f"aliases ({', '.join(node.aliases)})")
    if node.is_room:
        details.append("room")
    if node.is_locked:
        details.append("locked")
    return "  ".join([f"{node.name} #{node.id}{attributes}{places}", *details])


def _format_location(location: Location) -> list[str]:
    parts = []
    if location.has_box:
        parts.append(f"box ({', '.join(f'{value:.0f}' for value in location.box)})")
    if location.point:
        parts.append(f"at ({_format_point(location.point)}) in {location.point_frame_id}")
    return parts


def _format_point(point: tuple[float, float, float]) -> str:
    return ", ".join(f"{value:.2f}" for value in point)


def escape_unprintable(text: str) -> str:
    """Escape control characters, so that user text cannot inject lines or terminal sequences."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def _join_escaped(lines: list[str]) -> str:
    return "\n".join(map(escape_unprintable, lines))
