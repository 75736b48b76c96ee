"""`whether` questions: yes if the graph holds the pattern, no if it contradicts it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from spice_ros.answering import english, misses, set_questions
from spice_ros.answering.context import Context, Reply
from spice_ros.answering.node_questions import format_unplaced
from spice_ros.answering.set_questions import is_containment
from spice_ros.answering.wording import Wording, get_count
from spice_ros.graph import evidence, lexicon, places
from spice_ros.graph import operations as ops
from spice_ros.graph.containment import POSSESSION
from spice_ros.graph.facts import Fact
from spice_ros.graph.places import Place
from spice_ros.graph.predicates import is_spatial_predicate
from spice_ros.graph.relation_matching import (
    CONVERSE_KEYS,
    compute_preposition_key,
    match_relation,
)
from spice_ros.graph.scene_graph import Node, SceneGraph
from spice_ros.graph.search import NodePattern, Relation, match_pattern
from spice_ros.parser.notation import Claim

YES, NO, UNKNOWN = "yes", "no", "unknown"
_MAX_TESTED_NODES = 4


class _Condition(NamedTuple):
    relation: Relation
    other_ids: set[int]  # The matches of `relation.other`.
    best_ids: list[int]  # The best few of them.


def reply_whether(context: Context, pattern: NodePattern) -> Reply:
    verdict, reply = _decide_pattern(context, pattern)
    first, *rest = reply.sentences
    if verdict != UNKNOWN:
        first = f"{verdict}, {first}"
    return Reply([first, *rest], [verdict], reply.node_ids)


def reply_denied(context: Context, pattern: NodePattern, claims: Sequence[Claim]) -> Reply | None:
    """Answer no if one of the negated `claims`, taken as a graph, matches `pattern`."""
    if not (pattern.name and (pattern.relations or pattern.attributes)):
        return None
    relations = tuple(
        item._replace(other=_restore_name(context, item.other)) for item in pattern.relations
    )
    pattern = replace(_restore_name(context, pattern), relations=relations)
    for claim in claims:
        graph = SceneGraph()
        graph.apply([ops.AddNode(1, claim.subject.name, () if claim.target else (claim.text,))])
        if claim.target:
            graph.apply([ops.AddNode(2, claim.target.name), ops.AddEdge(1, claim.text, 2)])
        if 1 in match_pattern(graph, pattern):
            wording = Wording(graph)
            if claim.target:
                return Reply(
                    [f"no, {wording.format_edge(1, claim.text, 2, is_negated=True)}"], [NO]
                )
            return Reply([f"no, {wording.format_subject(1, is_bare=True)} not {claim.text}"], [NO])
    return None


def _restore_name(context: Context, pattern: NodePattern) -> NodePattern:
    """Replace a pinned ID with its node's name, for matching in another graph."""
    if pattern.node_id is None or pattern.node_id not in context.graph:
        return pattern
    return replace(pattern, name=context.graph[pattern.node_id].name, node_id=None)


def _decide_pattern(context: Context, pattern: NodePattern) -> tuple[str, Reply]:
    if pattern.excluded_attributes or any(item.is_negated for item in pattern.relations):
        positive = replace(
            pattern,
            attributes=pattern.attributes + pattern.excluded_attributes,
            excluded_attributes=(),
            relations=tuple(item._replace(is_negated=False) for item in pattern.relations),
        )
        verdict, reply = _decide_pattern(context, positive)
        return {YES: NO, NO: YES}.get(verdict, verdict), reply
    if counts := [item for item in pattern.attributes if item.isdecimal()]:
        return _decide_count(context, pattern, counts[0])
    qualities = tuple(item for item in pattern.attributes if not lexicon.is_state(item))
    if (
        pattern.name
        and qualities != pattern.attributes
        and not english.is_plural_name(pattern.name)
    ):
        # "Is the door open?" is about one door, and not about any door that is open.
        node_ids = context.match_pattern(replace(pattern, attributes=qualities))
        if ranked_ids := context.rank_nodes(node_ids, pattern.name, lambda _: True):
            pattern = replace(pattern, node_id=ranked_ids[0])
    if node_ids := context.match_pattern(pattern):
        return _confirm_matches(context, pattern, node_ids)
    if not pattern.name:
        return _decide_wildcard(context, pattern)

    # Either the relations identify the node and the attributes are tested, or the reverse.
    identity = tuple(item for item in pattern.relations if item.is_inverse)
    results = []
    for subject in (replace(pattern, attributes=()), replace(pattern, relations=identity)):
        if subject != pattern and (node_ids := context.match_pattern(subject)):
            if qualities and subject.attributes != pattern.attributes:
                node_ids = context.match_pattern(replace(subject, attributes=qualities)) or node_ids
            results.append(_refute_nodes(context, pattern, subject, node_ids))
            if results[-1][0] != UNKNOWN or qualities != pattern.attributes:
                return results[-1]
    if results:
        return results[0]
    subject = replace(pattern, relations=identity)
    if removal := misses.reply_removed(context, subject):
        return NO, removal
    return UNKNOWN, misses.reply_not_known(context, replace(pattern, attributes=qualities))


def _confirm_matches(
    context: Context, pattern: NodePattern, node_ids: set[int]
) -> tuple[str, Reply]:
    if not (present_ids := set_questions.remove_absent(context, node_ids)):
        return NO, Reply([misses.format_out_of_stock(context, max(node_ids))], (), [max(node_ids)])
    if not pattern.name:
        sentence = set_questions.format_list(context, pattern, sorted(present_ids))
        return YES, Reply([sentence], (), sorted(present_ids)[:_MAX_TESTED_NODES])
    node_id = context.rank_nodes(present_ids, pattern.name)[0]
    chain = places.find_place_chain(context.graph, node_id)
    relations = [item for item in pattern.relations if not item.is_inverse]
    source = None
    if relations and not is_containment(relations[0]):
        others = context.match_pattern(relations[0].other)
        predicate = relations[0].predicate
        other_ids = match_relation(context.graph, others, predicate, {node_id}, is_inverse=True)
        if not (other_ids := set_questions.remove_absent(context, other_ids)):
            return UNKNOWN, misses.reply_not_known(context, pattern)
        sentence = context.format_edge(node_id, predicate, max(other_ids))
    elif pattern.attributes and not relations:
        attributes = context.format_attributes(node_id, pattern.attributes)
        sentence = f"{context.format_subject(node_id, is_bare=True)} {attributes}"
        facts = [Fact(node_id, "attribute", item) for item in pattern.attributes]
        source = context.find_latest_evidence(facts)
    elif not chain and (departure := context.find_departure(node_id)) and departure.is_missing:
        return NO, Reply(format_unplaced(context, node_id, departure), (), [node_id])
    else:
        sentence, source = (
            misses.format_status(context, node_id),
            context.find_chain_evidence(chain),
        )
    return YES, Reply([sentence, context.format_evidence(source)], (), [node_id])


def _decide_count(context: Context, pattern: NodePattern, expected: str) -> tuple[str, Reply]:
    """A different number refutes the count only if it was stated, as more nodes may be unknown."""
    group = replace(pattern, attributes=tuple(a for a in pattern.attributes if a != expected))
    reply = set_questions.reply_count(context, group)
    if list(reply.values) == [expected]:
        return YES, reply
    is_stated = all(get_count(context.graph[node_id]) is not None for node_id in reply.node_ids)
    return NO if reply.values and is_stated else UNKNOWN, reply


def _decide_wildcard(context: Context, pattern: NodePattern) -> tuple[str, Reply]:
    if sentence := set_questions.format_known_emptiness(context, pattern):
        return NO, Reply([sentence])
    for predicate, other, is_inverse, _ in pattern.relations:
        if predicate in places.CARRYING_VERBS and other.name and not is_inverse:
            node_ids = context.rank_nodes(context.match_pattern(other), other.name)
            if node_ids and all(places.find_holder_chain(context.graph, i) for i in node_ids):
                return NO, Reply([misses.format_status(context, node_ids[0])], (), node_ids[:1])
    return UNKNOWN, set_questions.reply_list(context, pattern)


def _refute_nodes(
    context: Context, pattern: NodePattern, subject: NodePattern, node_ids: set[int]
) -> tuple[str, Reply]:
    """Answer no if each of the best matches of `subject` contradicts the rest of `pattern`."""
    graph = context.graph
    attributes = [item for item in pattern.attributes if item not in subject.attributes]
    conditions = []
    for relation in pattern.relations:
        if relation not in subject.relations:
            other = relation.other
            other_ids = context.match_pattern(other) if other.name else set()
            best_ids = context.rank_nodes(other_ids, other.name, lambda _: True)
            conditions.append(_Condition(relation, other_ids, best_ids[:_MAX_TESTED_NODES]))
    ranked_ids = context.rank_nodes(node_ids, pattern.name, lambda _: True)
    reasons = []
    for node_id in ranked_ids[:_MAX_TESTED_NODES]:
        room_ids = {place.node.id for place in places.find_place_chain(graph, node_id)[1:]}
        if conditions and all(
            is_containment(item) and any(places.is_area(graph[i]) for i in ids & room_ids)
            for item, ids, _ in conditions
        ):  # The node is next to something in that room.
            return YES, Reply([misses.format_status(context, node_id)], (), [node_id])
        found = [_refute_attribute(context, node_id, item) for item in attributes]
        found += [_refute_relation(context, node_id, item) for item in conditions]
        if not any(found):
            claims = [context.format_attributes(node_id, attributes)] if attributes else []
            claims += [context.format_relation(item.relation) for item in conditions]
            doubt = f"{context.format_subject(node_id, bool(attributes))} {' '.join(claims)}"
            position = context.format_position(node_id) if conditions else ""
            known = position and f"{context.format_pronoun_subject(node_id)} {position}"
            return UNKNOWN, Reply([f"I don't know whether {doubt}", known], (), [node_id])
        reasons.append(next(filter(None, found)))
    return NO, Reply(reasons[:1], (), ranked_ids[:1])


def _refute_attribute(context: Context, node_id: int, attribute: str) -> str:
    """Return the sentence that contradicts the attribute, or an empty string."""
    node, subject = context.graph[node_id], context.format_subject(node_id, is_bare=True)
    if opposites := [a for a in node.attributes if lexicon.are_contradictory(a, attribute)]:
        return f"{subject} {context.format_attributes(node_id, opposites)}"
    synonyms = {attribute, *map(" ".join, lexicon.get_synonyms(lexicon.split_stems(attribute)))}
    for fact in (Fact(node_id, "attribute", item) for item in synonyms):
        if evidence.find_denial(context.db, fact) or evidence.find_removal(context.db, fact):
            return f"{subject} not {attribute}"
    return ""


def _refute_relation(context: Context, node_id: int, condition: _Condition) -> str:
    """Return the sentence that contradicts the relation, or an empty string."""
    relation, other_ids, _ = condition
    graph, key = context.graph, compute_preposition_key(relation.predicate)
    if get_count(graph[node_id]) == 0:
        return misses.format_out_of_stock(context, node_id)
    if relation.predicate in (POSSESSION, *places.CARRYING_VERBS):
        if reason := _refute_possession(context, node_id, condition):
            return reason
    elif chain := places.find_holder_chain(graph, node_id):
        if _is_elsewhere(context, node_id, chain, condition):
            return misses.format_status(context, node_id)
    elif (departure := context.find_departure(node_id)) and is_containment(relation):
        is_last_place = departure.holder_id in other_ids
        if is_last_place and departure.is_missing:
            return format_unplaced(context, node_id, departure)[0]
    for fact in evidence.find_denials(context.db, node_id):
        if fact.target in other_ids and compute_preposition_key(fact.value) == key:
            return context.format_edge(node_id, fact.value, fact.target, is_negated=True)
    converse = CONVERSE_KEYS.get(key, key)
    for _, predicate, target in graph.edges_from(node_id):
        if (
            converse != key
            and target in other_ids
            and compute_preposition_key(predicate) == converse
        ):
            return context.format_edge(node_id, predicate, target)
    return ""


def _refute_possession(context: Context, node_id: int, condition: _Condition) -> str:
    """Another owner refutes `have`. Any other holder, or a count of 0, refutes `hold`."""
    graph, (relation, _, ranked_ids) = context.graph, condition
    if relation.predicate != POSSESSION and not relation.other.name:
        return f"{context.format_subject(node_id)}n't carrying anything"
    if not ranked_ids or not context.is_person(node_id):
        return ""
    if relation.predicate == POSSESSION:
        owners = [places.find_owner_ids(graph, other_id) for other_id in ranked_ids]
        return context.format_edge(owners[0][0], POSSESSION, ranked_ids[0]) if all(owners) else ""
    if all(places.find_holder_chain(graph, i) or get_count(graph[i]) == 0 for i in ranked_ids):
        return misses.format_status(context, ranked_ids[0])
    return ""


def _is_elsewhere(
    context: Context, node_id: int, chain: list[Place], condition: _Condition
) -> bool:
    """Return whether `chain` rules out a spatial relation to each of the best other nodes."""
    relation, _, ranked_ids = condition
    if not (relation.other.name and is_spatial_predicate(relation.predicate)):
        return False
    graph, innermost = context.graph, chain[0]
    chain_ids = {place.node.id for place in chain}
    area_ids = {place.node.id for place in chain if places.is_area(place.node)}
    # Whatever a person is in is an area, whether or not its name is listed as one.
    is_occupant = (
        context.is_person(node_id) and compute_preposition_key(innermost.predicate) == "in"
    )
    is_in_area = innermost.node.id in area_ids

    def is_ruled_out(other: Node, other_chain: list[Place]) -> bool:
        outer_ids = {place.node.id for place in other_chain}
        outer_areas = {place.node.id for place in other_chain if places.is_area(place.node)}
        is_in_other_area = bool(area_ids and outer_areas) and area_ids.isdisjoint(outer_areas)
        if not is_containment(relation) or innermost.node.id in outer_ids:
            return is_in_other_area
        if other.id in chain_ids:  # The holder is right, but the preposition is not.
            return True
        if places.is_area(other):
            return is_occupant or bool(area_ids and area_ids.isdisjoint(outer_ids))
        is_inside = compute_preposition_key(relation.predicate) == "in"
        return is_in_other_area or not is_in_area or (is_occupant and is_inside and not other_chain)

    if not ranked_ids:
        return is_ruled_out(Node(0, relation.other.name), [])
    return all(is_ruled_out(graph[i], places.find_holder_chain(graph, i)) for i in ranked_ids)
