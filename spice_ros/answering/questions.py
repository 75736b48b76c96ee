"""The entry point: from a parsed question to an `Answer`."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from spice_ros.answering import english, node_questions, set_questions, verification
from spice_ros.answering.context import Context, Reply
from spice_ros.answering.patterns import build_pattern
from spice_ros.graph.answer import Answer
from spice_ros.graph.containment import find_room
from spice_ros.graph.places import find_place_chain
from spice_ros.graph.search import NodePattern
from spice_ros.graph.store import Store
from spice_ros.parser.notation import HERE, Claim, NodeReference, Question

_MAX_CLAIMS = 64
_MAX_MATCHES = 10  # Each match costs several SQL queries for its evidence.
_UNKNOWN_ROOM = "I don't know which room we're in"
_HANDLERS: dict[str, Callable[[Context, NodePattern], Reply]] = {
    "where": node_questions.reply_where,
    "home": node_questions.reply_home,
    "before": node_questions.reply_before,
    "color": node_questions.reply_color,
    "describe": node_questions.reply_describe,
    "when": node_questions.reply_when,
    "list": set_questions.reply_list,
    "count": set_questions.reply_count,
    "whether": verification.reply_whether,
}


def answer_question(
    store: Store,
    question: Question,
    text: str,
    *,
    pinned_ids: Mapping[NodeReference, int],
    recent_ids: Sequence[int],
    room_id: int | None,
    denied_claims: Sequence[Claim] = (),
    now_s: float | None = None,
) -> Answer:
    """Match a question against a store and word the answer. The store is not changed.

    Args:
        store: The store. The caller may hold its lock, but not an open read transaction.
        question: The kind and the pattern, from `notation.split_questions`.
        text: The words of the question.
        pinned_ids: The node of each reference whose name was not uttered, such as a pronoun.
        recent_ids: The IDs of the recently mentioned nodes, most recent first.
        room_id: The ID of the current room, or None.
        denied_claims: Recent `~` and `<` claims about nodes that the graph lacks, which the store
            cannot record. One that matches turns a `whether` from "unknown" into "no".
        now_s: The Unix time from which ages are measured; the current time if None.

    Returns:
        The answer. Its kind is "unknown" if the pattern is empty or has over 64 claims.

    Raises:
        StoreError: The store's file cannot be read.
    """
    if question.kind not in _HANDLERS or not 0 < len(question.pattern) <= _MAX_CLAIMS:
        return build_not_understood_answer(text)
    with store.begin_read_transaction() as db:
        graph = store.graph
        room_id = room_id if room_id is not None and room_id in graph else None
        context = Context(db, graph, recent_ids, room_id, time.time() if now_s is None else now_s)
        pattern = build_pattern(question.pattern, pinned_ids, room_id)
        reply = _build_reply(context, question, pattern)
        if question.kind == "whether" and verification.UNKNOWN in reply.values:
            reply = verification.reply_denied(context, pattern, denied_claims) or reply
        matches = tuple(map(context.match_builder.build_match, reply.node_ids[:_MAX_MATCHES]))
    sentences = english.join_sentences(*reply.sentences)
    return Answer(text, question.kind, sentences, tuple(reply.values), matches)


def build_not_understood_answer(text: str) -> Answer:
    """Return the answer, of kind "unknown", to a `text` that was not parsed as a question."""
    return Answer(text, "unknown", "Sorry, I didn't understand the question.")


def _build_reply(context: Context, question: Question, pattern: NodePattern) -> Reply:
    """Call the handler of the question's kind, except where `here` needs its own reply."""
    graph, room_id, handler = context.graph, context.room_id, _HANDLERS[question.kind]
    is_about_room = question.pattern[0].subject == HERE
    if room_id is not None and is_about_room and question.kind == "where":
        chain = find_place_chain(graph, room_id)
        position = ", ".join(
            filter(None, (context.format_node(room_id), context.format_chain(chain)))
        )
        names = [graph[room_id].name, *(place.node.name for place in chain)]
        return Reply([f"we're in {position}"], names, [room_id])
    if room_id is not None or not any(HERE in claim.references for claim in question.pattern):
        return handler(context, pattern)
    # With no current room, "here" can only be where the nodes that are in no room are.
    if not is_about_room and replace(pattern, is_person=False) != NodePattern():
        reply = handler(context, pattern)
        is_elsewhere = any(find_room(graph, node_id) is not None for node_id in reply.node_ids)
        if not is_elsewhere or question.kind not in ("whether", "list", "count"):
            return reply
    return Reply([_UNKNOWN_ROOM], [verification.UNKNOWN] if question.kind == "whether" else [])
