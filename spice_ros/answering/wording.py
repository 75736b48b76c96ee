"""Noun phrases and clauses for nodes, patterns and chains of places."""

import re
from collections.abc import Sequence

from spice_ros.answering import english
from spice_ros.graph import lexicon, places
from spice_ros.graph.containment import POSSESSION, is_room
from spice_ros.graph.labels import split_label
from spice_ros.graph.morphology import get_head_word, singularize_name, stem_word
from spice_ros.graph.places import HELD_BY, PART_OF, Place
from spice_ros.graph.scene_graph import Node, SceneGraph
from spice_ros.graph.search import NodePattern, Relation

_MAX_ADJECTIVES = 2
_POSITIONS = (*lexicon.ORDINALS, "top", "middle", "bottom", "upper", "lower", "left", "right")
_PREDICATIVE_ONLY = re.compile(r"\d+|on|off|up|down|asleep|awake|ajar|.* (?:in|on|off|of .*)")


def get_count(node: Node) -> int | None:
    """Return the stated number of members of a group, or None."""
    return next(
        (int(item) for item in node.attributes if item.isdecimal() and len(item) < 19), None
    )


class Wording:
    """Formats the nodes of one graph.

    Args:
        graph: The graph.
    """

    def __init__(self, graph: SceneGraph) -> None:
        self.graph = graph

    def is_person(self, node_id: int) -> bool:
        return places.is_person(self.graph, node_id)

    def is_plural(self, node_id: int) -> bool:
        name = self.graph[node_id].name
        return english.is_plural_name(name) and not (self.is_person(node_id) and _is_proper(name))

    def select_form(self, node_id: int, singular: str = "is", plural: str = "are") -> str:
        return plural if self.is_plural(node_id) else singular

    def format_node(self, node_id: int, is_definite: bool = True, is_bare: bool = False) -> str:
        """Return "the blue cart", "a blue cart", "three cups", "Anna's badge", "Tom" or "bed 4".

        `is_bare` omits the adjectives.
        """
        node = self.graph[node_id]
        if self.is_person(node_id) and _is_proper(node.name):
            return node.name.title()
        if split_label(node.name)[1]:
            return format_name(node.name)
        adjectives = [] if is_bare else _select_adjectives(node.attributes)
        phrase = " ".join((*adjectives, format_name(node.name)))
        owner_ids = [] if self.is_person(node_id) else places.find_owner_ids(self.graph, node_id)
        if owner_ids:
            owners = [self.format_node(owner_id) for owner_id in owner_ids[:2]]
            return f"{english.join_phrases(owners)}'s {phrase}"
        if is_definite or is_room(node) or set(adjectives) & set(_POSITIONS):
            return f"the {phrase}"
        if count := get_count(node):
            return english.format_quantity(count, phrase)
        return _add_indefinite_determiner(phrase)

    def format_subject(self, node_id: int, is_bare: bool = False) -> str:
        """Return a definite noun phrase with its copula: "the gloves are"."""
        return f"{self.format_node(node_id, is_bare=is_bare)} {self.select_form(node_id)}"

    def format_pronoun_subject(self, node_id: int) -> str:
        """Return "it's" or "they're". A person's gender is unknown, so the name is repeated."""
        if self.is_person(node_id):
            return self.format_subject(node_id)
        return self.select_form(node_id, "it's", "they're")

    def format_chain(self, chain: Sequence[Place]) -> str:
        """Return "in the second drawer of the blue cart, in the supply room"."""
        text = ""
        for place in chain:
            is_known_part = (
                place.predicate == PART_OF
                and get_head_word(self.graph[place.source].name) in lexicon.PART_NOUNS
            )
            if text and is_known_part:
                text += f" of {self.format_node(place.node.id)}"
                continue
            if place.predicate in (HELD_BY, PART_OF) and not is_known_part:
                preposition = "with"
            else:
                preposition = english.format_predicate(place.predicate)
            text += f"{', ' if text else ''}{preposition} {self._format_objects(place)}"
        return text

    def format_position(self, node_id: int) -> str:
        """Return the node's chain, after an adjacent node if it stands directly in a room."""
        chain = places.find_place_chain(self.graph, node_id)
        if chain and chain[0].is_holder and is_room(chain[0].node):
            chain = places.find_adjacent_places(self.graph, node_id)[:1] + chain
        return self.format_chain(chain)

    def format_pattern(self, pattern: NodePattern, is_definite: bool = True) -> str:
        """Return a noun phrase for what a question describes, whether or not it exists."""
        if pattern.node_id is not None and pattern.node_id in self.graph:
            return self.format_node(pattern.node_id)
        owner = next((item for item in pattern.relations if _is_named_owner(item)), None)
        adjectives = [a for a in pattern.attributes if pattern.name and _is_attributive(a)]
        phrase = " ".join((*adjectives, format_name(pattern.name)))
        if not pattern.name:
            phrase = "anyone" if pattern.is_person else "anything"
        elif self._is_proper_name(pattern.name):
            phrase = pattern.name.title()
        elif owner:
            phrase = f"{self.format_pattern(owner.other)}'s {phrase}"
        elif not split_label(pattern.name)[1]:
            phrase = f"the {phrase}" if is_definite else _add_indefinite_determiner(phrase, "any ")
        relations = [self.format_relation(item) for item in pattern.relations if item is not owner]
        states = [item for item in pattern.attributes if item not in adjectives]
        states += [f"not {item}" for item in pattern.excluded_attributes]
        copula = "are" if english.is_plural_name(pattern.name) else "is"
        clause = [f"that {copula} {english.join_phrases(states)}"] if states else []
        return " ".join((phrase, *relations, *clause))

    def format_relation(self, relation: Relation) -> str:
        """Return a phrase that can follow a noun: "on the table", "held by Tom"."""
        other, predicate = self.format_pattern(relation.other), relation.predicate
        negation = "not " if relation.is_negated else ""
        if predicate == POSSESSION:
            if not relation.is_inverse:
                return f"{negation}with {other}"
            preposition = "belonging to" if self._is_proper_name(relation.other.name) else "of"
            return f"{negation}{preposition} {other}"
        if not relation.is_inverse:
            return f"{negation}{english.format_predicate(predicate)} {other}"
        if predicate in places.CARRYING_VERBS[:2]:
            return f"{negation}held by {other}"
        copula = "are" if english.is_plural_name(relation.other.name) else "is"
        return f"that {other} {copula} {negation}{english.format_predicate(predicate)}"

    def format_edge(
        self, source: int, predicate: str, target: int, is_negated: bool = False
    ) -> str:
        """Return a clause: "the mug is in the sink", "Tom has the keys"."""
        subject, other = self.format_node(source), self.format_node(target)
        other = other.replace(f"{subject}'s ", "the ", 1)
        verb, _, preposition = predicate.partition(" ")
        if verb == POSSESSION and self.is_person(source) and not self.is_person(target):
            thing = f"the {format_name(self.graph[target].name)} {self.select_form(target)}"
            return f"{thing} {'not ' if is_negated else ''}{subject}'s"
        if verb in (POSSESSION, "belong", "contain"):
            if verb == POSSESSION:
                other = self.format_node(target, is_definite=False)
            singular = "has" if verb == POSSESSION else f"{verb}s"
            forms = (f"doesn't {verb}", f"don't {verb}") if is_negated else (singular, verb)
            words = (subject, self.select_form(source, *forms), preposition, other)
            return " ".join(filter(None, words))
        negation = "not " if is_negated else ""
        return (
            f"{self.format_subject(source)} {negation}{english.format_predicate(predicate)} {other}"
        )

    def format_attributes(self, node_id: int, attributes: Sequence[str]) -> str:
        """Return what follows "is": "red and chipped", "a nurse" or "the second one"."""
        phrases = []
        for attribute in attributes:
            head = get_head_word(attribute)
            is_noun = head.endswith(("er", "or", "ist", "man", "ian", "ant"))
            if head in lexicon.PERSON_NOUNS or (is_noun and self.is_person(node_id)):
                attribute = english.add_indefinite_article(attribute)
            elif attribute in _POSITIONS:
                attribute = f"the {attribute} {self.select_form(node_id, 'one', 'ones')}"
            phrases.append(attribute)
        return english.join_phrases(phrases)

    def _is_proper_name(self, name: str) -> bool:
        if (verdict := places.classify_name(name)) is None:
            node_ids = self.graph.index.by_head_word.get(get_head_word(name), ())
            verdict = bool(node_ids) and self.is_person(next(iter(node_ids)))
        return bool(verdict) and _is_proper(name)

    def _format_objects(self, place: Place) -> str:
        """Return the place's node, or both nodes of "between"."""
        node_ids = [place.node.id]
        if place.predicate.endswith("between"):
            edges = self.graph.edges_from(place.source)
            node_ids = [edge.target for edge in edges if edge.predicate == place.predicate]
        return english.join_phrases([self.format_node(node_id) for node_id in node_ids])


def format_name(name: str) -> str:
    """Return a name with its label in capitals: "room 12B"."""
    noun, label = split_label(name.replace("_", " "))
    return f"{noun} {label.upper()}".strip()


def format_kind(name: str) -> str:
    """Return a name in the singular and without its label: "bin" for "bins" and "bin 4"."""
    return singularize_name(split_label(name)[0])


def _is_proper(name: str) -> bool:
    """Return whether a person's `name` takes no article: "tom" and "dad", but not "nurse"."""
    is_role = get_head_word(name) in (*lexicon.PERSON_NOUNS, "cleaner")
    return not is_role or stem_word(name) in lexicon.KINSHIP_NAMES


def _is_named_owner(relation: Relation) -> bool:
    name = relation.other.name
    is_possession = relation.predicate == POSSESSION and relation.is_inverse
    return is_possession and bool(name) and places.classify_name(name) is not False


def _is_attributive(attribute: str) -> bool:
    return not _PREDICATIVE_ONLY.fullmatch(attribute)


def _select_adjectives(attributes: Sequence[str]) -> list[str]:
    """Return the attributes that best identify a node, in the order of English adjectives."""
    adjectives = [a for a in attributes if _is_attributive(a) and not lexicon.is_state(a)]
    adjectives.sort(key=lambda item: (item not in _POSITIONS, not lexicon.is_color(item)))
    return sorted(
        adjectives[:_MAX_ADJECTIVES],
        key=lambda item: (
            item not in _POSITIONS,
            item in lexicon.MATERIALS,
            lexicon.is_color(item),
        ),
    )


def _add_indefinite_determiner(phrase: str, plural_determiner: str = "") -> str:
    if english.is_plural_name(phrase) or english.is_mass_noun(phrase):
        return f"{plural_determiner}{phrase}"
    return english.add_indefinite_article(phrase)
