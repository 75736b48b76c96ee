import random

import numpy as np
import pytest

from spice_ros.parser.context_selection import PromptContext
from spice_ros.parser.decoding import speculative_draft
from spice_ros.parser.decoding.greedy import DecodedProgram, Prompt, decode_program
from spice_ros.parser.decoding.name_constraint import NameConstraint
from spice_ros.parser.decoding.token_grammar import DecodingState, TokenGrammar
from spice_ros.parser.notation import parse_program
from spice_ros.parser.prompt import Vocabulary

SENTENCES = [
    "A red cup is on the wooden table.",
    "two dogs running through a muddy field next to an old barn",
    "Could you open the window?",
    "Behind the forklift there are six pallets and a fire extinguisher.",
]


@pytest.fixture(scope="module")
def parser(models):
    return models.parser


@pytest.mark.parametrize("text", SENTENCES)
def test_speculative_decoding_matches_greedy_decoding_for_any_draft(parser, text):
    prompt, rng = parser.build_prompt(PromptContext(), text, None), random.Random(0)
    constraint = NameConstraint(PromptContext(), text)
    expected = decode_program(parser.model, parser.grammar, constraint, prompt, 80, lambda _: [])
    result = parser.parse_utterance(PromptContext(), text)
    assert result.claims == parser.build_result(expected).claims
    for drafter in (
        lambda generated: expected.tokens[len(generated) :],
        lambda generated: expected.tokens[len(generated) :][:2] + rng.sample(range(999), 3),
    ):
        actual = decode_program(parser.model, parser.grammar, constraint, prompt, 80, drafter)
        assert actual.tokens == expected.tokens


def test_grammar_yields_valid_programs_from_random_logits(parser):
    vocabulary, rng = parser.vocabulary, np.random.default_rng(0)
    token_ids = vocabulary.output_token_ids
    short_tokens = [t for t, text in vocabulary.term_tokens.items() if len(text.strip()) < 2]
    bias = np.zeros(len(token_ids))
    bias[np.isin(token_ids, short_tokens)] += 1.0
    bias[np.isin(token_ids, list(vocabulary.symbol_token_ids.values()))] += 3.0

    class RandomLogitsModel:
        def compute_logits(self, *_):
            return rng.normal(size=(1, len(bias))) + bias

    operators, constraint = set(), NameConstraint(PromptContext(), "a cup in bin 4")
    for _ in range(60):
        prompt = Prompt([0] * 3)
        program = decode_program(
            RandomLogitsModel(), parser.grammar, constraint, prompt, 25, lambda _: []
        )
        claims, confidence, _ = parser.build_result(program)
        operators |= {claim.operator for claim in claims}
        # A truncated program has a confidence of 0, and can end within a name.
        names = [reference.name for claim in claims for reference in claim.references]
        assert all(map(constraint.allows_name, names if confidence else names[:-1])), names
    assert operators >= set("=~><^!@")


@pytest.mark.parametrize(("empty_probability", "expected"), [(0.1, "cup"), (0.3, "")])
def test_grammar_selects_empty_program_below_min_nonempty_probability(
    parser, empty_probability, expected
):
    vocabulary = parser.vocabulary
    logits = np.full(len(vocabulary.output_token_ids), -50.0)
    for program, probability in (
        ("", empty_probability),
        ("cup", 0.6 * (1 - empty_probability)),
        ("mug", 0.4 * (1 - empty_probability)),
    ):
        first_token = vocabulary.encode_program(program)[0]
        logits[vocabulary.output_token_ids.index(first_token)] = np.log(probability)
    start = DecodingState(NameConstraint(PromptContext(), "a cup or a mug"))
    token, _ = TokenGrammar(vocabulary, 0.8).select_token(start, logits)
    assert vocabulary.decode([token]) == expected


def test_build_result_gives_truncated_program_zero_probability(parser):
    tokens = parser.vocabulary.encode_program("cup !")
    for length, expected in ((len(tokens), 1.0), (len(tokens) - 1, 0.0)):
        result = parser.build_result(DecodedProgram(tokens[:length], [1.0] * length, 1.0))
        assert result.confidence == expected
    assert parser.build_result(DecodedProgram([], [], 1.0)) == ([], 0.0, 1.0)


def test_format_1_vocabulary_has_no_questions_and_no_label_normalization(parser):
    vocabulary = Vocabulary(parser.vocabulary.directory, is_format_1=True)
    removed_ids = set(parser.vocabulary.output_token_ids) - set(vocabulary.output_token_ids)
    assert vocabulary.decode(list(removed_ids)) == "?"
    for expected, actual in (("bin four ->", vocabulary), ("bin 4 ->", parser.vocabulary)):
        assert actual.decode(actual.encode_prompt(PromptContext(), "bin four")) == expected


def test_draft_program_uses_forms_from_training_data():
    turn = ("a red cat sitting on a mat", parse_program("cat = red > sit on: mat"))
    lexicon = speculative_draft.build_draft_lexicon([turn] * 2)
    program = speculative_draft.build_draft_program("A dog sitting on a red rug.", "", lexicon)
    assert program == "dog > sit on: rug = red"
    assert speculative_draft.propose_draft_tokens([1, 2, 3, 2, 4], [1, 2, 3, 9, 2]) == [4]
