"""Read evaluation cases from dialogues, overheard lines, FACTUAL captions and ALFRED commands."""

import random
from dataclasses import dataclass
from pathlib import Path

from spice_ros.datasets.alfred import read_commands
from spice_ros.datasets.dialogue_replay import fill_reference_graphs
from spice_ros.datasets.dialogues import Dialogue, Turn, read_dialogues
from spice_ros.datasets.factual import read_captions
from spice_ros.errors import SpiceError
from spice_ros.evaluation.metrics import Triples, normalize_factual_triples
from spice_ros.evaluation.overheard import build_initial_states
from spice_ros.parser.context_selection import DialogueState
from spice_ros.runtime.file_io import read_numbered_lines


@dataclass(frozen=True)
class EvaluationCase:
    dialogue: Dialogue
    triples: Triples | None = None  # FACTUAL's own triples, which a graph cannot always represent.
    overheard_state: DialogueState | None = None  # For an overheard line: the state before it.


def read_cases(path: Path, limit: int | None = None) -> list[EvaluationCase]:
    """Read the labeled dialogues. `limit` takes a seeded sample, as files are often sorted."""
    if path.suffix.lower() == ".csv":
        cases = []
        for caption in read_captions(path):
            turn = Turn(caption.text, graph=caption.build_graph())
            triples = normalize_factual_triples(caption.facts)
            cases.append(EvaluationCase(Dialogue(caption.id, turns=(turn,)), triples))
    elif path.suffix.lower() == ".txt":
        cases = [_build_overheard_case(path, *line) for line in read_numbered_lines(path)]
    else:
        dialogues = read_commands(path) if path.suffix.lower() == ".gz" else read_dialogues(path)
        cases = [EvaluationCase(fill_reference_graphs(dialogue)) for dialogue in dialogues]
    cases = [case for case in cases if any(map(_has_label, case.dialogue.turns))]
    if not cases:
        raise SpiceError(
            f"{path} has no turn with a `graph`, `expected` or `answer` to score against"
        )
    if limit is None or limit >= len(cases):
        return cases
    return [cases[index] for index in sorted(random.Random(0).sample(range(len(cases)), limit))]


def _build_overheard_case(path: Path, line_number: int, text: str) -> EvaluationCase:
    states = build_initial_states()
    graph, state = states[(line_number - 1) % len(states)]
    name = f"line {line_number}"
    dialogue = Dialogue(name, graph, (Turn(text, graph=graph),), f"{path}, {name}")
    return EvaluationCase(dialogue, overheard_state=state)


def _has_label(turn: Turn) -> bool:
    return any(label is not None for label in (turn.graph, turn.expected, turn.answer))
