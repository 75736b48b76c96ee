"""Labels: the numbers and letters that identify a node, such as "12b" in "room 12b"."""

import re

_UNITS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen"
_UNITS += " fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBER_VALUES = {word: value for value, word in enumerate(_UNITS.split())}
NUMBER_VALUES |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}

# A number or letter before one of these words is not a count or an article.
_FUNCTION_WORDS = (
    "is|are|was|were|isn't|has|have|had|and|or|but|so|in|inside|on|at|to|from|by|with|under|near|"
    "next|behind|beside|for|the|there|here|now|too|then|as|where|which|that|it|i|we|again|instead"
)
_NUMBER_WORD = f"(?:{'|'.join(sorted(NUMBER_VALUES, key=len, reverse=True))})"
_CONTINUATION = (
    rf"(?:[ -](?:oh?[ -])*{_NUMBER_WORD}| (?:oh? )*\d| hundred(?: and(?= {_NUMBER_WORD}\b))?)"
)
_NUMBER = rf"(?:\d{{2,6}}|(?:{_NUMBER_WORD}\b|\d)(?:{_CONTINUATION}\b){{0,6}})"
_LETTER = "[a-hj-z]"
_PHRASE_END = rf"$|'s\b|[,.?](?!\d)| (?:{_FUNCTION_WORDS})\b"
# With no determiner, a number after one of these nouns is a label, whichever word follows it.
_LABELED_NOUNS = (
    "room|bed|bay|ward|bin|rack|shelf|drawer|locker|cupboard|cabinet|table|desk|aisle|lab|office|"
    "station|level|door|gate|tray|box|unit|zone|lane|dock|bench|fridge|freezer"
)
_LABEL_IN_TEXT = re.compile(
    rf"\b(?!(?:{_FUNCTION_WORDS}|{_NUMBER_WORD}|an?|of|oh|hundred)\b)(?<!')"
    rf"(?P<noun>(?P<labeled_noun>{_LABELED_NOUNS})|[a-z]+(?:[a-rt-z]|ss|us)) "
    rf"(?:number )?(?:(?P<prefix>{_LETTER})[ -]?)?"
    rf"(?:(?P<number>{_NUMBER})(?:[ -]?(?P<suffix>[b-hj-z]|a(?={_PHRASE_END})))?"
    rf"(?=(?P<end>{_PHRASE_END})| )|(?P<letter>{_LETTER})(?={_PHRASE_END}))"
)
_DETERMINER_BEFORE = re.compile(r"\b(?:the|an?|this|that|each|my|your|our|\w+'s) (?:\w+ )?$")
_GIVING_VERB_BEFORE = re.compile(r"\b(?:gave|given?|handed|lent|sent|left|got) $")
_LABEL_WORD = re.compile(r"[a-z]|[a-z]{0,2}-?\d[\w.-]*")


def split_label(name: str) -> tuple[str, str]:
    """Return ("room", "12b") for "room 12b". The label is empty if `name` has none."""
    noun, _, label = name.rpartition(" ")
    return (noun, label) if noun and _LABEL_WORD.fullmatch(label) else (name, "")


def normalize_labels(text: str) -> str:
    """Spell each label in lowercase `text` as names do: "room 302" for "room three oh two"."""

    def replace_label(match: re.Match[str]) -> str:
        return f"{match['noun']} {label}" if (label := _format_label(match)) else match[0]

    return _LABEL_IN_TEXT.sub(replace_label, text)


def find_labels(text: str) -> list[tuple[str, str]]:
    """Return each label in lowercase `text`, with the word before it."""
    labels = ((match["noun"], _format_label(match)) for match in _LABEL_IN_TEXT.finditer(text))
    return [(noun, label) for noun, label in labels if label]


def find_numbers(text: str) -> list[str]:
    """Return each number in lowercase `text` in digits, whether it is a label or a count."""
    return [_convert_to_digits(number) for number in re.findall(rf"\b{_NUMBER}", text)]


def _format_label(match: re.Match[str]) -> str:
    """Return "" for a count, a pronoun ("the red one") or a hesitation ("put a, um, box")."""
    prefix, number, suffix, letter = (
        match[key] or "" for key in ("prefix", "number", "suffix", "letter")
    )
    before = match.string[max(match.start() - 40, 0) : match.start()]
    if letter:
        is_article = letter == "a" and match.string.startswith(",", match.end())
        return "" if is_article or prefix else letter
    is_certain = match["labeled_noun"] and not _DETERMINER_BEFORE.search(before)
    is_pronoun = number == "one" and not (prefix or suffix)
    if not is_certain and (
        match["end"] is None or is_pronoun or _GIVING_VERB_BEFORE.search(before)
    ):
        return ""
    return f"{prefix}{_convert_to_digits(number)}{suffix}"


def _convert_to_digits(number: str) -> str:
    """Concatenate the digit groups: "two oh four" and "two hundred and four" both give "204"."""
    digits = ""
    trailing_zero_count = 0  # Zeros that the next word may fill, as after "twenty" or "hundred".
    for word in re.findall(r"\w+", number.replace(" and", "")):
        if word == "hundred":
            digits, trailing_zero_count = f"{digits}00", 2
            continue
        group = word if word.isdecimal() else str(NUMBER_VALUES.get(word, 0))
        if group != "0" and len(group) <= trailing_zero_count:
            digits = digits[: -len(group)]
        digits += group
        trailing_zero_count = 1 if word in _TENS.split() else 0
    return digits
