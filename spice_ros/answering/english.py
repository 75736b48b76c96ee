"""English inflection and the formatting of lists and durations."""

import re
from collections.abc import Sequence

from spice_ros.graph import lexicon
from spice_ros.graph.labels import NUMBER_VALUES, split_label
from spice_ros.graph.morphology import get_head_word, singularize_name, stem_word

_NUMBER_WORDS = {value: word for word, value in NUMBER_VALUES.items() if 0 < value <= 12}
_MASS_NOUNS = lexicon.build_stem_set(
    "water milk tea coffee juice wine beer tonic oil sugar salt flour rice pasta bread butter "
    "cheese cereal food fruit soup honey jam meat ice tape glue paint paper foil soap shampoo "
    "detergent bleach sanitizer sanitiser gel gauze saline oxygen argon nitrogen ethanol insulin "
    "heparin medicine medication paracetamol equipment furniture cutlery laundry linen bedding "
    "luggage rubbish trash garbage mail money cash chalk ink toner solder string sand soil compost "
    "hay wood fuel petrol diesel gas toothpaste sandpaper stationery clothing polish grease wax "
    "fluid liquid wire powder cream lotion solution acid flux resin cement mulch feed"
)
_SINGULAR_NOUNS = re.compile(r"(?:ss|us|[^k]is|\b(?:gas|lens|canvas|atlas|thermos|mattress))$")
_STATIC_VERBS = ("sit", "lay", "lie", "stand", "rest")
_PASSIVE_VERBS = lexicon.build_stem_set(
    "mount tape stack attach plug park tie install drape store fix pin fill cover connect tuck "
    "prop bolt clip chain wrap fold line surround"
)
_TIME_UNITS_S = (
    ("year", 31_536_000), ("month", 2_592_000), ("week", 604_800), ("day", 86_400),
    ("hour", 3600), ("minute", 60),
)  # fmt: skip


def is_plural_name(name: str) -> bool:
    """Return whether the head noun is plural: True for "rolls of tape", not for "box of pens"."""
    word = split_label(name.partition(" of ")[0])[0].rpartition(" ")[2]
    return not _SINGULAR_NOUNS.search(word) and singularize_name(word) != word


def is_mass_noun(name: str) -> bool:
    return get_head_word(name) in _MASS_NOUNS and not is_plural_name(name)


def pluralize_name(name: str) -> str:
    if is_plural_name(name) or is_mass_noun(name):
        return name
    head, separator, complement = name.partition(" of ")
    for pattern, replacement in (
        (r"\bperson$", "people"), (r"\bchild$", "children"), (r"\b(wo)?man$", r"\1men"),
        (r"\bmouse$", "mice"), (r"(?<=shel|.kni|.loa|scar)fe?$", "ves"), (r"\bknife$", "knives"),
        (r"(?<=[^aeiou])y$", "ies"), (r"(s|x|ch|sh)$", r"\1es"), (r"$", "s"),
    ):  # fmt: skip
        if re.search(pattern, head):
            return f"{re.sub(pattern, replacement, head)}{separator}{complement}"
    return name


def add_indefinite_article(phrase: str) -> str:
    has_vowel_sound = re.match(r"(?!uni|us[abe]|ut[ei]|eu|one\b)[aeiou]|hour|x-|8|1[18]\b", phrase)
    return f"{'an' if has_vowel_sound else 'a'} {phrase}"


def format_number(value: int) -> str:
    return _NUMBER_WORDS.get(value, str(value))


def format_quantity(count: int, name: str) -> str:
    """Return "one mug", "three mugs" or "no mugs"."""
    noun = singularize_name(name) if count == 1 else pluralize_name(name)
    return f"{format_number(count) if count else 'no'} {noun}"


def join_phrases(phrases: Sequence[str], conjunction: str = "and") -> str:
    if len(phrases) < 2:
        return "".join(phrases)
    return f"{', '.join(phrases[:-1])} {conjunction} {phrases[-1]}"


def join_sentences(*sentences: str) -> str:
    """Capitalize and punctuate each sentence, skipping empty ones."""
    return " ".join(
        f"{text[0].upper()}{text[1:]}{'' if text.endswith('?') else '.'}"
        for text in sentences
        if text
    )


def format_predicate(predicate: str) -> str:
    """Return the words that follow "is": "on" for "sit on", "hanging from" for "hang from"."""
    verb, _, rest = predicate.partition(" ")
    if verb in _STATIC_VERBS and rest:
        return rest
    if predicate in ("held by", "part of") or re.fullmatch(
        r"in|inside|into|within|on|onto|atop|at|to|from|by|of|for|with|near|next|close|beside|"
        r"behind|under|underneath|below|beneath|above|over|around|across|against|along|alongside|"
        r"between|among|opposite|outside|through|down|up|adjacent|left|right|north|south|east|west|"
        r"\w+(?:ing|ed)",
        verb,
    ):
        return predicate
    is_passive = rest and stem_word(verb) in _PASSIVE_VERBS
    stem = re.sub(r"^([^aeiou]*[aeiou])([bdgmnpt])$", r"\1\2\2", verb).removesuffix("e")
    return f"{stem}{'ed' if is_passive else 'ing'} {rest}".strip()


def format_age(age_s: float) -> str:
    """Return "just now", "a minute ago" or "ten minutes ago"."""
    for unit, unit_s in _TIME_UNITS_S:
        if (count := int(age_s // unit_s)) > 0:
            age = add_indefinite_article(unit) if count == 1 else format_quantity(count, unit)
            return f"{age} ago"
    return "just now"
