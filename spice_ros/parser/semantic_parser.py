"""Inference: parse an utterance and its graph context into claims."""

import math
import threading
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

from spice_ros.errors import SpiceError
from spice_ros.parser import notation
from spice_ros.parser.checkpoint import Checkpoint
from spice_ros.parser.context_selection import PromptContext
from spice_ros.parser.decoding import greedy
from spice_ros.parser.decoding.greedy import DecodedProgram, Prompt, decode_program
from spice_ros.parser.decoding.name_constraint import NameConstraint
from spice_ros.parser.decoding.speculative_draft import build_draft_program, propose_draft_tokens
from spice_ros.parser.decoding.token_grammar import TokenGrammar
from spice_ros.parser.notation import Claim
from spice_ros.parser.prompt import Vocabulary, normalize_utterance
from spice_ros.runtime.devices import Array, select_torch_device, should_use_cuda

if TYPE_CHECKING:
    import torch

MAX_PROMPT_TOKENS = greedy.MAX_TOKENS - 128  # The remainder is reserved for the program.
MIN_NONEMPTY_PROBABILITY = 0.8  # Below it, a sentence is taken to state and ask nothing.
CONFIDENCE_TOKEN_COUNT = 5


class ParseResult(NamedTuple):
    claims: list[Claim]
    confidence: float  # See `_compute_confidence`.
    nonempty_probability: float = 1.0  # That the utterance states or asks anything.


class SemanticParser:
    def __init__(self, checkpoint: Checkpoint, device: str = "auto") -> None:
        self._checkpoint = checkpoint
        self.vocabulary = Vocabulary(
            checkpoint.architecture.resolve_language_model(), checkpoint.format_version == 1
        )
        self.grammar = TokenGrammar(self.vocabulary, MIN_NONEMPTY_PROBABILITY)
        self._draft_lexicon = checkpoint.load_draft_lexicon()
        self._kv_cache_lock = threading.Lock()
        self.model: greedy.LanguageModel
        if should_use_cuda(device):
            from spice_ros.parser.backends.cuda_model import CudaModel

            torch_device = select_torch_device(device)
            self.device = str(torch_device)
            self.model = CudaModel(checkpoint, self.vocabulary.output_token_ids, torch_device)
        else:
            from spice_ros.parser.backends.onnx_model import OnnxModel

            self.device = "cpu"
            self.model = OnnxModel(checkpoint, self.vocabulary.output_token_ids)
        self._run_self_test()

    def parse_utterance(
        self, context: PromptContext, text: str, fusion_embeddings: "Array | None" = None
    ) -> ParseResult:
        """Decode the program for `text`. `fusion_embeddings` is the result of `fuse_features`."""
        prompt = self.build_prompt(context, text, fusion_embeddings)
        # A program is about as long as its utterance. A much longer one is a repetition loop.
        max_tokens = 40 + 3 * len(self.vocabulary.encode(f" {normalize_utterance(text)}"))
        subject = str(context.focus[0].subject) if context.focus else ""
        draft_program = build_draft_program(text, subject, self._draft_lexicon)
        propose_draft = partial(propose_draft_tokens, self.vocabulary.encode_program(draft_program))
        constraint = NameConstraint(context, text)
        with self._kv_cache_lock:
            program = decode_program(
                self.model, self.grammar, constraint, prompt, max_tokens, propose_draft
            )
        return self.build_result(program)

    def build_prompt(
        self, context: PromptContext, text: str, fusion_embeddings: "Array | None"
    ) -> Prompt:
        tokens = [self.vocabulary.bos_token_id]
        if fusion_embeddings is not None:
            tokens += [greedy.FUSION_TOKEN] * len(fusion_embeddings)
        tokens += self.vocabulary.encode_prompt(context, text)
        if len(tokens) > MAX_PROMPT_TOKENS:
            raise SpiceError(
                f"the prompt (utterance and graph context) has {len(tokens)} tokens; "
                f"the limit is {MAX_PROMPT_TOKENS}"
            )
        return Prompt(tokens, fusion_embeddings)

    def build_result(self, program: DecodedProgram) -> ParseResult:
        """Parse the statements of `program`. If it is truncated, its confidence is 0."""
        claims = notation.parse_program(self.vocabulary.decode(program.tokens))
        is_complete = program.tokens[-1:] == [self.vocabulary.eos_token_id]
        confidence = _compute_confidence(program) if is_complete else 0.0
        return ParseResult(claims, confidence, program.nonempty_probability)

    def fuse_features(self, audio: "Array | None", image: "Array | None") -> "Array | None":
        """Return the fusion embeddings for the encoder features, or None if both are None."""
        inputs = {name: x for name, x in (("audio", audio), ("image", image)) if x is not None}
        if not inputs:
            return None
        import torch  # Imported lazily: text-only parsing starts much faster without it.

        with torch.inference_mode():
            features = {name: torch.as_tensor(x, device=self.device) for name, x in inputs.items()}
            tokens: torch.Tensor = self._fusion([features])[0].tokens
        return tokens.numpy() if self.device == "cpu" else tokens

    def _run_self_test(self) -> None:
        """Parse the checkpoint's sample, since a damaged model still generates valid programs."""
        if (sample := self._checkpoint.self_test) is None:
            return
        program = notation.format_program(self.parse_utterance(PromptContext(), sample.text).claims)
        if program != sample.program:
            raise SpiceError(
                f"the parser failed its self-test on {self.device}: {sample.text!r} gave "
                f"{program!r}, expected {sample.program!r}. Replace the damaged weights: those in "
                f"{self._checkpoint.directory}, or the base model in {self.vocabulary.directory}."
            )

    @cached_property
    def _fusion(self) -> "torch.nn.Module":
        from spice_ros.parser.backends.fusion import build_fusion

        weights = self._checkpoint.load_weights("fusion")
        fusion = build_fusion(self._checkpoint.architecture.fusion, self.model.width, weights)
        return fusion.to(self.device).eval()


def _compute_confidence(program: DecodedProgram) -> float:
    """Return the program's probability, normalized to `CONFIDENCE_TOKEN_COUNT` tokens if longer.

    A long description has many equivalent programs, so each one has a low probability.
    """
    probability, prior = math.prod(program.probabilities), program.nonempty_probability
    exponent = CONFIDENCE_TOKEN_COUNT / len(program.tokens)
    return probability if exponent >= 1 else prior * (probability / prior) ** exponent
