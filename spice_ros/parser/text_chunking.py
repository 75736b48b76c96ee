"""Split a transcript into sentences, and long sentences into chunks that the model can parse."""

import re

MAX_SENTENCE_WORDS = 36
MAX_CHUNK_WORDS = 26  # For the parts of a longer sentence.

_SENTENCE_BOUNDARY = re.compile(r"(?<=[.?!])\s+|\s*\n\s*")
# An abbreviation, or a hesitation that Whisper punctuated.
_INCOMPLETE_ENDING = re.compile(
    r"(?i)(?:\b(?:mr|mrs|ms|dr|prof|st|the|an|and|my|um|uh)\.|\.\.\.|\b(?:in|on|at|is) a\.)$"
)
_FINAL_PREPOSITION = re.compile(r"(?i)\b(?:in|on|at|of|to|under|behind|beside|near)\.$")
_NOUN_PHRASE = re.compile(r"(?i)(?:the|an?)(?: \w+){1,2}\.?")
_CORRECTION_MARKER = re.compile(r"(?i)(?:\W*(?:oh|no|sorry|wait|actually)){1,4}\W*")
# In order of preference.
_CLAUSE_BOUNDARIES = (
    re.compile(r"(?i)(?<=;)\s+|\s+(?=(?:and|but|while) (?:the|there|then|it|i|we)\b)"),
    re.compile(r"(?i)(?<=,)\s+|\s+(?=(?:and|there's|there is|there are)\b)"),
    re.compile(r"\s+"),
)


def split_into_chunks(text: str) -> list[str]:
    """Return the sentences of `text`. A fragment is joined to the sentence before it."""
    sentences: list[str] = []
    for part in _SENTENCE_BOUNDARY.split(text.strip()):
        if sentences and _is_continuation(sentences[-1], part):
            sentences[-1] += f" {part}"
        else:
            sentences.append(part)
    return [chunk for sentence in sentences for chunk in _split_sentence(sentence, 0)]


def _is_continuation(sentence: str, part: str) -> bool:
    ending = sentence[-20:]
    return bool(
        _INCOMPLETE_ENDING.search(ending)
        or _CORRECTION_MARKER.fullmatch(sentence)
        or (_FINAL_PREPOSITION.search(ending) and _NOUN_PHRASE.fullmatch(part))
    )


def _split_sentence(text: str, boundary_index: int) -> list[str]:
    if len(text.split()) <= MAX_SENTENCE_WORDS:
        return [text]
    merged: list[str] = []
    for part in _CLAUSE_BOUNDARIES[boundary_index].split(text):
        if merged and len(f"{merged[-1]} {part}".split()) <= MAX_CHUNK_WORDS:
            merged[-1] += f" {part}"
        else:
            merged.append(part)
    return [chunk for part in merged for chunk in _split_sentence(part, boundary_index + 1)]
