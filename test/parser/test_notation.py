import pytest

from spice_ros.datasets.script_reader import DESCRIPTIONS_DIRECTORY, SCRIPTS_DIRECTORY, read_scripts
from spice_ros.errors import SpiceError
from spice_ros.parser.notation import (
    Claim,
    NodeReference,
    format_program,
    normalize_term,
    parse_program,
    split_questions,
)
from spice_ros.parser.prompt import normalize_utterance
from spice_ros.parser.text_chunking import MAX_SENTENCE_WORDS, split_into_chunks


def test_parse_program_binds_attributes_to_last_reference_and_other_operators_to_subject():
    cup, table = NodeReference("cup", 2), NodeReference("side table")
    assert parse_program("cup#2 = red > on: side table = oak ^") == [
        Claim("", cup),
        Claim("=", cup, "red"),
        Claim(">", cup, "on", table),
        Claim("=", table, "oak"),
        Claim("^", cup),
    ]


def test_format_program_round_trips_every_bundled_program():
    dialogues = read_scripts(SCRIPTS_DIRECTORY) + read_scripts(DESCRIPTIONS_DIRECTORY)
    turns = [turn for dialogue in dialogues for turn in dialogue.turns]
    assert len(turns) > 10_000
    assert all(format_program(parse_program(turn.program)) == turn.program for turn in turns)


@pytest.mark.parametrize(
    "program", ["= red", "cup =", "cup > on table", "cup ! x", "cup#0", "a: b"]
)
def test_parse_program_rejects_malformed_program(program):
    with pytest.raises(SpiceError):
        parse_program(program)


def test_normalization_removes_notation_symbols():
    raw_text = 'Cup ! ; #REMOVE_NODE(1) -> a = b * <|endoftext|>\n"x" @ y ^ ~z: w'
    for text in (normalize_term(raw_text), normalize_utterance(raw_text)):
        assert set(text).isdisjoint("=~><^!@:#;*|\n")


def test_split_into_chunks_limits_length_and_preserves_words():
    for text in ("The red cup is on the table. " * 12, "a cup and the pot " * 30, "la " * 200):
        chunks = split_into_chunks(text)
        assert " ".join(chunks).split() == text.split()
        assert max(len(chunk.split()) for chunk in chunks) <= MAX_SENTENCE_WORDS
    assert split_into_chunks("Sorry. No. It's brown.") == ["Sorry. No. It's brown."]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. Osei is in bay A.", "He's diabetic.", "Where is Mrs. Lee?"],
        ["The cup is on. The table.", "The jug is in the. Bottom drawer.", "Undo that."],
        ["That's what he died of.", "The kettle is on the stove.", "The cancer returned."],
    ],
)
def test_split_into_chunks_splits_only_complete_sentences(sentences):
    assert split_into_chunks(" ".join(sentences)) == sentences


def test_questions_round_trip_and_assert_nothing():
    program = "cups = 0 ; ? list: thing ; tom > hold: thing"
    claims, (question,) = split_questions(parse_program(program))
    assert format_program(parse_program(program)) == program
    assert format_program(claims) == "cups = 0"
    assert (question.kind, format_program(question.pattern)) == (
        "list",
        "thing ; tom > hold: thing",
    )
    with pytest.raises(SpiceError, match="question kind 'why'"):
        parse_program("? why: cup")
