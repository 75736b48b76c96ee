"""Make models with random weights run the same forward passes as the trained models.

A random model emits no EOS token and accepts no draft. A trace holds the trained models'
outputs for each dialogue. In a replay every forward pass still runs, and its result is replaced.
"""

from collections import deque
from contextlib import ExitStack
from unittest.mock import patch

from speed import measure_dialogue
from stock import StockParser, TransformersWhisper

from spice_ros.parser.backends.encoders import ModalityEncoders
from spice_ros.parser.decoding.token_grammar import TokenGrammar
from spice_ros.speech.cpu_whisper import CpuWhisper
from spice_ros.speech.cuda_whisper import CudaWhisper


def wrap_methods(wrappers):
    """Patch each (class, method name) so that `wrapper(method, self, *arguments)` runs instead."""
    patches = ExitStack()
    for (owner, name), wrapper in wrappers.items():
        method = getattr(owner, name)

        def call_wrapper(*arguments, wrapper=wrapper, method=method):
            return wrapper(method, *arguments)

        patches.enter_context(patch.object(owner, name, call_wrapper))
    return patches


def record_trace(models, dialogue):
    """Return the trace of `dialogue`. `models` must run on the CPU."""
    trace = {"generations": [], "transcripts": [], "choices": []}

    def create_recorder(key, convert=lambda result: result):
        def record_result(method, *arguments):
            trace[key].append(convert(result := method(*arguments)))
            return result

        return record_result

    wrappers = {
        (CpuWhisper, "generate"): create_recorder("generations"),
        (ModalityEncoders, "transcribe_audio"): create_recorder(
            "transcripts", lambda transcript: transcript.text
        ),
        (TokenGrammar, "select_token"): create_recorder("choices"),
    }
    with wrap_methods(wrappers):
        measure_dialogue(models, dialogue)
    return trace


def replay_trace(traces, models, dialogue):
    """Run `measure_dialogue` on the spice or stock models, with the outputs in `traces`."""
    trace = {key: deque(values) for key, values in traces[str(dialogue.id)].items()}

    def generate(method, model, encoded, silence_frames, prompt, _):
        generation = trace["generations"].popleft()
        method(model, encoded, silence_frames, prompt, len(generation[0]) + 1)
        return generation

    def select_token(method, *arguments):
        method(*arguments)
        return trace["choices"].popleft()

    def transcribe_stock(method, model, samples):
        text = trace["transcripts"].popleft()
        token_ids = model.tokenizer.encode(f" {text}", add_special_tokens=False)
        method(model, samples, len(token_ids) + 1)
        return text

    def generate_stock(method, parser, prompt):
        tokens = []
        while trace["choices"] and parser.vocabulary.eos_token_id not in tokens:
            tokens.append(trace["choices"].popleft()[0])
        method(parser, prompt, len(tokens))
        return tokens

    wrappers = {
        (CudaWhisper, "generate"): generate,
        (TokenGrammar, "select_token"): select_token,
        (TransformersWhisper, "transcribe"): transcribe_stock,
        (StockParser, "generate_tokens"): generate_stock,
    }
    with wrap_methods(wrappers):
        return measure_dialogue(models, dialogue)
