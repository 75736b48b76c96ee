"""Read ALFRED's instructions as dialogues that must not change the graph."""

from collections.abc import Iterator
from pathlib import Path

from spice_ros.datasets.dialogues import Dialogue, Turn
from spice_ros.intent.episode_readers import read_episodes


def read_commands(path: Path) -> Iterator[Dialogue]:
    """Yield a one-turn dialogue for each distinct goal or step instruction in `path`."""
    steps = (step for episode in read_episodes(path) for step in episode.goal.iter_subtree())
    texts = dict.fromkeys(text.strip() for step in steps for text in step.utterances)
    for number, text in enumerate(texts, 1):
        yield Dialogue(f"command{number}", turns=(Turn(text, program=""),))
