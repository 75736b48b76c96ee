"""Synthetic speech, message headers and encoded audio for tests."""

import io
import re
from functools import cache
from types import SimpleNamespace

import av
import numpy as np
import soxr

from spice_ros.datasets.speech_synthesis import load_voice
from spice_ros.speech.recognizer import Recognizer
from spice_ros.speech.segmenter import Ended, Segmenter

SAMPLE_RATE = 16_000
SENTENCE = "Three boxes are on the shelf."


@cache
def synthesize_speech(text=SENTENCE):
    """Return deterministic samples, with the leading and trailing silence trimmed."""
    from piper_tts import SynthesisConfig

    voice = load_voice("en_US-ljspeech-medium")
    chunks = voice.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    samples = np.concatenate([chunk.audio_float_array for chunk in chunks]) / 2
    samples = soxr.resample(samples, voice.config.sample_rate, SAMPLE_RATE)
    active_indices = np.flatnonzero(np.abs(samples) > 0.01)
    return samples[active_indices[0] : active_indices[-1]]


@cache
def get_recognizer():
    return Recognizer(device="cpu")


def make_silence(duration_s):
    return np.zeros(round(duration_s * SAMPLE_RATE), np.float32)


def synthesize_padded_speech(text=SENTENCE):
    return np.concatenate([make_silence(1), synthesize_speech(text), make_silence(1)])


def split_words(text):
    return re.findall(r"[a-z']+", text.lower().replace("3", "three"))


def transcribe_words(samples):
    return split_words(get_recognizer().transcribe(samples).text)


def segment_utterances(blocks, **options):
    segmenter = Segmenter(**options)
    events = [event for block in blocks for event in segmenter.push(block)] + segmenter.flush()
    return [event.utterance for event in events if isinstance(event, Ended)]


def get_end_s(utterance):
    return utterance.start_s + len(utterance.samples) / SAMPLE_RATE


def convert_samples(samples, dtype):
    if np.dtype(dtype).kind == "f":
        return samples.astype(dtype)
    full_scale = 2 ** (8 * np.dtype(dtype).itemsize - 1)
    offset = full_scale if np.dtype(dtype).kind == "u" else 0
    return np.round(samples * float(full_scale) + offset).astype(dtype)


def split_chunks(values, size):
    return [values[start : start + size] for start in range(0, len(values), size)]


def make_header(stamp_s=0.0):
    stamp = SimpleNamespace(sec=int(stamp_s), nanosec=round(stamp_s % 1 * 1e9))
    return SimpleNamespace(stamp=stamp, frame_id="")


def encode_audio(samples, container_format, codec, rate=SAMPLE_RATE):
    """Return the bytes of a mono audio file."""
    file = io.BytesIO()
    with av.open(file, "w", container_format) as container:
        add_audio_stream(container, samples, codec, rate)
    return file.getvalue()


def add_audio_stream(container, samples, codec, rate=SAMPLE_RATE):
    stream = container.add_stream(codec, rate, layout="mono")
    frame = av.AudioFrame.from_ndarray(
        soxr.resample(samples, SAMPLE_RATE, rate)[None], "flt", "mono"
    )
    frame.sample_rate, frame.pts = rate, 0
    container.mux([*stream.encode(frame), *stream.encode(None)])
