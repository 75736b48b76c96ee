"""Read scripts: dialogues of `utterance | program` lines, each after a `# setting` header.

In a file with no `#` line, each turn is a separate dialogue.

Do not rename the bundled files: their names determine the dialogue ids, and so the splits.
"""

from collections.abc import Iterator
from pathlib import Path

from spice_ros.datasets.dialogues import Dialogue, Turn
from spice_ros.errors import SpiceError
from spice_ros.parser import notation
from spice_ros.runtime.file_io import read_numbered_lines

SCRIPTS_DIRECTORY = Path(__file__).with_name("scripts")
DESCRIPTIONS_DIRECTORY = Path(__file__).with_name("descriptions")  # Long single-turn utterances.
SITUATED_DIRECTORY = Path(__file__).with_name("situated")  # Tours, owners, counts and questions.
CORRECTIONS_DIRECTORY = Path(__file__).with_name("corrections")  # For the model's error kinds.


def read_script(path: Path) -> Iterator[Dialogue]:
    lines = list(read_numbered_lines(path))
    has_headers = any(line.startswith("#") for _, line in lines)
    turns_by_line: dict[int, list[Turn]] = {}
    for number, line in lines:
        if not has_headers or line.startswith("#") or not turns_by_line:
            turns = turns_by_line[number] = []
        if not line.startswith("#"):
            text, separator, program = line.rpartition("|")
            try:
                if not separator:
                    raise SpiceError("expected `utterance | program`")
                claims = notation.parse_program(program)
            except SpiceError as error:
                raise SpiceError(f"{path}, line {number}: {error}") from None
            turns.append(Turn(text.strip(), program=notation.format_program(claims)))
    for number, turns in turns_by_line.items():
        yield Dialogue(f"{path.stem}-{number}", turns=tuple(turns), origin=f"{path}, line {number}")


def read_scripts(directory: Path) -> list[Dialogue]:
    return [dialogue for path in sorted(directory.glob("*.txt")) for dialogue in read_script(path)]
