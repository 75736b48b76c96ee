"""An utterance between `Pipeline.propose` and `Pipeline.commit`, and its plan."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from spice_ros.graph.operations import Pose
from spice_ros.graph.update import Cause, Update
from spice_ros.parser.binding import NodeIds
from spice_ros.parser.context_selection import (
    DialogueState,
    PromptContext,
)
from spice_ros.parser.notation import Claim, Question
from spice_ros.parser.semantic_parser import ParseResult
from spice_ros.runtime.devices import Array

Reply = Literal["undo", "yes", "no"]


class BoundQuestion(NamedTuple):
    question: Question
    text: str
    pinned_ids: NodeIds  # The references that the text does not name, such as pronouns.


@dataclass
class UpdatePlan:
    """The result of the chunks planned so far. It is complete when `pending_chunks` is empty."""

    base: tuple[object, ...]  # The store, revision, state and threshold that it is valid for.
    update: Update  # Its transcript has only the chunks that state facts.
    dialogue_state: DialogueState  # The state after `update`.
    pending_chunks: deque[str]
    context: PromptContext | None = None  # Of the first pending chunk, once it is selected.
    questions: list[BoundQuestion] = field(default_factory=list)
    unbound_denials: list[Claim] = field(default_factory=list)  # About nodes that do not exist.
    reply: Reply | None = None
    is_confident: bool = True
    statement_probability: float = 1.0  # The lowest of any chunk that states facts.
    ambiguous_id: int | None = None  # A node that the model chose from `candidate_ids`.
    candidate_ids: list[int] = field(default_factory=list)


@dataclass
class Proposal:
    """A parsed utterance that is not yet committed. Pass it to `Pipeline.commit`."""

    cause: Cause
    time_s: float
    transcript: str = ""
    is_write_allowed: bool = True
    pose: Pose | None = None  # The robot's, at `time_s`.
    chosen_ids: dict[int, int] = field(default_factory=dict)  # Replacements for ambiguous nodes.
    fusion_embeddings: "Array | None" = None
    stage_durations_s: dict[str, float] = field(default_factory=dict)
    parse_results: dict[str, ParseResult] = field(default_factory=dict)  # Cached by prompt.
    plan: UpdatePlan | None = None

    @contextmanager
    def measure_stage(self, stage: str) -> Iterator[None]:
        start_s = time.perf_counter() - self.stage_durations_s.get(stage, 0.0)
        yield
        self.stage_durations_s[stage] = time.perf_counter() - start_s
