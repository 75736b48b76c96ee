"""Replies for a pattern that matches nothing: it was removed, or it is not known."""

import difflib
from collections.abc import Iterator
from dataclasses import replace

from spice_ros.answering import english, history
from spice_ros.answering.context import Context, Reply
from spice_ros.answering.wording import Wording, get_count
from spice_ros.graph.labels import split_label
from spice_ros.graph.morphology import get_head_word
from spice_ros.graph.search import NodePattern

_MAX_NEAR_MATCHES = 2
_MAX_SPELLING_CANDIDATES = 5000  # The most head words that are compared with a misspelled one.
_MIN_SPELLING_SIMILARITY = 0.8


def reply_removed(context: Context, pattern: NodePattern) -> Reply | None:
    """Return the reply for a node that was said to be gone, or None if there is none."""
    removed = (
        history.find_removed_node(context.db, context.graph, pattern) if pattern.name else None
    )
    if removed is None:
        return None
    subject = Wording(removed.graph).format_subject(removed.node_id)
    return Reply([f"{subject} gone", context.format_evidence(removed.source)])


def reply_not_known(context: Context, pattern: NodePattern) -> Reply:
    """Say that nothing matches, and offer the near matches. They are not among the matches."""
    sentence = f"I don't know of {context.format_pattern(pattern, is_definite=False)}"
    for node_ids in _generate_near_matches(context, pattern):
        if node_ids:
            ranked_ids = context.rank_nodes(node_ids, pattern.name)[:_MAX_NEAR_MATCHES]
            placed_ids = [i for i in ranked_ids if context.format_position(i)] or ranked_ids[:1]
            return Reply([sentence, *(format_status(context, i) for i in placed_ids)])
    return Reply([sentence])


def format_status(context: Context, node_id: int) -> str:
    """Return a sentence on where a node is, or else on the fact that it is known."""
    if get_count(context.graph[node_id]) == 0:
        return format_out_of_stock(context, node_id)
    if position := context.format_position(node_id):
        return f"{context.format_subject(node_id)} {position}"
    return f"I do know of {context.format_node(node_id, is_definite=False)}"


def format_out_of_stock(context: Context, node_id: int) -> str:
    return f"we're out of {context.format_node(node_id).removeprefix('the ')}"


def _generate_near_matches(context: Context, pattern: NodePattern) -> Iterator[set[int]]:
    """Yield the matches of ever looser conditions."""
    if not pattern.name:
        return
    if pattern.attributes and pattern.relations:
        yield context.match_pattern(replace(pattern, relations=()))
    yield context.match_pattern(NodePattern(pattern.name, node_id=pattern.node_id))
    yield context.match_pattern(NodePattern(split_label(pattern.name)[0]))
    index, head = context.graph.index, get_head_word(pattern.name)
    yield index.by_head_word.get(head, set())
    yield index.by_stem.get(head, set()) - index.by_modifier.get(head, set())
    if not split_label(pattern.name)[1] and len(index.by_head_word) <= _MAX_SPELLING_CANDIDATES:
        heads = [word for word in index.by_head_word if word[:1] == head[:1]]
        for word in difflib.get_close_matches(head, heads, 1, _MIN_SPELLING_SIMILARITY):
            yield index.by_head_word[word]


def format_other_count(other_count: int, name: str) -> str:
    noun = "one" if other_count == 1 else english.format_number(other_count)
    kind = name if other_count == 1 else english.pluralize_name(name)
    return f"I know of {noun} other {kind}" if other_count else ""
