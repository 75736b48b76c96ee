"""Inverted indexes that a graph maintains, so that a lookup does not scan the nodes."""

from collections.abc import Iterable, MutableMapping
from dataclasses import dataclass, field
from typing import Any

from spice_ros.graph.morphology import get_head_word, split_term, stem_word
from spice_ros.graph.operations import Pose
from spice_ros.graph.overlay import Key, Overlay

IdTable = MutableMapping[Key, set[int]]

POSE_CELL_SIZE_M = 4.0


@dataclass
class GraphIndex:
    """Node IDs by key. Entries are mutated only through `setdefault`, as `Overlay` requires.

    Attributes:
        by_head_word: Keyed by the head word of the name.
        by_stem: Keyed by each stem in the name and the attributes.
        by_modifier: Keyed by each stem in the attributes, or after "of" in the name.
        edge_sources: The sources of the edges, keyed by predicate and then by target.
        by_property: The nodes on which a property is set, keyed by `operations.PROPERTY_KEYS`.
        by_alias_stem: Keyed by each stem in the aliases.
        by_pose_cell: Keyed by `compute_pose_cell` of the pose.
    """

    by_head_word: IdTable[str] = field(default_factory=dict)
    by_stem: IdTable[str] = field(default_factory=dict)
    by_modifier: IdTable[str] = field(default_factory=dict)
    edge_sources: MutableMapping[str, IdTable[int]] = field(default_factory=dict)
    by_property: IdTable[str] = field(default_factory=dict)
    by_alias_stem: IdTable[str] = field(default_factory=dict)
    by_pose_cell: IdTable[tuple[str, int, int]] = field(default_factory=dict)

    def copy(self) -> "GraphIndex":
        tables = {name: _copy_table(t) for name, t in vars(self).items() if name != "edge_sources"}
        sources = {predicate: _copy_table(table) for predicate, table in self.edge_sources.items()}
        return GraphIndex(**tables, edge_sources=sources)

    def create_overlay(self) -> "GraphIndex":
        return GraphIndex(*map(Overlay, vars(self).values()))

    def add_node(self, node_id: int, name: str, attributes: Iterable[str]) -> None:
        for table, keys in self._compute_keys(name, attributes):
            for key in keys:
                table.setdefault(key, set()).add(node_id)

    def remove_node(self, node_id: int, name: str, attributes: Iterable[str]) -> None:
        for table, keys in self._compute_keys(name, attributes):
            for key in keys:
                _remove_id(table, key, node_id)

    def update_property(self, node_id: int, key: str, old_value: Any, new_value: Any) -> None:
        if old_value:
            _remove_id(self.by_property, key, node_id)
        if new_value:
            self.by_property.setdefault(key, set()).add(node_id)
        if key == "pose" and old_value:
            _remove_id(self.by_pose_cell, compute_pose_cell(old_value), node_id)
        if key == "pose" and new_value:
            self.by_pose_cell.setdefault(compute_pose_cell(new_value), set()).add(node_id)
        if key == "aliases":
            for stem in _compute_stems(" ".join(old_value)):
                _remove_id(self.by_alias_stem, stem, node_id)
            for stem in _compute_stems(" ".join(new_value)):
                self.by_alias_stem.setdefault(stem, set()).add(node_id)

    def add_edge(self, source: int, predicate: str, target: int) -> None:
        self.edge_sources.setdefault(predicate, {}).setdefault(target, set()).add(source)

    def remove_edge(self, source: int, predicate: str, target: int) -> None:
        _remove_id(self.edge_sources.setdefault(predicate, {}), target, source)
        if not self.edge_sources[predicate]:
            del self.edge_sources[predicate]

    def _compute_keys(
        self, name: str, attributes: Iterable[str]
    ) -> Iterable[tuple[IdTable[str], set[str]]]:
        modifier_text = " ".join((name.partition(" of ")[2], *attributes))
        modifiers = _compute_stems(modifier_text)
        yield self.by_head_word, {get_head_word(name)}
        yield self.by_stem, modifiers | _compute_stems(name)
        yield self.by_modifier, modifiers


def compute_pose_cell(pose: Pose) -> tuple[str, int, int]:
    """Return the frame, column and row of the pose's cell in a grid of `POSE_CELL_SIZE_M`."""
    x, y, _ = pose.position
    return pose.frame_id, int(x // POSE_CELL_SIZE_M), int(y // POSE_CELL_SIZE_M)


def _compute_stems(text: str) -> set[str]:
    return set(map(stem_word, split_term(text)))


def _remove_id(table: IdTable[Key], key: Key, node_id: int) -> None:
    table.setdefault(key, set()).remove(node_id)
    if not table[key]:
        del table[key]


def _copy_table(table: IdTable[Key]) -> IdTable[Key]:
    return {key: set(node_ids) for key, node_ids in table.items()}
