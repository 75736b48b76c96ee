"""Questions about all matches: `list` and `count`."""

from collections import Counter
from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

from spice_ros.answering import english, misses
from spice_ros.answering.context import Context, Reply
from spice_ros.answering.wording import format_kind, format_name, get_count
from spice_ros.graph import places
from spice_ros.graph.containment import POSSESSION
from spice_ros.graph.relation_matching import CONTAINMENT_KEYS, compute_preposition_key
from spice_ros.graph.search import NodePattern, Relation

MAX_LISTED_VALUES = 100
_MAX_SPOKEN_ITEMS = 8


class Selection(NamedTuple):
    node_ids: set[int]
    pattern: NodePattern  # With its first relation pinned to one node, if that was done.
    note: str  # A sentence on the other nodes that the relation could mean.


def select_nodes(context: Context, pattern: NodePattern) -> Selection:
    """Match a pattern whose first relation may be ambiguous: "in the drawer" means the best one."""
    is_direct = not pattern.name
    relation = next(iter(pattern.relations), None)
    if relation and relation.other.name and not relation.is_negated:
        other = relation.other
        other_ids = context.match_pattern(other)
        if len(other_ids) == 1 or (other_ids and not english.is_plural_name(other.name)):
            best_id = context.rank_nodes(other_ids, other.name, lambda _: True)[0]
            pinned = relation._replace(other=NodePattern(other.name, node_id=best_id))
            narrowed = replace(pattern, relations=(pinned, *pattern.relations[1:]))
            node_ids = context.match_pattern(narrowed, is_direct=is_direct)
            if node_ids or len(other_ids) == 1 or _is_local(context, best_id):
                note = misses.format_other_count(len(other_ids) - 1, format_kind(other.name))
                return Selection(node_ids, narrowed, note)
    return Selection(context.match_pattern(pattern, is_direct=is_direct), pattern, "")


def remove_absent(context: Context, node_ids: set[int]) -> set[int]:
    """Remove the nodes whose count is 0."""
    candidates = node_ids & context.graph.index.by_modifier.get("0", set())
    absent_ids = {node_id for node_id in candidates if get_count(context.graph[node_id]) == 0}
    return node_ids - absent_ids if absent_ids else node_ids


def reply_list(context: Context, pattern: NodePattern) -> Reply:
    node_ids, pattern, note = select_nodes(context, pattern)
    node_ids = _remove_persons(context, pattern, remove_absent(context, node_ids))
    if not node_ids:
        return _reply_nothing(context, pattern)
    ordered_ids = sorted(node_ids)
    listed_ids = ordered_ids[:MAX_LISTED_VALUES]
    names = [context.graph[node_id].name for node_id in listed_ids]
    return Reply([format_list(context, pattern, ordered_ids), note], names, listed_ids)


def reply_count(context: Context, pattern: NodePattern) -> Reply:
    graph = context.graph
    if pattern == NodePattern():
        return Reply(
            [f"I know of {english.format_quantity(len(graph), 'thing')}"], [str(len(graph))]
        )
    node_ids, pattern, note = select_nodes(context, pattern)
    if not (node_ids := _remove_persons(context, pattern, node_ids)):
        if removal := misses.reply_removed(context, pattern):
            return removal._replace(values=["0"])
        reply = _reply_nothing(context, pattern)
        return reply._replace(values=["0"]) if format_known_emptiness(context, pattern) else reply
    count, is_exact = count_members(context, pattern, node_ids)
    listed_ids = sorted(node_ids)[-_MAX_SPOKEN_ITEMS:]
    name = format_name(pattern.name) or ("person" if pattern.is_person else "thing")
    noun = " ".join((*pattern.attributes, name))
    conditions = "".join(f" {context.format_relation(item)}" for item in pattern.relations)
    if not is_exact:
        amount = "much" if english.is_mass_noun(name) else "many"
        unknown = f"I know of {english.pluralize_name(noun)}{conditions}, but not how {amount}"
        minimum = f"there are at least {english.format_number(count)}" if count > 1 else ""
        return Reply([unknown, minimum], (), listed_ids)
    quantity = english.format_quantity(count, noun)
    if holder := _find_possessor(context, pattern):
        sentence = f"{holder} {quantity}"
    elif count:
        sentence = f"there {'is' if count == 1 else 'are'} {quantity}{conditions}"
    else:
        sentence = f"we're out of {english.pluralize_name(noun)}{conditions}"
    return Reply([sentence, note], [str(count)], listed_ids)


def count_members(context: Context, pattern: NodePattern, node_ids: set[int]) -> tuple[int, bool]:
    """Return the number of members, and whether every named group has a known size."""
    graph, modifiers = context.graph, context.graph.index.by_modifier
    names = Counter(map(attrgetter("name"), map(graph.__getitem__, node_ids)))
    numbers = filter(str.isdecimal, modifiers)
    total = 0
    for node_id in set().union(*(modifiers[number] & node_ids for number in numbers)):
        if (count := get_count(graph[node_id])) is not None:
            total += count
            names[graph[node_id].name] -= 1
    is_exact = not pattern.name or not any(
        english.is_plural_name(name) or english.is_mass_noun(name) for name in +names
    )
    return total + names.total(), is_exact


def format_list(context: Context, pattern: NodePattern, ordered_ids: list[int]) -> str:
    """Return a sentence that names the matches, and says how they satisfy `pattern`."""
    spoken_ids = ordered_ids[:_MAX_SPOKEN_ITEMS]
    relation = next(iter(pattern.relations), None)
    is_bare = bool(pattern.attributes) and not relation
    is_existential = bool(relation) and not (pattern.is_person or pattern.name)
    items = [context.format_node(i, not is_existential, is_bare) for i in spoken_ids]
    if extra_count := len(ordered_ids) - len(spoken_ids):
        items.append(f"{english.format_number(extra_count)} more")
    text, is_plural = (
        english.join_phrases(items),
        bool(items[1:]) or context.is_plural(spoken_ids[0]),
    )
    if relation is None:
        if not pattern.attributes:
            return f"I know of {text}"
        attributes = context.format_attributes(spoken_ids[0], pattern.attributes)
        return f"{text} {'are' if is_plural else 'is'} {attributes}"
    if holder := _find_possessor(context, pattern):
        return f"{holder} {text}"
    if relation.predicate in (POSSESSION, "hold") and not (
        relation.is_inverse or relation.is_negated
    ):
        if relation.predicate == POSSESSION and pattern.is_person:
            is_group = english.is_plural_name(relation.other.name)
            return f"{'they are' if is_group else 'it is'} {text}'s"
        return f"{text} {'have' if is_plural else 'has'} {context.format_pattern(relation.other)}"
    if relation.is_inverse:
        return f"that would be {text}"
    conditions = english.join_phrases([context.format_relation(r) for r in pattern.relations])
    if is_existential and not items[0][0].isupper() and not items[0].startswith("the "):
        return f"there {context.select_form(spoken_ids[0])} {text} {conditions}"
    return f"{text} {'are' if is_plural else 'is'} {conditions}"


def format_known_emptiness(context: Context, pattern: NodePattern) -> str:
    """Return a sentence if a known person holds no match, or the holder is empty; else ""."""
    for relation in pattern.relations:
        other_ids = context.match_pattern(relation.other) if relation.other.name else set()
        if len(other_ids) != 1 or relation.is_negated:
            continue
        (other_id,) = other_ids
        if relation.is_inverse and relation.predicate in places.CARRYING_VERBS[:2]:
            load = context.format_pattern(replace(pattern, relations=()), is_definite=False)
            return f"{context.format_subject(other_id)}n't carrying {load}"
        if is_containment(relation) and "empty" in context.graph[other_id].attributes:
            return f"{context.format_subject(other_id)} empty"
    return ""


def _reply_nothing(context: Context, pattern: NodePattern) -> Reply:
    if sentence := format_known_emptiness(context, pattern):
        return Reply([sentence])
    relation = next(iter(pattern.relations), None)
    if relation and relation.other.name and not pattern.name:
        if not (other_ids := context.match_pattern(relation.other)):
            removal = misses.reply_removed(context, relation.other)
            return removal or misses.reply_not_known(context, relation.other)
        if pattern.is_person and relation.predicate in (POSSESSION, "hold"):
            best_id = context.rank_nodes(other_ids, relation.other.name)[0]
            verb = "owns" if relation.predicate == POSSESSION else "has"
            if position := context.format_position(best_id):
                position = f"{context.format_pronoun_subject(best_id)} {position}"
            return Reply(
                [f"I don't know of anyone who {verb} {context.format_node(best_id)}", position]
            )
    return misses.reply_not_known(context, pattern)


def _remove_persons(context: Context, pattern: NodePattern, node_ids: set[int]) -> set[int]:
    """`thing` means no person, unless a relation other than containment has only persons."""
    if pattern.name or pattern.is_person or len(node_ids) > MAX_LISTED_VALUES:
        return node_ids
    thing_ids = {node_id for node_id in node_ids if not context.is_person(node_id)}
    return thing_ids if thing_ids or any(map(is_containment, pattern.relations)) else node_ids


def _find_possessor(context: Context, pattern: NodePattern) -> str:
    """Return "Tom has" if the pattern's only relation is from a holder or an owner; else ""."""
    if len(pattern.relations) != 1:
        return ""
    predicate, other, is_inverse, is_negated = pattern.relations[0]
    if not is_inverse or is_negated or predicate not in (POSSESSION, *places.CARRYING_VERBS):
        return ""
    if other.node_id is None:
        is_plural = english.is_plural_name(other.name)
    else:
        is_plural = context.is_plural(other.node_id)
    return f"{context.format_pattern(other)} {'have' if is_plural else 'has'}"


def is_containment(relation: Relation) -> bool:
    return (
        not relation.is_inverse and compute_preposition_key(relation.predicate) in CONTAINMENT_KEYS
    )


def _is_local(context: Context, node_id: int) -> bool:
    chain = places.find_holder_chain(context.graph, node_id)
    return context.room_id in (node_id, *(place.node.id for place in chain))
