"""Whisper on a CPU: CTranslate2 in int8."""

from pathlib import Path

import numpy as np
from ctranslate2 import StorageView
from ctranslate2.models import Whisper

from spice_ros.errors import SpiceError
from spice_ros.runtime.conversion_cache import get_or_convert_model
from spice_ros.runtime.devices import Array, get_cpu_thread_count
from spice_ros.speech.mel import LogMel
from spice_ros.speech.whisper import FULL_WINDOW_FRAMES, Generation, is_ctranslate2_model


def convert_whisper(source_directory: Path) -> Path:
    """Return the model's directory in CTranslate2's format, converting it on first use."""
    if is_ctranslate2_model(source_directory):
        return source_directory

    def convert(output_directory: Path) -> None:
        from ctranslate2.converters import TransformersConverter  # It imports transformers.

        converter = TransformersConverter(str(source_directory), copy_files=["tokenizer.json"])
        try:
            # OpenAI released half precision; loading quantizes from it.
            converter.convert(str(output_directory), quantization="float16", force=True)
        except ValueError as error:
            raise SpiceError(f"cannot convert {source_directory} as Whisper: {error}") from error

    return get_or_convert_model(source_directory, "whisper-ct2", convert)


class CpuWhisper:
    device = "cpu"

    def __init__(self, source_directory: Path) -> None:
        directory = convert_whisper(source_directory)
        thread_count = get_cpu_thread_count()
        try:
            self._model = Whisper(str(directory), compute_type="int8", intra_threads=thread_count)
        except RuntimeError as error:
            raise SpiceError(f"cannot load Whisper from {directory}: {error}") from error
        self.mel_band_count: int = self._model.n_mels
        self.is_multilingual: bool = self._model.is_multilingual
        silence_directory = get_or_convert_model(directory, "whisper-silence", self._save_silence)
        self._silence: np.ndarray = np.load(silence_directory / "encoded.npy")

    def encode(self, mel: np.ndarray) -> np.ndarray:
        return np.array(self._model.encode(StorageView.from_array(mel[None])))[0]

    def generate(
        self, encoded: Array, silence_frames: int, prompt: list[int], max_tokens: int
    ) -> Generation:
        silence = self._silence[FULL_WINDOW_FRAMES - silence_frames :]
        (result,) = self._model.generate(
            StorageView.from_array(np.concatenate([encoded, silence])[None]),
            [prompt],
            beam_size=1,
            # CTranslate2 reserves half of max_length for the prompt.
            max_length=max_tokens + max(max_tokens, len(prompt)),
            return_scores=True,
            return_no_speech_prob=True,
        )
        return Generation(result.sequences_ids[0], result.scores[0], result.no_speech_prob)

    def _save_silence(self, output_directory: Path) -> None:
        mel = LogMel(self.mel_band_count)(np.zeros(0, np.float32), 2 * FULL_WINDOW_FRAMES)
        np.save(output_directory / "encoded.npy", self.encode(mel))
