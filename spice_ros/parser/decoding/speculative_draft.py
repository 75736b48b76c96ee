"""Draft tokens for speculative decoding, from the utterance's own words.

Most of a program is the words of the utterance, each with an operator. The draft lexicon has the
most frequent operator and form of each word in the training data: "=red", ">sit", or "" for a word
that programs omit. A rejected draft costs time, but never changes the result.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby

from spice_ros.parser import notation
from spice_ros.parser.notation import ATTRIBUTE, EDGE, OPERATORS, SEPARATOR, TARGET, Claim

DraftLexicon = dict[str, str]

MAX_NGRAM_LENGTH = 4


def build_draft_lexicon(turns: Iterable[tuple[str, Sequence[Claim]]]) -> DraftLexicon:
    """Count the forms of each word. Names are omitted, since unknown words are drafted as names."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for text, claims in turns:
        words = [(claim.operator, word) for claim in claims for word in claim.text.split()]
        forms = {word: operator + word for operator, word in words if operator == ATTRIBUTE}
        forms |= {word: operator + word for operator, word in words if operator == EDGE}
        verbs = {word[:3]: form for word, form in forms.items() if form[0] == EDGE}
        forms |= {w: w for claim in claims for r in claim.references for w in r.name.split()}
        for word in _split_words(text) if claims else ():
            verb = verbs.get(word[:3], "") if word.endswith(("ing", "ed", "s")) else ""
            counts[word][forms.get(word, verb)] += 1
    modes = {word: counts[word].most_common(1)[0][0] for word in sorted(counts)}
    return {word: form for word, form in modes.items() if form != word and counts[word].total() > 1}


def build_draft_program(text: str, default_subject: str, lexicon: DraftLexicon) -> str:
    """Replace each word with its form. `default_subject` is used if no name comes first."""
    forms = (lexicon.get(word, word) for word in _split_words(text))
    program = attributes = ""  # Attributes precede a noun in English, and follow it in a program.
    is_in_predicate = False
    for symbol, group in groupby(forms, _get_leading_symbol):
        words = [form.removeprefix(symbol) for form in group]
        if symbol == ATTRIBUTE:
            attributes += "".join(f" {ATTRIBUTE} {word}" for word in words)
        elif symbol == EDGE:
            prefix = program if is_in_predicate else f"{program or default_subject} {EDGE}"
            program, is_in_predicate = f"{prefix} {' '.join(words)}", True
        elif symbol == SEPARATOR:
            delimiter = TARGET if is_in_predicate else f" {SEPARATOR}" if program else ""
            program += f"{delimiter} {' '.join(words)}{attributes}"
            attributes, is_in_predicate = "", False
    return (f"{program or default_subject}{attributes}" if attributes else program).strip()


def propose_draft_tokens(draft: list[int], generated: list[int]) -> list[int]:
    """Return the rest of `draft` after its longest n-gram that matches the end of `generated`."""
    if not generated:
        return draft
    for n in range(min(MAX_NGRAM_LENGTH, len(generated)), 0, -1):
        ends = [i for i in range(n, len(draft)) if draft[i - n : i] == generated[-n:]]
        if ends:
            return draft[min(ends, key=lambda end: generated.count(draft[end])) :]
    return []


def _get_leading_symbol(form: str) -> str:
    """Return the operator of `form`, `SEPARATOR` for a name, or "" for an omitted word."""
    return SEPARATOR if form and form[0] not in OPERATORS else form[:1]


def _split_words(text: str) -> list[str]:
    return notation.normalize_term(text).replace(".", " ").replace("'s", " 's").split()
