"""English word lists for matching and wording. The files in `words/` are read on first use."""

import re
from functools import cache
from pathlib import Path

from spice_ros.graph.morphology import split_term, stem_word

Words = tuple[str, ...]


def build_stem_set(words: str) -> frozenset[str]:
    return frozenset(map(stem_word, words.split()))


ORDINALS = tuple(
    re.findall(r"\w+", "first second third fourth fifth sixth seventh eighth ninth tenth")
)
COLORS = build_stem_set(
    "red orange yellow green blue purple violet pink brown black white gray grey silver gold "
    "golden beige cream tan navy teal turquoise maroon burgundy crimson scarlet ivory khaki lilac "
    "lavender magenta cyan indigo amber bronze charcoal mauve whitish multicolored multicoloured"
)
TITLES = build_stem_set(
    "mr mrs ms miss mx dr prof professor doctor nurse sister brother father auntie aunt uncle sir "
    "sergeant constable officer inspector captain judge councillor coach chef reverend"
)
KINSHIP_NAMES = build_stem_set(
    "mum mom mummy mommy dad daddy gran granny grandma grandpa grandad nana"
)
PERSON_NOUNS = KINSHIP_NAMES | build_stem_set(
    "person man woman child boy girl kid baby toddler teenager lady gentleman guy mother father "
    "brother sister son daughter wife husband aunt uncle cousin grandmother grandfather friend "
    "neighbor neighbour colleague guest visitor customer client patient resident student pupil "
    "teacher professor lecturer doctor nurse surgeon midwife paramedic pharmacist therapist physio "
    "physiotherapist dentist vet consultant registrar anaesthetist radiographer porter orderly "
    "carer caretaker janitor housekeeper receptionist secretary manager supervisor boss director "
    "foreman assistant intern apprentice trainee volunteer worker employee staff technician "
    "engineer mechanic electrician plumber carpenter gardener chef cook baker barista bartender "
    "waiter waitress cashier clerk courier driver postman guard officer librarian scientist "
    "researcher postdoc operator inspector coach butler vicar farmer artist photographer owner"
)
MATERIALS = frozenset(
    re.findall(r"\w+", "wooden wood oak metal steel brass plastic glass leather cardboard ceramic")
)
# Places that contain things as a room does, besides those that `containment.is_room` accepts.
AREA_NOUNS = build_stem_set(
    "park school cinema theater theatre shop store market station street playground field barn "
    "stable greenhouse terrace stairwell entrance area zone wing suite apartment flat house "
    "building hangar dock chapel church cafe restaurant hospital upstairs downstairs"
)
PART_NOUNS = build_stem_set(
    "drawer shelf door handle lid leg arm top tray compartment pocket wheel slot rack rail hook "
    "basket bin cupboard seat cushion frame screen side back bottom surface section tier level"
)
# Each pair of sides is mutually exclusive.
_OPPOSITES = (
    "open ajar/closed shut locked sealed; locked/unlocked; on running/off; full/empty; "
    "wet damp soaked/dry; clean sterile/dirty soiled dusty muddy stained; hot warm/cold cool; "
    "working fixed repaired/broken faulty busted damaged dead; occupied busy/free vacant empty; "
    "plugged/unplugged; charged/dead flat; awake/asleep; tidy/messy untidy cluttered; "
    "sharp/blunt; lit/unlit; folded/unfolded; blocked clogged/clear; sealed/unsealed; up/down"
)
_STATE_PAIRS = [[set(side.split()) for side in pair.split("/")] for pair in _OPPOSITES.split(";")]
_EXCLUSIVE_QUALITIES = (
    "big large huge/medium/small little tiny; tall long/short low; new/old; heavy/light; "
    "wide/narrow; round circular/square/oval/rectangular; left/right; front/back rear; "
    "top upper/middle/bottom lower; wooden wood oak pine walnut/metal steel iron brass aluminium/"
    f"plastic/glass/leather/cardboard/ceramic/rubber; {'/'.join(ORDINALS)}"
)
_EXCLUSIVE_GROUPS = _STATE_PAIRS + [
    [set(side.split()) for side in group.split("/")] for group in _EXCLUSIVE_QUALITIES.split(";")
]
_STATES = frozenset(word for pair in _STATE_PAIRS for side in pair for word in side)


def split_stems(phrase: str) -> Words:
    return tuple(map(stem_word, split_term(phrase)))


def is_color(attribute: str) -> bool:
    return stem_word(re.split(r"[ -]", attribute)[-1]) in COLORS


def is_state(attribute: str) -> bool:
    """Return whether `attribute` is a changeable state, such as "open" or "leaking"."""
    word = _get_key_word(attribute)
    return word in _STATES or (word.endswith("ing") and word not in ("folding", "sliding"))


def are_contradictory(first: str, second: str) -> bool:
    """Return whether one thing cannot have both attributes, as with "open" and "shut"."""
    first_word, second_word = _get_key_word(first), _get_key_word(second)
    if is_color(first) and is_color(second):
        synonyms = get_synonyms((stem_word(first_word),))
        return first_word != second_word and (second_word,) not in synonyms
    return any(
        first_word in side and second_word in other_side
        for group in _EXCLUSIVE_GROUPS
        for side in group
        for other_side in group
        if side is not other_side
    )


def get_synonyms(stems: Words) -> list[Words]:
    """Return the other names, as words, for the phrase whose words have these `stems`."""
    return _load_synonyms().get(stems, [])


@cache
def load_word_list(name: str) -> frozenset[str]:
    """Return the stems in `words/{name}.txt`."""
    return build_stem_set(_read_words_file(name))


def _get_key_word(attribute: str) -> str:
    """Return "on" for "switched on", "plugged" for "plugged in" and "blue" for "dark blue"."""
    attribute = {"out of order": "broken", "plugged in": "plugged"}.get(attribute, attribute)
    return re.split(r"[ -]", attribute)[-1].replace("grey", "gray")


@cache
def _load_synonyms() -> dict[Words, list[Words]]:
    synonyms: dict[Words, list[Words]] = {}
    for group in re.split(r"[;\n]", _read_words_file("synonyms").strip()):
        phrases = [tuple(split_term(phrase)) for phrase in group.split(",") if phrase]
        for phrase in phrases:
            spaced = " ".join(phrase).replace("-", " ").split()
            for words in {phrase, tuple(spaced), ("".join(spaced),)}:
                entry = synonyms.setdefault(tuple(map(stem_word, words)), [])
                entry += [other for other in phrases if other != phrase and other not in entry]
    return synonyms


def _read_words_file(name: str) -> str:
    text = (Path(__file__).parent / "words" / f"{name}.txt").read_text(encoding="utf-8")
    return re.sub(r"#.*\n", "", text)
