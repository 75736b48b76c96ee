"""Indexed lookups of when a fact was stated, denied or removed, and the `statements` table.

Each `db` is the connection that `Store.begin_read_transaction` yields. A store of format 1 has no
statements, and its past facts are not indexed.
"""

import sqlite3
from collections.abc import Iterable
from typing import NamedTuple

from spice_ros.graph import database, tables
from spice_ros.graph.facts import Fact, get_held_id
from spice_ros.graph.predicates import HOLDING_VERBS
from spice_ros.graph.scene_graph import Edge, SceneGraph
from spice_ros.graph.update import Provenance, Update

_CORRECTION_CAUSES = ("undo", "revert", "merge")  # These remove facts that were recorded in error.


class LocationInterval(NamedTuple):
    """The period during which a node was in, on or under a holder, or was held by it."""

    edge: Edge
    holder_name: str  # The holder's last name; it may no longer be in the graph.
    start: Provenance
    end: Provenance | None  # None while the edge is current.


class Statement(NamedTuple):
    """An utterance that repeated or denied a fact."""

    fact: Fact
    is_denial: bool
    source: Provenance


def find_evidence(db: sqlite3.Connection, fact: Fact) -> Provenance | None:
    """Return the latest statement of a current fact, or None if `fact` is not current."""
    if (origin := _find_origin(db, fact)) is None:
        return None
    repetitions = _select_statements(db, False, tables.IS_FACT, *fact)
    return max([_get_provenance(db, origin), *repetitions.values()], key=lambda item: item.time)


def find_denial(db: sqlite3.Connection, fact: Fact) -> Provenance | None:
    """Return the latest denial of `fact`, or None if there is none or `fact` is current."""
    denial = _select_statements(db, True, tables.IS_FACT, *fact).get(fact)
    return denial if denial and _find_origin(db, fact) is None else None


def find_denials(db: sqlite3.Connection, node_id: int) -> dict[Fact, Provenance]:
    """Map each denied fact whose subject is `node_id`, and that is not current, to its denial."""
    denials = _select_statements(db, True, "node = ?", node_id)
    return {fact: source for fact, source in denials.items() if _find_origin(db, fact) is None}


def find_removal(db: sqlite3.Connection, fact: Fact) -> Provenance | None:
    """Return the update that last removed `fact`, or None if it is current or never held.

    A fact that was undone, reverted or merged away does not count as having held.
    """
    if _find_origin(db, fact) is not None:
        return None
    rows = tables.select_rows(db, f"{tables.IS_FACT} AND removed NOT NULL", *fact)
    ends = [end for _, end in _find_intervals(db, rows) if end]
    return max(ends, default=None)


def find_location_history(db: sqlite3.Connection, node_id: int) -> list[LocationInterval]:
    """List the past and current holder edges of `node_id`, oldest first, without undone ones."""
    rows = tables.select_rows(db, "node = ? AND kind = 'edge' AND removed NOT NULL", node_id)
    rows += tables.select_rows(db, "node = ? AND kind = 'edge' AND removed IS NULL", node_id)
    for verb in HOLDING_VERBS:
        rows += tables.select_rows(db, "kind = 'edge' AND target = ? AND value = ?", node_id, verb)
    intervals = []
    for row, end in _find_intervals(db, (row for row in rows if get_held_id(row.fact) == node_id)):
        edge = Edge(row.fact.node, row.fact.value, row.fact.target)
        name = _find_last_name(db, edge.target if edge.source == node_id else edge.source)
        intervals.append(LocationInterval(edge, name, _get_provenance(db, row.origin), end))
    return sorted(intervals, key=lambda interval: (interval.start.revision, interval.edge))


def record_statements(db: sqlite3.Connection, graph: SceneGraph, update: Update) -> None:
    """Record the facts that `update` repeated or denied. `graph` and `db` already include it.

    An update with no operations has no revision. Its statement is filed under the revision that
    asserted the fact (for a denial, the subject's name), and is erased with that revision.
    """
    source = Provenance(
        update.revision, update.time, update.cause, update.transcript, float(update.confidence)
    )
    statements = []
    for is_denial, facts in ((False, update.asserted_facts), (True, update.denied_facts)):
        for fact in facts:
            if fact.node not in graph or (fact.target and fact.target not in graph):
                continue
            origin = _find_origin(db, fact)
            if is_denial != (origin is None):  # The graph contradicts the statement.
                continue
            if not update.operations:
                origin = origin or _find_origin(db, Fact(fact.node, "name", graph[fact.node].name))
                statements.append(Statement(fact, is_denial, source._replace(revision=origin or 0)))
            elif origin != update.revision:
                statements.append(Statement(fact, is_denial, source))
    insert_statements(db, statements)


def insert_statements(
    db: sqlite3.Connection, statements: Iterable[Statement], merge_revision: int | None = None
) -> None:
    db.executemany(
        "INSERT OR REPLACE INTO statements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        ((*fact, is_denial, *source, merge_revision) for fact, is_denial, source in statements),
    )


def retract_statements(db: sqlite3.Connection, revision: int) -> None:
    """Delete the statements of a revision that is being undone or reverted."""
    db.execute("DELETE FROM statements WHERE ? IN (revision, merge_revision)", (revision,))


def erase_statements(
    db: sqlite3.Connection, revision: int, facts: set[Fact], node_ids: set[int]
) -> None:
    """Delete each utterance of `revision`, or about `facts` or `node_ids`, with all of its rows."""
    times = {
        (time,)
        for time, filed_revision, *fact in db.execute(
            "SELECT time, revision, node, kind, value, target FROM statements"
        )
        if filed_revision == revision or Fact(*fact) in facts or node_ids & {fact[0], fact[3]}
    }
    db.executemany("DELETE FROM statements WHERE time = ?", times)


def _find_origin(db: sqlite3.Connection, fact: Fact) -> int | None:
    return tables.select_facts(db, tables.IS_CURRENT_FACT, *fact).get(fact)


def _get_provenance(db: sqlite3.Connection, revision: int) -> Provenance:
    return tables.select_provenance(db, [revision])[revision]


def _select_statements(
    db: sqlite3.Connection, is_denial: bool, condition: str, *parameters: object
) -> dict[Fact, Provenance]:
    """Map each fact that satisfies the SQL `condition` to its latest repetition or denial."""
    if database.get_format_version(db) < 2:
        return {}
    rows = db.execute(
        "SELECT node, kind, value, target, revision, time, cause, transcript, confidence "
        f"FROM statements WHERE {condition} AND is_denial = ? ORDER BY +time",
        (*parameters, is_denial),
    )
    return {Fact(*row[:4]): Provenance(*row[4:]) for row in rows}


def _find_intervals(
    db: sqlite3.Connection, rows: Iterable[tables.FactRow]
) -> Iterable[tuple[tables.FactRow, Provenance | None]]:
    """Yield each assertion with its final removal. An undo restores a fact in a new row."""
    last_rows = {(row.fact, row.origin): row for row in sorted(rows, key=lambda row: row.added)}
    for row in last_rows.values():
        end = _get_provenance(db, row.removed) if row.removed else None
        if not end or end.cause not in _CORRECTION_CAUSES:
            yield row, end


def _find_last_name(db: sqlite3.Connection, node_id: int) -> str:
    condition = "node = ? AND kind = 'name' AND removed"
    rows = tables.select_rows(db, f"{condition} IS NULL", node_id)
    rows = rows or tables.select_rows(db, f"{condition} NOT NULL", node_id)
    return max(rows, key=lambda row: row.added).fact.value
