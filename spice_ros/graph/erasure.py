"""Rewriting the history so that one revision's transcript and facts never appear in it."""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from spice_ros.errors import SpiceError
from spice_ros.graph import evidence, tables
from spice_ros.graph.facts import Fact, build_operations
from spice_ros.graph.morphology import stem_word
from spice_ros.graph.operations import Operation
from spice_ros.graph.reverting import select_restorable_facts
from spice_ros.graph.tables import FactRow
from spice_ros.graph.update import Provenance, Update

_PLACEHOLDER_NAME = "thing"
_RESTORED_CAUSES = ("import", "apply")  # Their facts return if the erased revision removed them.


class _History:
    """Rows of the `facts` table, indexed by revision and by node."""

    def __init__(self, rows: Iterable[FactRow], first_revision: int) -> None:
        self.added: dict[int, set[Fact]] = defaultdict(set)
        self.removed: dict[int, set[Fact]] = defaultdict(set)
        self._alias_rows: dict[int, list[FactRow]] = defaultdict(list)
        for row in rows:
            # The operations of `first_revision` are a snapshot of all earlier facts.
            self.added[max(row.added, first_revision)].add(row.fact)
            if row.removed:
                self.removed[row.removed].add(row.fact)
            if row.fact.kind == "alias":
                self._alias_rows[row.fact.node].append(row)

    def build_operations(
        self, revision: int, restored: Iterable[Fact]
    ) -> tuple[tuple[Operation, ...], tuple[Operation, ...]]:
        """Return the operations of `revision`, and their inverse without the `restored` facts."""
        added, removed = self.added[revision], self.removed[revision]
        added, removed = added - removed, removed - added
        return (
            build_operations(added, removed, partial(self.get_aliases, revision - 1)),
            build_operations(
                removed.difference(restored), added, partial(self.get_aliases, revision)
            ),
        )

    def get_aliases(self, revision: int, node_id: int) -> list[str]:
        return [row.fact.value for row in self._alias_rows[node_id] if row.is_current_at(revision)]


@dataclass(frozen=True)
class Erasure:
    """The erasure of `revision`.

    Attributes:
        revision: The erased revision.
        operations: The change to the current graph. It contains erased terms: do not store it.
        old_rows: The `facts` table before the erasure.
        new_rows: The `facts` table after it.
        restored: The imported facts that `revision` had removed, and that return.
    """

    revision: int
    operations: tuple[Operation, ...]
    old_rows: list[FactRow]
    new_rows: list[FactRow]
    restored: set[Fact]

    def write_tables(self, db: sqlite3.Connection, update: Update) -> None:
        """Rewrite the tables, and insert `update`, the erasure's own revision."""
        first_revision = tables.select_state(db, "first_revision")
        history = _History(self.new_rows, first_revision)
        changed_rows = set(self.old_rows).symmetric_difference(self.new_rows)
        changed_ids = {node_id for row in changed_rows for node_id in row.fact.node_ids}
        changed_revisions = {self.revision}.union(*((r.added, r.removed) for r in changed_rows))
        # A no-op, or a list of aliases, can hold an erased term without changing its row.
        for stored in tables.select_updates(db, first_revision - 1, None):
            if stored.revision in changed_revisions or any(
                changed_ids.intersection(operation.node_ids) for operation in stored.operations
            ):
                restored = self.restored if stored.revision == self.revision else ()
                operations, inverse = history.build_operations(stored.revision, restored)
                tables.replace_operations(db, stored.revision, operations, inverse)

        operations, _ = history.build_operations(update.revision, ())
        tables.insert_update(db, replace(update, operations=operations), ())
        tables.replace_rows(db, self.new_rows)
        tables.erase_transcript(db, self.revision)
        erased_facts = {row.fact for row in self.old_rows if row.origin == self.revision}
        deleted_ids = changed_ids.difference(row.fact.node for row in self.new_rows)
        evidence.erase_statements(db, self.revision, erased_facts, deleted_ids)


def plan_erasure(db: sqlite3.Connection, revision: int) -> Erasure:
    """Plan the erasure of a stored revision.

    Raises:
        SpiceError: `revision` has no transcript and asserted no fact, as for an undo.
    """
    old_rows = tables.select_rows(db, "TRUE")
    sources = tables.select_provenance(db, [revision, *(row.origin for row in old_rows)])
    erased_rows = [row for row in old_rows if row.origin == revision]
    if not erased_rows and not sources[revision].transcript:
        origins = sorted({row.origin for row in old_rows if revision in (row.added, row.removed)})
        raise SpiceError(
            f"revision {revision} ({sources[revision].cause}) has no transcript and stated no "
            "facts, so nothing was erased"
            + (f"; the facts that it changed were stated in {origins!s:.100}" if origins else "")
        )

    rows = [row for row in old_rows if row.origin != revision]
    rows += _replace_names(erased_rows, rows, sources, revision)
    node_ids = {row.fact.node for row in rows if row.fact.kind == "name"}
    rows = [row for row in rows if node_ids.issuperset(row.fact.node_ids)]

    before = {row.fact for row in old_rows if row.removed is None}
    after = {row.fact: row.origin for row in rows if row.removed is None}
    imported = {
        row.fact: row.origin
        for row in rows
        if row.removed == revision and sources[row.origin].cause in _RESTORED_CAUSES
    }
    added = {row.fact: row.origin for row in erased_rows if row.added == revision}
    deleted = before.intersection(added)
    restored = select_restorable_facts(imported, added, after, deleted, revision)
    last_revision = tables.select_state(db, "revision")
    rows += (FactRow(fact, origin, last_revision + 1, None) for fact, origin in restored.items())

    after.update(restored)
    aliases = _History((row for row in old_rows if row.fact.kind == "alias"), 0)
    operations = build_operations(
        after.keys() - before, before - after.keys(), partial(aliases.get_aliases, last_revision)
    )
    return Erasure(revision, operations, old_rows, rows, set(restored))


def _replace_names(
    erased_rows: Sequence[FactRow],
    retained_rows: Sequence[FactRow],
    sources: dict[int, Provenance],
    revision: int,
) -> list[FactRow]:
    """Return substitutes for the erased name rows. A node that gets none is deleted."""
    name_rows: dict[int, list[FactRow]] = defaultdict(list)
    for row in sorted(erased_rows, key=lambda row: row.added):
        if row.fact.kind == "name":
            name_rows[row.fact.node].append(row)
    related_rows: dict[int, list[FactRow]] = defaultdict(list)
    for row in sorted(retained_rows, key=lambda row: row.added):
        for node_id in name_rows.keys() & set(row.fact.node_ids):
            related_rows[node_id].append(row)

    substitutes = []
    for node_id, related in related_rows.items():
        candidates = _generate_names(name_rows[node_id][-1], related, sources, revision)
        if candidate := next(candidates, None):
            for row in name_rows[node_id]:
                # The node now first appears with the first retained fact about it.
                added = max(row.added, related[0].added)
                if row.removed is None or added < row.removed:
                    name = Fact(node_id, "name", candidate[0])
                    substitutes.append(FactRow(name, candidate[1], added, row.removed))
    return substitutes


def _generate_names(
    name_row: FactRow, related: Sequence[FactRow], sources: dict[int, Provenance], revision: int
) -> Iterator[tuple[str, int]]:
    """Yield the candidate names of a node and their origins, in order of preference."""
    name = name_row.fact
    other_names = [row for row in related if row.fact.kind == "name"]
    yield from ((row.fact.value, row.origin) for row in other_names if row.removed == revision)
    for row in related:
        is_repeated = _extract_stems(name.value) <= _extract_stems(sources[row.origin].transcript)
        if is_repeated and row.removed in (None, name_row.removed):
            yield name.value, row.origin
    if name_row.removed:
        yield from ((r.fact.value, r.origin) for r in other_names if r.added == name_row.removed)
    for row in related:
        if row.origin < revision or sources[row.origin].cause == "import" or other_names:
            yield _PLACEHOLDER_NAME, row.origin


def _extract_stems(text: str) -> set[str]:
    return set(map(stem_word, re.findall(r"\w+", text.lower())))
