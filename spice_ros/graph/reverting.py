"""Planning the reversal of one revision, given the revisions that followed it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spice_ros.graph.facts import Fact, build_operations, get_held_id
from spice_ros.graph.operations import Operation
from spice_ros.graph.predicates import is_invalidated_by_move, is_spatial_predicate
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.tables import FactRow

_SINGLE_VALUED_KINDS = ("name", "location", "pose")


@dataclass(frozen=True)
class RevertPlan:
    operations: tuple[Operation, ...]
    skipped: tuple[Operation, ...]  # These conflict with a later revision.
    origins: dict[Fact, int]  # The restored facts, and the revisions that asserted them.


def plan_revert(graph: SceneGraph, rows: Sequence[FactRow], revision: int) -> RevertPlan:
    """Remove what `revision` added and restore what it removed. A later revision takes precedence.

    Args:
        graph: The current graph.
        rows: The current rows of the `facts` table, and those that `revision` added or removed.
        revision: The revision to revert.
    """
    current = {row.fact: row.origin for row in rows if row.removed is None}
    added = {row.fact: row.origin for row in rows if row.added == revision}
    removed = {row.fact: row.origin for row in rows if row.removed == revision}
    deleted = {fact for fact, origin in added.items() if current.get(fact) == origin}
    retained = {fact: origin for fact, origin in current.items() if fact not in deleted}

    # A node stays if another revision has a fact about it. A detection is not such a fact.
    renamed_ids = {fact.node for fact in removed if fact.kind == "name"}
    used_ids = {id_ for fact in retained if fact.kind != "location" for id_ in fact.node_ids}
    used_ids -= renamed_ids
    used_names = {fact for fact in deleted if fact.kind == "name" and fact.node in used_ids}
    deleted -= used_names
    retained.update((name, current[name]) for name in used_names)

    restored = select_restorable_facts(removed, added, retained, deleted, revision)
    conflicts = removed.keys() - current.keys() - restored.keys()
    conflict_ids = {fact.node for fact in conflicts if fact.kind == "name"}
    used_names.update(f for f in added if f.kind == "name" and f.node in conflict_ids)

    def get_aliases(node_id: int) -> tuple[str, ...]:
        return graph[node_id].aliases if node_id in graph else ()

    return RevertPlan(
        build_operations(restored.keys(), deleted, get_aliases),
        build_operations(conflicts, used_names, get_aliases),
        restored,
    )


def select_restorable_facts(
    removed: Mapping[Fact, int],
    added: Mapping[Fact, int],
    retained: Mapping[Fact, int],
    deleted: set[Fact],
    revision: int,
) -> dict[Fact, int]:
    """Select the `removed` facts of `revision` that no later revision has superseded.

    Each mapping gives the revision that asserted each fact.

    Args:
        removed: The candidates, which `revision` removed.
        added: The facts that `revision` added.
        retained: The current facts that stay.
        deleted: The current facts that are being removed.
        revision: The revision.
    """
    occupied = {(fact.node, fact.kind) for fact in retained if fact.kind in _SINGLE_VALUED_KINDS}
    # A replacement that was itself replaced or removed, as in a count that went 3, 2, 1.
    occupied.update(
        (fact.node, fact.kind)
        for fact in added
        if fact.kind in ("name", "attribute") and fact not in deleted
    )
    moved_ids = {get_held_id(fact) for fact, origin in retained.items() if origin > revision}
    moved_ids.discard(None)
    candidates = [f for f in removed if f not in retained and (f.node, f.kind) not in occupied]
    node_ids = {fact.node for fact in (*retained, *candidates) if fact.kind == "name"}

    def is_outdated(fact: Fact) -> bool:
        return fact.kind == "edge" and (
            (fact.node in moved_ids and is_spatial_predicate(fact.value))
            or (fact.target in moved_ids and is_invalidated_by_move(fact.value))
        )

    return {
        fact: removed[fact]
        for fact in candidates
        if node_ids.issuperset(fact.node_ids) and not is_outdated(fact)
    }
