"""Questions about one node: `where`, `home`, `before`, `color`, `describe` and `when`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime

from spice_ros.answering import english, history, misses
from spice_ros.answering.context import Context, Departure, Reply
from spice_ros.answering.wording import Wording, format_name, get_count
from spice_ros.graph import evidence, lexicon, places, tables
from spice_ros.graph.containment import POSSESSION, is_room
from spice_ros.graph.facts import Fact
from spice_ros.graph.labels import split_label
from spice_ros.graph.morphology import get_head_word
from spice_ros.graph.places import Place
from spice_ros.graph.predicates import is_spatial_predicate
from spice_ros.graph.search import NodePattern, match_pattern

_MAX_NAMED_OTHERS = 2
_MAX_PARTS = 5


def reply_where(context: Context, pattern: NodePattern) -> Reply:
    return _reply_about_best(context, pattern, _locate_node)


def reply_home(context: Context, pattern: NodePattern) -> Reply:
    def has_home(node_id: int) -> bool:
        return bool(places.find_usual_places(context.graph, node_id))

    return _reply_about_best(context, pattern, _find_home, has_home)


def reply_color(context: Context, pattern: NodePattern) -> Reply:
    return _reply_about_best(context, pattern, _find_color, lambda _: True)


def reply_describe(context: Context, pattern: NodePattern) -> Reply:
    return _reply_about_best(context, pattern, _describe_node, lambda _: True)


def reply_when(context: Context, pattern: NodePattern) -> Reply:
    is_current = not pattern.name or context.match_pattern(pattern)
    if not is_current and (
        removed := history.find_removed_node(context.db, context.graph, pattern)
    ):
        subject = Wording(removed.graph).format_subject(removed.node_id)
        sentence = f"I heard {context.format_age(removed.source)} that {subject} gone"
        return Reply([sentence], [_format_time(removed.source.time)])
    return _reply_about_best(context, pattern, _find_last_mention, lambda _: True)


def reply_before(context: Context, pattern: NodePattern) -> Reply:
    """The pattern's first spatial relation is the later place, and does not identify the node."""
    later = next(
        (r for r in pattern.relations if not r.is_inverse and is_spatial_predicate(r.predicate)),
        None,
    )
    subject = replace(pattern, relations=tuple(r for r in pattern.relations if r is not later))
    return _reply_about_best(
        context,
        subject,
        lambda _, node_id: _find_earlier_place(context, node_id, later.other if later else None),
        lambda _: True,
    )


def _reply_about_best(
    context: Context,
    pattern: NodePattern,
    reply_about: Callable[[Context, int], Reply],
    is_informative: Callable[[int], bool] | None = None,
) -> Reply:
    """Reply about the best match, and mention the others."""
    has_conditions = bool(pattern.attributes or pattern.relations)
    node_ids, caveat = context.match_pattern(pattern, include_synonyms=has_conditions), ""
    if not node_ids:
        if removal := misses.reply_removed(context, pattern):
            return removal
        if not (node_ids := _match_shorter_name(context, pattern)):
            return misses.reply_not_known(context, pattern)
        caveat = f"I take that to mean {context.format_node(min(node_ids))}"
    best_id, *other_ids = context.rank_nodes(node_ids, pattern.name, is_informative)
    reply, other_ids = reply_about(context, best_id), other_ids[:_MAX_NAMED_OTHERS]
    if len(node_ids) - 1 > len(other_ids):
        others = f"I know of {english.format_number(len(node_ids) - 1)} others"
    else:
        phrases = [
            f"{context.format_node(i, is_definite=False)} {context.format_position(i)}".strip()
            for i in other_ids
        ]
        others = f"I also know of {', and '.join(phrases)}" if phrases else ""
    return Reply([caveat, *reply.sentences, others], reply.values, [best_id, *other_ids])


def _match_shorter_name(context: Context, pattern: NodePattern) -> set[int]:
    """Match "coffee mug" to the only mug, if it is named just "mug" and nothing contradicts it."""
    graph, (first, _, name) = context.graph, pattern.name.partition(" ")
    node_ids = graph.index.by_head_word.get(get_head_word(pattern.name), set())
    if len(node_ids) != 1 or split_label(pattern.name)[1] or " of " in pattern.name:
        return set()
    node = graph[min(node_ids)]
    is_identifying = lexicon.is_color(first) or first in graph.index.by_head_word or "'" in first
    if is_identifying or is_room(node) or context.is_person(node.id) or node.name != name:
        return set()
    if any(lexicon.are_contradictory(first, attribute) for attribute in node.attributes):
        return set()
    return context.match_pattern(replace(pattern, node_id=node.id))


def _locate_node(context: Context, node_id: int) -> Reply:
    graph, pronoun = context.graph, context.format_pronoun_subject(node_id)
    chain, home = places.find_place_chain(graph, node_id), places.find_usual_places(graph, node_id)
    if get_count(graph[node_id]) == 0:
        chain = chain or home
        source = context.find_latest_evidence([Fact(node_id, "attribute", "0")])
        sentences = [misses.format_out_of_stock(context, node_id), context.format_evidence(source)]
        usual = f"{pronoun} usually {context.format_chain(chain)}" if chain else ""
        return Reply([*sentences, usual], _get_names(chain))
    if chain:
        sentence = f"{context.format_subject(node_id)} {context.format_position(node_id)}"
        age = context.format_evidence(context.find_chain_evidence(chain))
        return Reply([sentence, age], _get_names(chain))
    if node_id == context.room_id:
        return Reply([f"we're in {context.format_node(node_id)} now"])
    departure = context.find_departure(node_id)
    sentences = format_unplaced(context, node_id, departure)
    if not home:
        return Reply(sentences)
    is_away = departure is not None and departure.holder_id in (place.node.id for place in home)
    sentences.append(f"{pronoun} usually {context.format_chain(home)}")
    return Reply(sentences, () if is_away else _get_names(home))


def format_unplaced(context: Context, node_id: int, departure: Departure | None) -> list[str]:
    """Return the sentences for a node with no place: it is missing, or its place is not known."""
    unknown = f"I don't know where {context.format_subject(node_id)}"
    if departure is None or departure.holder_id not in context.graph:
        return [unknown]
    place = places.convert_edge_to_place(context.graph, departure.interval.edge, node_id)
    pronoun, last_place = context.format_pronoun_subject(node_id), context.format_chain([place])
    sentences = [
        f"{pronoun} no longer {last_place}",
        context.format_evidence(departure.interval.end),
    ]
    if not departure.is_missing:
        return [f"{unknown} now", *sentences]
    if context.is_person(node_id):
        return [f"{context.format_node(node_id)} has left", *sentences]
    return [f"{context.format_subject(node_id)} missing", *sentences]


def _find_home(context: Context, node_id: int) -> Reply:
    subject = f"{context.format_node(node_id)} {context.select_form(node_id, 'belongs', 'belong')}"
    if home := places.find_usual_places(context.graph, node_id):
        age = context.format_evidence(context.find_chain_evidence(home))
        return Reply([f"{subject} {context.format_chain(home)}", age], _get_names(home))
    position = context.format_position(node_id)
    current = f", but {context.format_pronoun_subject(node_id)} {position}" if position else ""
    return Reply([f"I don't know where {subject}{current}"])


def _find_earlier_place(context: Context, node_id: int, later: NodePattern | None) -> Reply:
    """Find the chain before the latest stay in `later`, or before the current chain."""
    past, chains = history.trace_chains(context.db, context.graph, node_id)
    subject = f"{context.format_node(node_id)} {context.select_form(node_id, 'was', 'were')}"
    suffix = f"before {context.format_pattern(later)}" if later else "before"
    later_ids = (match_pattern(past, later) or context.match_pattern(later)) if later else set()
    current_ids: set[int] | None = None
    for chain, end in chains:
        chain_ids = {place.node.id for place in chain}
        if (chain_ids & later_ids) if later else current_ids is None:
            current_ids = chain_ids
        # A chain within the current one is a less precise record of the same place.
        elif current_ids is not None and end and not chain_ids <= current_ids:
            position = Wording(past).format_chain(chain)
            sentence = f"{suffix if later else 'before that'}, {subject} {position}"
            return Reply([sentence, f"that changed {context.format_age(end)}"], _get_names(chain))
    return Reply([f"I don't know where {subject} {suffix}"])


def _find_color(context: Context, node_id: int) -> Reply:
    node, subject = context.graph[node_id], context.format_subject(node_id, is_bare=True)
    colors = [item for item in node.attributes if lexicon.is_color(item)]
    colors = colors or [
        word for word in node.name.split()[:1] if word != node.name and lexicon.is_color(word)
    ]
    if not colors:
        return Reply([f"I don't know what color {subject}"])
    source = context.find_latest_evidence([Fact(node_id, "attribute", item) for item in colors])
    return Reply(
        [f"{subject} {english.join_phrases(colors)}", context.format_evidence(source)], colors
    )


def _describe_node(context: Context, node_id: int) -> Reply:
    graph, node = context.graph, context.graph[node_id]
    clauses = []  # Each follows a subject and its copula.
    if attributes := [item for item in node.attributes if not item.isdecimal()]:
        clauses.append(context.format_attributes(node_id, attributes))
    if position := context.format_position(node_id):
        clauses.append(position)
    elif home := places.find_usual_places(graph, node_id):
        clauses.append(f"usually {context.format_chain(home)}")
    subjects = (
        context.format_subject(node_id, is_bare=True),
        context.format_pronoun_subject(node_id),
    )
    sentences = [f"{subject} {clause}" for subject, clause in zip(subjects, clauses, strict=False)]
    if (count := get_count(node)) is not None:
        quantity = english.format_quantity(count, format_name(node.name))
        sentences.append(f"there {'is' if count == 1 else 'are'} {quantity}")
    verbs = (POSSESSION, *places.CARRYING_VERBS)
    part_ids = [edge.target for edge in graph.edges_from(node_id) if edge.predicate in verbs]
    if part_ids:
        subject = context.format_node(node_id, is_bare=True)
        parts = [
            context.format_node(part_id, is_definite=False).replace(f"{subject}'s", "the")
            for part_id in dict.fromkeys(part_ids[:_MAX_PARTS])
        ]
        verb = context.select_form(node_id, "has", "have")
        sentences.append(f"{subject} {verb} {english.join_phrases(parts)}")
    nothing = f"I know of {context.format_node(node_id)}, but have no details"
    return Reply(sentences or [nothing], node.attributes)


def _find_last_mention(context: Context, node_id: int) -> Reply:
    db = context.db
    intervals = evidence.find_location_history(db, node_id)
    sources = [
        context.find_latest_evidence([*tables.select_current_facts(db, node_id)]),
        context.find_chain_evidence(places.find_holder_chain(context.graph, node_id)[:1]),
        *evidence.find_denials(db, node_id).values(),
        *(interval.end for interval in intervals),
    ]
    latest = max(filter(None, sources), key=lambda source: source.time)
    sentence = f"I last heard about {context.format_node(node_id)} {context.format_age(latest)}"
    return Reply([sentence], [_format_time(latest.time)])


def _format_time(time_s: float) -> str:
    return datetime.fromtimestamp(time_s).astimezone().isoformat(timespec="seconds")


def _get_names(chain: Sequence[Place]) -> list[str]:
    return [place.node.name for place in chain]
