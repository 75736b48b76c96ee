"""Whisper speech recognition, with a cost proportional to the utterance duration.

Whisper was trained on 30 s windows. Its encoder is equally accurate on the clip plus short padding,
but without the trailing silence its decoder repeats the transcript instead of stopping. The last
frames of a precomputed encoding of silence are therefore appended to the encoder output.
"""

import math
import re
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tokenizers import Tokenizer

from spice_ros.errors import SpiceError
from spice_ros.runtime.devices import Array, should_use_cuda
from spice_ros.runtime.model_cache import resolve_model_directory
from spice_ros.speech import SAMPLE_RATE
from spice_ros.speech.mel import HOP_LENGTH, LogMel
from spice_ros.speech.pcm import convert_to_float
from spice_ros.speech.segmenter import Segmenter
from spice_ros.speech.whisper import FULL_WINDOW_FRAMES, MAX_GENERATED_TOKENS, count_parameters
from spice_ros.speech.whisper_loader import load_whisper

DEFAULT_MODEL = "openai/whisper-base.en"
MAX_DURATION_S = 30

# The encoder outputs 50 frames per second.
_SAMPLES_PER_FRAME = 2 * HOP_LENGTH
_PADDING_FRAMES = 100
_SILENCE_FRAMES = 100

_MAX_TOKENS_PER_SECOND = 7  # Fast speech reaches about 5.
_TOKEN_MARGIN = 10
_TARGET_PEAK = 0.5
# Whisper's initial prompt for a retry. It biases decoding toward scene descriptions.
_RETRY_PROMPT = "A man standing next to a wooden table. White cups on the shelf. The door is open."
_RETRY_LOG_PROB_THRESHOLD = -0.3
_BACKUP_LOG_PROB_THRESHOLD = -0.2
_NOISY_SNR_DB = 20
_MIN_SIMILARITY = 0.75  # Character-level, between the unprompted and the prompted transcript.
# Three or more words that occur twice in succession, or one or two that occur four times.
_REPETITION_PATTERN = re.compile(
    r"\b(\w+(?:\W+\w+){2,}?)(?:\W+\1\b)+|\b(\w+(?:\W+\w+)??)(?:\W+\2\b){3,}", re.IGNORECASE
)


@dataclass(frozen=True)
class Transcript:
    text: str  # Empty if the audio is not speech.
    # The encoder output without padding: float32 [frames, width], 50 frames per second.
    features: "Array | None" = field(default=None, compare=False, repr=False)


class _DecodingResult(NamedTuple):
    text: str
    score: float  # Mean log probability per token.
    no_speech_probability: float
    is_complete: bool  # Decoding stopped before the token limit.

    @property
    def has_repetition(self) -> bool:
        return not self.is_complete or _REPETITION_PATTERN.search(self.text) is not None

    @property
    def needs_vad_check(self) -> bool:
        return self.has_repetition or self.score < -0.7 or self.no_speech_probability > 0.1

    @property
    def is_hallucination(self) -> bool:
        """Noise that passes the VAD, such as a sneeze, decodes to a short, improbable phrase."""
        if self.no_speech_probability > 0.5:
            return self.score < -0.5
        if self.no_speech_probability > 0.2 or len(self.text.split()) <= 2:
            return self.score < -1.0
        return self.score < -1.5


class Recognizer:
    """Transcribes one utterance, and computes the audio features for the parser.

    If `backup_model` has more parameters than `model`, it transcribes noisy speech on which `model`
    has low confidence. It is downloaded immediately; on a CPU it is loaded on first use.
    """

    def __init__(
        self, model: str | Path = DEFAULT_MODEL, device: str = "auto", backup_model: str = ""
    ) -> None:
        directory = resolve_model_directory(model)
        self._model = load_whisper(directory, device)
        self._mel = LogMel(self._model.mel_band_count)
        self._tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))
        task = "<|en|><|transcribe|>" if self._model.is_multilingual else ""
        prompt = f"<|startoftranscript|>{task}<|notimestamps|>"
        self._prompt_ids, self._retry_prompt_ids = (
            self._tokenizer.encode(text, add_special_tokens=False).ids
            for text in (prompt, f"<|startofprev|> {_RETRY_PROMPT}{prompt}")
        )
        self.device: str = self._model.device

        backup_directory = resolve_model_directory(backup_model) if backup_model else directory
        self._has_backup = count_parameters(backup_directory) > count_parameters(directory)
        self._get_backup = cache(lambda: Recognizer(backup_directory, device))
        if self._has_backup and should_use_cuda(device):
            self._get_backup()
        elif self._has_backup:
            from spice_ros.speech.cpu_whisper import convert_whisper

            convert_whisper(backup_directory)

    def transcribe(self, samples: np.ndarray) -> Transcript:
        """Transcribe one utterance of at most `MAX_DURATION_S`, at any amplitude."""
        samples = _normalize_audio(samples)
        encoded, features = self._encode_short_window(samples)
        text = self._decode_with_fallback(samples, encoded) if samples.any() else ""
        return Transcript(text, features)

    def compute_features(self, samples: np.ndarray) -> Array:
        """Return the `features` of `transcribe`, without decoding."""
        return self._encode_short_window(_normalize_audio(samples))[1]

    def _encode_short_window(self, samples: np.ndarray) -> tuple[Array, Array]:
        """Return the encoder output with and without its padding."""
        frame_count = max(math.ceil(len(samples) / _SAMPLES_PER_FRAME), 1)
        window_frames = min(frame_count + _PADDING_FRAMES, FULL_WINDOW_FRAMES)
        encoded = self._encode_window(samples, window_frames)
        return encoded, encoded[:frame_count]

    def _decode_with_fallback(self, samples: np.ndarray, encoded: Array) -> str:
        """Return the transcript, or "" for non-speech.

        The fallbacks are, in order: the full 30 s window, the backup model and `_RETRY_PROMPT`.
        """
        max_tokens = _TOKEN_MARGIN + _MAX_TOKENS_PER_SECOND * len(samples) // SAMPLE_RATE
        result = self._decode_text(encoded, max_tokens, self._prompt_ids)
        if result.needs_vad_check and not Segmenter().push(samples):
            return ""
        if result.has_repetition:
            encoded, max_tokens = self._encode_window(samples, FULL_WINDOW_FRAMES), 2 * max_tokens
            result = self._decode_text(encoded, max_tokens, self._prompt_ids)
        if result.is_hallucination or not re.search(r"\w", result.text):
            return ""
        if self._has_backup and result.score < _BACKUP_LOG_PROB_THRESHOLD and _is_noisy(samples):
            return self._get_backup().transcribe(samples).text
        if result.is_complete:  # Any remaining repetition is in the audio.
            return self._retry_with_prompt(result, encoded, max_tokens)
        match = _REPETITION_PATTERN.search(result.text)
        return result.text[: max(match.end(1), match.end(2))] if match else ""

    def _retry_with_prompt(self, first: _DecodingResult, encoded: Array, max_tokens: int) -> str:
        """Decode again with `_RETRY_PROMPT` if `first.score` is below the retry threshold.

        On noise, Whisper can hallucinate the prompt. The second transcript is returned only if it
        has no repetition and its similarity to `first.text` is at least `_MIN_SIMILARITY`.
        """
        if first.score >= _RETRY_LOG_PROB_THRESHOLD:
            return first.text
        second = self._decode_text(encoded, max_tokens, self._retry_prompt_ids)
        similarity = SequenceMatcher(None, first.text.lower(), second.text.lower(), False).ratio()
        return first.text if second.has_repetition or similarity < _MIN_SIMILARITY else second.text

    def _encode_window(self, samples: np.ndarray, frame_count: int) -> Array:
        return self._model.encode(self._mel(samples, 2 * frame_count))

    def _decode_text(self, encoded: Array, max_tokens: int, prompt: list[int]) -> _DecodingResult:
        silence_frames = min(_SILENCE_FRAMES, FULL_WINDOW_FRAMES - len(encoded))
        max_tokens = min(max_tokens, MAX_GENERATED_TOKENS)
        tokens, score, no_speech = self._model.generate(encoded, silence_frames, prompt, max_tokens)
        text = self._tokenizer.decode(tokens).strip()
        return _DecodingResult(text, score, no_speech, len(tokens) < max_tokens)


def _is_noisy(samples: np.ndarray) -> bool:
    """Compare the SNR with `_NOISY_SNR_DB`. The noise floor is the 10th percentile of the power."""
    padded = np.pad(samples, (0, -len(samples) % _SAMPLES_PER_FRAME))
    power = np.square(padded.reshape(-1, _SAMPLES_PER_FRAME)).mean(axis=1)
    return bool(power.mean() < np.percentile(power, 10) * 10 ** (_NOISY_SNR_DB / 10))


def _normalize_audio(samples: np.ndarray) -> np.ndarray:
    """Remove the DC offset and scale to `_TARGET_PEAK`. Whisper omits words at low levels."""
    if (duration_s := len(samples) / SAMPLE_RATE) > MAX_DURATION_S:
        raise SpiceError(f"the utterance lasts {duration_s:.1f} s; the limit is {MAX_DURATION_S} s")
    samples = convert_to_float(samples)
    if not len(samples) or samples.min() == samples.max():
        return np.zeros_like(samples)
    samples = samples - samples.mean()
    return np.asarray(samples * np.float32(_TARGET_PEAK / max(np.abs(samples).max(), 1e-9)))
