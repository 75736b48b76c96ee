"""The wording of the robot's own questions, and the matching of a reply to a choice."""

import re
from collections.abc import Callable, Iterator, Sequence

from spice_ros.answering import english
from spice_ros.answering.wording import Wording, format_kind, format_name
from spice_ros.graph import lexicon, places
from spice_ros.graph import operations as ops
from spice_ros.graph.containment import find_room
from spice_ros.graph.name_matching import split_words
from spice_ros.graph.reading import MAX_TERM_LENGTH
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.graph.search import find_nodes_by_phrase

_MAX_CLAUSES = 3
_MAX_CHOICES = 4
_FILLER = re.compile(
    r"\b(?:i (?:mean|meant|said)|(?:it|that) 's|it (?:is|was)|um+|uh+|erm?|oh|ok(?:ay)?|yes|yeah|"
    r"no|sorry|please|thanks|well|of course)\b"
)


def format_confirmation(graph: SceneGraph, operations: Sequence[ops.Operation]) -> str:
    """Ask whether an update is right: "Did you say that the mug is in the sink?".

    Args:
        graph: The graph before the update.
        operations: The update's operations, which must be valid for `graph`.

    Returns:
        A question with at most three of the update's facts.
    """
    additions = [op for op in operations if isinstance(op, ops.AddNode)]
    wording = Wording(graph.preview(additions))
    clauses = list(dict.fromkeys(_generate_clauses(wording, operations)))
    if not clauses:
        return "Should I record that?"
    if len(clauses) > _MAX_CLAUSES:
        clauses[_MAX_CLAUSES:] = ["so on"]
    return f"Did you say that {english.join_phrases(clauses)}?"


def format_choice(graph: SceneGraph, candidate_ids: Sequence[int]) -> str:
    """Ask which node is meant: "Which bin, the one in the kitchen or the one in the lab?".

    Args:
        graph: The graph.
        candidate_ids: The IDs of two or more nodes. The first four are offered.

    Returns:
        A question that tells the nodes apart by the first feature in which all of them differ.
    """
    node_ids = candidate_ids[:_MAX_CHOICES]
    one = Wording(graph).select_form(node_ids[0], "one", "ones")
    phrases = [phrase or f"the other {one}" for _, phrase in _describe_choices(graph, node_ids)]
    names = {format_kind(graph[node_id].name) for node_id in node_ids}
    noun = names.pop() if len(names) == 1 else one
    if one == "ones":
        noun = english.pluralize_name(noun)
    return f"Which {noun}, {english.join_phrases(phrases, 'or')}?"


def select_candidate(
    graph: SceneGraph, candidate_ids: Sequence[int], reply_text: str
) -> int | None:
    """Find the node that a reply to `format_choice` selects.

    Args:
        graph: The graph.
        candidate_ids: The IDs that were passed to `format_choice`, in the same order.
        reply_text: The reply, such as "the kitchen one", "not the red one" or "the second".

    Returns:
        The ID, or None unless the whole reply describes exactly one candidate.
    """
    if len(reply_text) > MAX_TERM_LENGTH:
        return None
    phrase = " ".join(_FILLER.sub("", " ".join(split_words(reply_text))).split())
    phrase = phrase.replace(" 's", "'s")
    if not phrase or not candidate_ids:
        return None
    kind = format_kind(graph[candidate_ids[0]].name)
    label = re.sub(r"^(?:the )?(?:number )?", "", phrase)
    for text in (phrase, f"{phrase} one", f"{kind} {label}"):
        # A full sentence about a candidate states a fact, and is not a reply.
        is_statement = re.search(r"(?<!that)(?<!which) (?:is|are)\b", text)
        node_ids = set() if is_statement else find_nodes_by_phrase(graph, text) & set(candidate_ids)
        if len(node_ids) == 1:
            return node_ids.pop()
    choices = _describe_choices(graph, candidate_ids[:_MAX_CHOICES])
    word = re.sub(rf" (?:ones?|{re.escape(kind)})$", "", label)
    if word == "other" and not choices[-1][1]:
        return choices[-1][0]
    indices = {ordinal: index for index, ordinal in enumerate(lexicon.ORDINALS[: len(choices)])}
    index = (indices | {"former": 0, "latter": -1, "last": -1}).get(word)
    return None if index is None else choices[index][0]


def _describe_choices(graph: SceneGraph, node_ids: Sequence[int]) -> list[tuple[int, str]]:
    """Pair each ID with a distinct phrase, in spoken order. Only the last may be empty."""
    wording = Wording(graph)
    one = wording.select_form(node_ids[0], "one", "ones")
    shared = set.intersection(*(set(graph[node_id].attributes) for node_id in node_ids))

    def describe_name(node_id: int) -> str:
        return wording.format_node(node_id, is_bare=True)

    def describe_room(node_id: int) -> str:
        room_id = find_room(graph, node_id) if places.find_holder_chain(graph, node_id) else None
        return "" if room_id is None else f"the {one} in {wording.format_node(room_id)}"

    def describe_attributes(node_id: int) -> str:
        own = [a for a in graph[node_id].attributes if a not in shared and not a.isdecimal()]
        return f"the {' '.join(own[:2])} {one}" if own else ""

    def describe_position(node_id: int) -> str:
        position = wording.format_position(node_id)
        return position and f"the {one} {position}"

    describers: list[Callable[[int], str]] = [describe_room, describe_attributes, describe_position]
    options = [list(map(describe, node_ids)) for describe in (describe_name, *describers)]
    distinct = [phrases for phrases in options if len(set(phrases)) == len(node_ids)]
    ordinals = [f"the {ordinal} {one}" for ordinal in lexicon.ORDINALS[: len(node_ids)]]
    phrases = min(distinct, key=lambda item: item.count(""), default=ordinals)
    return sorted(zip(node_ids, phrases, strict=True), key=lambda item: not item[1])


def _generate_clauses(wording: Wording, operations: Sequence[ops.Operation]) -> Iterator[str]:
    """Yield a clause for each operation, except removals that an addition implies."""
    graph = wording.graph
    linked_ids = {i for op in operations if isinstance(op, ops.AddEdge) for i in op.node_ids}
    changed_ids = {op.id for op in operations if isinstance(op, ops.AddAttribute)}
    room_ids = {
        op.id for op in operations if isinstance(op, ops.SetProperty) and op.key == "is_room"
    }
    for operation in operations:
        match operation:
            case ops.AddNode(node_id) if node_id not in linked_ids | room_ids:
                thing = wording.format_node(node_id, is_definite=False)
                yield f"there {wording.select_form(node_id)} {thing}"
            case ops.AddEdge(source, predicate, target):
                yield wording.format_edge(source, predicate, target)
            case ops.RemoveEdge(source, predicate, target) if not linked_ids & {source, target}:
                yield wording.format_edge(source, predicate, target, is_negated=True)
            case ops.AddAttribute(node_id, count) if count.isdecimal():
                quantity = english.format_quantity(int(count), format_name(graph[node_id].name))
                yield f"there {'is' if count == '1' else 'are'} {quantity}"
            case ops.AddAttribute(node_id, attribute):
                subject = wording.format_subject(node_id, is_bare=True)
                yield f"{subject} {wording.format_attributes(node_id, [attribute])}"
            case ops.RemoveAttribute(node_id, attribute) if node_id not in changed_ids:
                yield f"{wording.format_subject(node_id, is_bare=True)} not {attribute}"
            case ops.RemoveNode(node_id):
                yield f"{wording.format_subject(node_id)} gone"
            case ops.RenameNode(node_id, name):
                yield f"{wording.format_subject(node_id)} called {format_name(name)}"
            case ops.SetProperty(node_id, "is_room", True):
                yield f"this is {wording.format_node(node_id)}"
