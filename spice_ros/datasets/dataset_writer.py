"""Write a builder's output directory resumably: scene-disjoint dialogue files and their audio."""

import json
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock, Timeout

from spice_ros.datasets.dialogues import Dialogue
from spice_ros.datasets.noise_mixer import NoiseMixer
from spice_ros.datasets.speech_synthesis import SpeechSynthesizer
from spice_ros.datasets.splits import SPLITS, Split, assign_split
from spice_ros.errors import SpiceError
from spice_ros.runtime.file_io import read_numbered_lines
from spice_ros.speech.audio_files import write_wav

_LOCK_FILE_NAME = ".lock"


class JsonlJournal:
    """An append-only JSON Lines file. Opening it truncates an incomplete last line."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.exists():
            with path.open("r+b") as file:
                file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))
        self.ids = {record["id"] for record in self}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number, line in read_numbered_lines(self.path) if self.path.exists() else ():
            try:
                yield json.loads(line)
            except ValueError as error:
                raise SpiceError(f"{self.path}, line {number}: {error}") from None

    def append(self, record: dict[str, Any]) -> None:
        with self.path.open("a", encoding="utf-8") as file:
            print(json.dumps(record, ensure_ascii=False), file=file)
        self.ids.add(record["id"])


@dataclass(frozen=True)
class SpeechWriter:
    synthesizer: SpeechSynthesizer
    noise_mixer: NoiseMixer | None = None
    snrs_db: Sequence[float] = ()

    def write_speech(self, text: str, path: Path) -> None:
        """Synthesize `text` to a WAV file. The file name seeds the voice and the noise."""
        rng = random.Random(path.name)
        samples = self.synthesizer.synthesize(text, rng)
        if self.noise_mixer:
            samples = self.noise_mixer.mix(samples, rng.choice(self.snrs_db), rng)
        path.parent.mkdir(exist_ok=True)
        write_wav(path, samples)


class DatasetWriter:
    """Appends dialogues to the files of a directory that `lock_output_directory` has locked."""

    def __init__(
        self, directory: Path, speech_writer: SpeechWriter | None = None, split: Split | None = None
    ) -> None:
        self.directory, self._speech_writer, self._split = directory, speech_writer, split
        self.splits = {name: JsonlJournal(directory / f"{name}.jsonl") for name in SPLITS}
        self.rejected = JsonlJournal(directory / "rejected.jsonl")
        self.journals = (*self.splits.values(), self.rejected)

    def __contains__(self, dialogue: Dialogue) -> bool:
        return any(dialogue.id in journal.ids for journal in self.journals)

    def add_dialogue(self, dialogue: Dialogue, scene_id: str) -> None:
        """Write the audio files before the record, so that a stored dialogue is complete."""
        turns = list(dialogue.turns)
        for index, turn in enumerate(turns):
            if self._speech_writer and turn.text:
                path = self.directory / f"audio/{quote(str(dialogue.id), safe='')}-{index + 1}.wav"
                self._speech_writer.write_speech(turn.text, path)
                turns[index] = replace(turn, audio=path)
        record = replace(dialogue, turns=tuple(turns)).to_json(self.directory)
        self.splits[self._split or assign_split(scene_id)].append(record)


@contextmanager
def lock_output_directory(directory: Path, settings: Mapping[str, Any]) -> Iterator[None]:
    """Create and lock `directory`. It must be empty, or hold a run with equal `settings`."""
    directory.mkdir(parents=True, exist_ok=True)
    settings_json = json.dumps(settings, indent=2, default=lambda path: str(path.resolve()))
    try:
        lock = FileLock(directory / _LOCK_FILE_NAME, timeout=0).acquire()
    except Timeout:
        raise SpiceError(f"another run is writing to {directory}") from None
    with lock:
        path = directory / "settings.json"
        file_names = {entry.name for entry in directory.iterdir()} - {_LOCK_FILE_NAME}
        if file_names and path.name not in file_names:
            raise SpiceError(f"{directory} contains other files; use an empty --output")
        if not file_names or path.read_text("utf-8") != settings_json:
            if file_names - {path.name}:
                raise SpiceError(f"{directory} was created with other options; see {path}")
            path.write_text(settings_json, "utf-8")
        yield
