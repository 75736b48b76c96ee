"""Read lines of overheard human conversation, which must not change the graph."""

import gzip
import re
from collections.abc import Iterator
from pathlib import Path

from spice_ros.datasets.dialogues import Dialogue, Turn
from spice_ros.errors import SpiceError

MIN_WORDS, MAX_WORDS = 4, 24  # A shorter line can be a reply to the robot, such as "yes".
_COPULA_PATTERN = re.compile(r"(?i)\b(?:is|are|has|have|got|put|left|there)\b|'(?:s|re)\b")


def read_conversation_lines(path: Path) -> Iterator[Dialogue]:
    """Yield the hard negatives in a gzipped text file: lines with a verb that can state a fact."""
    try:
        lines = gzip.decompress(path.read_bytes()).decode("utf-8-sig").splitlines()
    except (OSError, EOFError, UnicodeDecodeError) as error:
        raise SpiceError(f"{path} is not a gzipped UTF-8 text file: {error}") from None
    for number, line in enumerate(lines, 1):
        if MIN_WORDS <= len(line.split()) <= MAX_WORDS and _COPULA_PATTERN.search(line):
            yield Dialogue(f"conversation-{number}", turns=(Turn(line, program=""),))
