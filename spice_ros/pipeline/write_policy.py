"""Decide which utterances may change the graph, and how confident the parser must be."""

from collections.abc import Iterable

from spice_ros.graph import operations as ops
from spice_ros.graph.containment import find_holder_edges
from spice_ros.graph.predicates import is_containment_predicate
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.update import Cause
from spice_ros.settings import Settings

# A destructive change needs a confidence of `withhold_below` to this power.
DESTRUCTIVE_EXPONENT = 0.5
# Below this probability that a sentence states anything, a withheld update is not asked about.
MIN_CLARIFICATION_PROBABILITY = 0.97

_DESTRUCTIVE_TYPES = (ops.RemoveNode, ops.RemoveAttribute, ops.RemoveEdge, ops.RenameNode)


def is_addressed(settings: Settings, cause: Cause, has_wake_phrase: bool) -> bool:
    """Return whether an utterance counts as addressed to the robot. Typed text always does."""
    mode = settings.effective_mode
    needs_wake_phrase = mode == "addressed" or (mode == "read_only" and bool(settings.wake_phrase))
    return cause == "text" or has_wake_phrase or not needs_wake_phrase


def is_destructive(operations: Iterable[ops.Operation], graph: SceneGraph) -> bool:
    """Return whether `operations` remove, rename or move anything in `graph`."""
    return any(isinstance(op, _DESTRUCTIVE_TYPES) or _is_new_holder(op, graph) for op in operations)


def compute_required_confidence(withhold_below: float, is_destructive: bool) -> float:
    return withhold_below**DESTRUCTIVE_EXPONENT if is_destructive else withhold_below


def _is_new_holder(operation: ops.Operation, graph: SceneGraph) -> bool:
    """Return whether `operation` gives a holder to a node that has one."""
    return (
        isinstance(operation, ops.AddEdge)
        and is_containment_predicate(operation.predicate)
        and bool(find_holder_edges(graph, operation.source))
    )
