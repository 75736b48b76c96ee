"""The record of one change to a store."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from spice_ros.graph.facts import Fact
from spice_ros.graph.operations import Operation

if TYPE_CHECKING:
    from spice_ros.graph.answer import Answer

Cause = Literal[
    "speech", "text", "locate", "apply", "undo", "clear", "import", "erase",
    "revert", "merge", "lock", "alias",
]  # fmt: skip


@dataclass(frozen=True)
class Update:
    """An utterance or edit, and the operations that it caused.

    Attributes:
        cause: The kind of input or edit.
        operations: The applied operations; empty if the graph did not change.
        transcript: The text of the utterance; empty for an edit.
        confidence: The parser's confidence in the operations, from 0 to 1.
        withheld: Operations that the write policy did not apply.
        mentioned: The IDs of the nodes that the utterance refers to, its subject first.
        revision: The store's revision after the update. Set by the store.
        time: The commit time, in seconds since the Unix epoch. Set by the store.
        asserted_facts: The facts that the utterance stated, whether or not the graph changed.
        denied_facts: The facts that the utterance denied, whether or not the graph changed.
        answers: The answer to each question in the utterance. Not stored.
        clarification: The robot's question to the speaker, or an empty string. Not stored.
    """

    cause: Cause
    operations: tuple[Operation, ...] = ()
    transcript: str = ""
    confidence: float = 1.0
    withheld: tuple[Operation, ...] = ()
    mentioned: tuple[int, ...] = ()
    revision: int = 0
    time: float = 0.0
    asserted_facts: tuple[Fact, ...] = ()
    denied_facts: tuple[Fact, ...] = ()
    answers: "tuple[Answer, ...]" = ()
    clarification: str = ""

    @property
    def answer(self) -> "Answer | None":
        """The last of `answers`, or None."""
        return self.answers[-1] if self.answers else None

    def to_json(self) -> dict[str, Any]:
        """Serialize the update. "answer" and "clarification" are present only if set."""
        data: dict[str, Any] = {
            "revision": self.revision,
            "time": self.time,
            "cause": self.cause,
            "transcript": self.transcript,
            "confidence": self.confidence,
            "operations": [operation.to_json() for operation in self.operations],
            "withheld": [operation.to_json() for operation in self.withheld],
        }
        if answer := self.answer:
            data["answer"] = {"kind": answer.kind, "text": answer.text, "values": [*answer.values]}
        if self.clarification:
            data["clarification"] = self.clarification
        return data


class Provenance(NamedTuple):
    """The update that asserted a fact."""

    revision: int
    time: float
    cause: Cause
    transcript: str
    confidence: float = 1.0
