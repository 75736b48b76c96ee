"""Dialogue files: JSON Lines, one dialogue a line, with the reference graph after each turn."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError, model_validator

from spice_ros.errors import SpiceError
from spice_ros.graph.reading import parse_graph_json
from spice_ros.graph.scene_graph import SceneGraph
from spice_ros.runtime.file_io import read_numbered_lines


@dataclass(frozen=True)
class ReferenceAnswer:
    """The correct `Answer.kind` and `Answer.values` for a question."""

    kind: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Turn:
    text: str | None = None  # The reference transcript if `audio` is set.
    audio: Path | None = None
    image: Path | None = None
    graph: SceneGraph | None = None
    kind: str | None = None
    program: str | None = None  # The utterance in the parser's notation; see docs/parser.md.
    expected: str | None = None  # The answer in bAbI's format, such as "kitchen" or "two".
    answer: ReferenceAnswer | None = None

    def to_json(self, directory: Path) -> dict[str, Any]:
        turn = {key: value for key, value in vars(self).items() if value is not None}
        turn |= {k: os.path.relpath(v, directory) for k, v in turn.items() if isinstance(v, Path)}
        turn |= {"answer": asdict(self.answer)} if self.answer else {}
        return turn if self.graph is None else turn | {"graph": self.graph.to_json()}


@dataclass(frozen=True)
class Dialogue:
    id: str | int
    context: SceneGraph = field(default_factory=SceneGraph)
    turns: tuple[Turn, ...] = ()
    origin: str = ""  # File and line, for error messages.

    def to_json(self, directory: Path) -> dict[str, Any]:
        """Return the JSON record, with media paths relative to `directory`."""
        context = {"context": self.context.to_json()} if len(self.context) else {}
        return {"id": self.id, **context, "turns": [turn.to_json(directory) for turn in self.turns]}


class _TurnRecord(BaseModel):
    text: str | None = None
    audio: str | None = None
    image: str | None = None
    graph: dict[str, Any] | None = None
    kind: str | None = None
    program: str | None = None
    expected: str | None = Field(None, coerce_numbers_to_str=True)
    answer: ReferenceAnswer | None = None

    @model_validator(mode="after")
    def _require_input(self) -> "_TurnRecord":
        if self.text is None and not self.audio:
            raise ValueError("a turn needs `text` or `audio`")
        return self


class _DialogueRecord(BaseModel):
    id: str | int | None = None
    context: dict[str, Any] | None = None
    turns: list[_TurnRecord]


def read_dialogues(path: str | Path) -> list[Dialogue]:
    """Read and validate the whole file, so that an invalid line fails before any processing."""
    path = Path(path)
    dialogues = []
    for number, line in read_numbered_lines(path):
        origin = f"{path}, line {number}"
        try:
            record = _DialogueRecord.model_validate_json(line)
            context = parse_graph_json(record.context) if record.context else SceneGraph()
            turns = tuple(_convert_turn(turn, path.parent) for turn in record.turns)
        except ValidationError as error:
            raise SpiceError(f"{origin}: {format_validation_error(error)}") from None
        except SpiceError as error:
            raise SpiceError(f"{origin}: {error}") from None
        dialogue_id = number if record.id is None else record.id
        dialogues.append(Dialogue(dialogue_id, context, turns, origin))
    return dialogues


def format_validation_error(error: ValidationError) -> str:
    """Return the first error as "field.path: message"."""
    details = error.errors()[0]
    return f"{'.'.join(map(str, details['loc'])) or 'record'}: {details['msg']}"


def _convert_turn(record: _TurnRecord, directory: Path) -> Turn:
    audio, image = (directory / name if name else None for name in (record.audio, record.image))
    for path in (audio, image):
        if path and not path.is_file():
            raise SpiceError(f"there is no file {path}")
    graph = None if record.graph is None else parse_graph_json(record.graph)
    labels = (record.kind, record.program, record.expected, record.answer)
    return Turn(record.text, audio, image, graph, *labels)
