"""Links between a frame's fillers and the nodes of a scene graph."""

from collections.abc import Collection, Sequence
from itertools import compress

from spice_ros.graph.morphology import get_head_word, stem_word
from spice_ros.graph.scene_graph import Node
from spice_ros.intent.language.ibm_model1 import Lexicon
from spice_ros.intent.language.tokenization import tokenize_text
from spice_ros.intent.semantic_frames import UNBOUND, SemanticFrame, normalize_filler


def map_names_to_fillers(names: Collection[str], known: set[str], lexicon: Lexicon) -> set[str]:
    """Return the fillers that node `names` denote: "coffee mugs" gives the `known` filler `mug`.

    An unmatched name becomes a new filler, unless it is a synonym of a known one, as "counter" is.
    """
    known_by_stem = {stem_word(filler): filler for filler in known}
    fillers, unmatched = set(), []
    for name in names:
        key = normalize_filler(name)
        if filler := known_by_stem.get(stem_word(key)) or known_by_stem.get(get_head_word(name)):
            fillers.add(filler)
        elif key:
            unmatched.append(name)
    synonyms = lexicon.match_synonyms(list(map(get_head_word, unmatched)), list(known)).any(axis=0)
    return fillers | {normalize_filler(name) for name in compress(unmatched, ~synonyms)}


def link_roles(
    frame: SemanticFrame,
    words: Sequence[str],
    nodes: Sequence[Node],
    lexicon: Lexicon,
    mentioned_ids: Sequence[int],
) -> dict[str, int]:
    """Return the node id for each role whose filler matches one of `nodes`.

    Matches are ranked by the overlap of their name and attributes with `words`, then by exact
    rather than synonymous name, then by position in `mentioned_ids`, then by highest id.
    """
    roles = {role: filler for role, filler in frame.roles if filler != UNBOUND}
    head_words = [get_head_word(node.name) for node in nodes]
    synonyms = lexicon.match_synonyms(head_words, list(roles.values())).tolist()
    recency = {node_id: -index for index, node_id in enumerate(mentioned_ids)}
    node_ids: dict[str, int] = {}
    for (role, filler), synonym_row in zip(roles.items(), synonyms, strict=True):
        ranks = []
        for node, head_word, is_synonym in zip(nodes, head_words, synonym_row, strict=True):
            is_exact = stem_word(filler) in (stem_word(normalize_filler(node.name)), head_word)
            if (is_exact or is_synonym) and node.id not in node_ids.values():
                overlap = set(tokenize_text(" ".join((node.name, *node.attributes)))) & set(words)
                ranks.append((len(overlap), is_exact, recency.get(node.id, -len(recency)), node.id))
        if ranks:
            node_ids[role] = max(ranks)[-1]
    return node_ids
