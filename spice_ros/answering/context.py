"""The state that all kinds of answers share: the store, the dialogue and the time."""

import re
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from spice_ros.answering import english, history
from spice_ros.answering.wording import Wording
from spice_ros.graph import evidence, lexicon, places, search
from spice_ros.graph.containment import get_neighbor_id
from spice_ros.graph.facts import Fact
from spice_ros.graph.predicates import HOLDING_VERBS, is_containment_predicate
from spice_ros.graph.query import MatchBuilder, convert_edge_to_fact
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.search import NodePattern
from spice_ros.graph.update import Provenance

_LOW_CONFIDENCE = 0.6
_MAX_INSPECTED_NODES = 200  # The most nodes whose transcripts are read to find persons.


class Reply(NamedTuple):
    """An answer's sentences, its `values`, and the IDs of its matches."""

    sentences: Sequence[str]
    values: Sequence[str] = ()
    node_ids: Sequence[int] = ()


class Departure(NamedTuple):
    """The last holder of a node that now has none."""

    interval: evidence.LocationInterval
    holder_id: int
    is_missing: bool  # It was said to be missing, and not merely to be elsewhere.


class Context(Wording):
    """One question's view of a store, within a read transaction."""

    def __init__(
        self,
        db: sqlite3.Connection,
        graph: SceneGraph,
        recent_ids: Sequence[int],
        room_id: int | None,
        now_s: float,
    ) -> None:
        super().__init__(graph)
        self.db, self.recent_ids, self.room_id, self.now_s = db, recent_ids, room_id, now_s
        self.match_builder = MatchBuilder(db, graph)

    def is_person(self, node_id: int) -> bool:
        """Also accept an unlisted name that its transcript capitalizes, with no determiner."""
        node = self.graph[node_id]
        if (is_known := super().is_person(node_id)) or places.classify_name(node.name) is False:
            return is_known
        source = self.match_builder.find_evidence(Fact(node_id, "name", node.name))
        is_nameable = not (node.is_room or english.is_mass_noun(node.name))
        if not (source and is_nameable) or any(map(lexicon.is_color, node.attributes)):
            return False
        name = re.escape(node.name.title())
        chain = places.find_holder_chain(self.graph, node_id)
        is_in_container = bool(chain) and not places.is_area(chain[0].node)
        return (
            bool(re.search(rf"\b{name}\b", source.transcript))
            and not re.search(
                rf"(?i)\b(?:the|an?|some|my|y?our) (?:\w+ )?{name}", source.transcript
            )
            and not (is_in_container or english.is_plural_name(node.name))
        )

    def match_pattern(
        self, pattern: NodePattern, include_synonyms: bool = False, is_direct: bool = False
    ) -> set[int]:
        """Match as `search.match_pattern` does, but with this class's `is_person`."""
        if pattern.is_person and (pattern.relations or len(self.graph) <= _MAX_INSPECTED_NODES):
            node_ids = search.match_pattern(self.graph, replace(pattern, is_person=False))
            if len(node_ids) <= _MAX_INSPECTED_NODES:
                return set(filter(self.is_person, node_ids))
            return search.find_persons(self.graph, node_ids)
        return search.match_pattern(self.graph, pattern, include_synonyms, is_direct)

    def rank_nodes(
        self, node_ids: set[int], name: str, is_informative: Callable[[int], bool] | None = None
    ) -> list[int]:
        return search.rank_nodes(
            self.graph, node_ids, name, self.recent_ids, self.room_id, is_informative
        )

    def find_latest_evidence(self, facts: Sequence[Fact]) -> Provenance | None:
        sources = filter(None, map(self.match_builder.find_evidence, facts))
        return max(sources, key=lambda source: source.time, default=None)

    def find_chain_evidence(self, chain: Sequence[places.Place]) -> Provenance | None:
        """Return the evidence of the innermost link, or of a later move of whoever holds it."""
        link_count = 2 if chain and chain[0].predicate == places.HELD_BY else 1
        edges = filter(None, (place.edge for place in chain[:link_count]))
        return self.find_latest_evidence(list(map(convert_edge_to_fact, edges)))

    def find_departure(self, node_id: int) -> Departure | None:
        if places.find_place_chain(self.graph, node_id):
            return None
        intervals = [
            item for item in history.find_intervals(self.db, self.graph, node_id) if item.end
        ]
        if not intervals:
            return None
        last = max(reversed(intervals), key=lambda item: item.end or item.start)
        holder_id = get_neighbor_id(last.edge, node_id)
        denial = evidence.find_denial(self.db, convert_edge_to_fact(last.edge))
        is_denied = denial is not None and denial.time >= last.start.time
        is_missing = (
            holder_id in self.graph
            and not is_denied
            and self._has_left(last)
            and (last.end or last.start).cause in ("speech", "text")
        )
        return Departure(last, holder_id, is_missing)

    def _has_left(self, interval: evidence.LocationInterval) -> bool:
        """An edge to an adjacent node also ends when that node moves, so it proves nothing."""
        predicate = interval.edge.predicate
        return is_containment_predicate(predicate) or predicate in HOLDING_VERBS

    def format_age(self, source: Provenance) -> str:
        return english.format_age(self.now_s - source.time)

    def format_evidence(self, source: Provenance | None) -> str:
        if source is None:
            return ""
        verb = "I heard that" if source.cause in ("speech", "text") else "that was recorded"
        doubt = ", but I may have misunderstood" if source.confidence < _LOW_CONFIDENCE else ""
        return f"{verb} {self.format_age(source)}{doubt}"
