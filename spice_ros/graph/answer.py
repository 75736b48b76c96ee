"""The answer to one question."""

from dataclasses import dataclass
from typing import Any

from spice_ros.graph.query import Match


@dataclass(frozen=True)
class Answer:
    """An answer in English and in machine-readable form.

    Attributes:
        question: The text of the question.
        kind: The kind of question, such as "where", or "unknown" if it was not understood.
        text: The answer in English.
        values: Place names, node names, attributes, a count, a verdict or a time, by `kind`.
        matches: The nodes that the answer is about, best match first.
    """

    question: str
    kind: str
    text: str
    values: tuple[str, ...] = ()
    matches: tuple[Match, ...] = ()

    def to_json(self) -> dict[str, Any]:
        return {
            "question": self.question,
            "kind": self.kind,
            "text": self.text,
            "values": list(self.values),
            "matches": [match.to_json() for match in self.matches],
        }
