"""Enforcement of `Node.is_locked`."""

from collections.abc import Iterable

from spice_ros.graph import operations as ops
from spice_ros.graph.containment import POSSESSION
from spice_ros.graph.predicates import HOLDING_VERBS
from spice_ros.graph.scene_graph import OperationError, SceneGraph
from spice_ros.graph.update import Update

_RESTRICTED_CAUSES = ("speech", "text", "locate")


class LockedNodeError(OperationError):
    """Speech, text or the detector would change a locked node."""


def find_locked_ids(graph: SceneGraph, operations: Iterable[ops.Operation]) -> list[int]:
    """Find the locked nodes that `operations` would change. No-ops are ignored.

    An edge changes the node whose position it gives: its source, or its target if the predicate is
    "have", "hold", "carry" or "contain". Putting something in a locked room is therefore allowed.

    Args:
        graph: The graph before the operations. It is not mutated.
        operations: The operations.

    Returns:
        The IDs, sorted.

    Raises:
        OperationError: The graph has a locked node, and an operation is invalid.
    """
    if not (locked_ids := graph.index.by_property.get("is_locked")):
        return []
    inverse = graph.preview(()).apply(operations)
    return sorted(locked_ids.intersection(map(_get_changed_id, inverse)))


def check_locks(graph: SceneGraph, update: Update) -> None:
    """Raise `LockedNodeError` if `update` may not be applied to `graph`."""
    if update.cause in _RESTRICTED_CAUSES and (ids := find_locked_ids(graph, update.operations)):
        raise LockedNodeError(
            f"{graph[ids[0]].name} #{ids[0]} is locked, so the update was not applied; "
            f"unlock it with `spice graph lock --unlock {ids[0]}`"
        )


def _get_changed_id(operation: ops.Operation) -> int:
    if isinstance(operation, ops.AddEdge | ops.RemoveEdge):
        is_reversed = operation.predicate in (POSSESSION, *HOLDING_VERBS)
        return operation.target if is_reversed else operation.source
    return operation.id
