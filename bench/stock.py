"""The baseline: the same weights and prompts in faster-whisper, transformers and PEFT."""

from functools import cache

import numpy as np
import torch
from faster_whisper import WhisperModel
from tokenizers import Tokenizer
from transformers import AutoModel, WhisperFeatureExtractor, WhisperForConditionalGeneration
from transformers.utils import logging

from spice_ros.errors import SpiceError
from spice_ros.parser.backends.lora_model import load_lora_model
from spice_ros.parser.decoding.greedy import FUSION_TOKEN, DecodedProgram
from spice_ros.parser.prompt import Vocabulary
from spice_ros.parser.semantic_parser import ParseResult, SemanticParser
from spice_ros.pipeline import Models
from spice_ros.runtime.devices import get_cpu_thread_count, select_torch_device
from spice_ros.speech import SAMPLE_RATE
from spice_ros.speech.cpu_whisper import convert_whisper
from spice_ros.speech.recognizer import Transcript
from spice_ros.vision.encoder import preprocess_image


def compute_mel(config, samples):
    extractor = _create_feature_extractor(config.num_mel_bins)
    return extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features


_create_feature_extractor = cache(WhisperFeatureExtractor)


def build_length_options(token_count):
    """Return `generate` options. replay.py sets `token_count` to force the output length."""
    return {"min_new_tokens": token_count, "max_new_tokens": token_count or 160}


class FasterWhisper:
    """Uses int8 on a CPU, which is faster than faster-whisper's default, and float16 on a GPU."""

    def __init__(self, directory, device="cpu"):
        self._model = WhisperModel(
            str(convert_whisper(directory)),
            device,
            compute_type="int8" if device == "cpu" else "float16",
            cpu_threads=get_cpu_thread_count(),
        )

    def transcribe(self, samples):
        return "".join(segment.text for segment in self._model.transcribe(samples)[0]).strip()


class TransformersWhisper:
    """For a GPU, where faster-whisper cannot use the CUDA libraries that torch installs."""

    def __init__(self, directory, device):
        self._model = WhisperForConditionalGeneration.from_pretrained(directory, dtype="float16")
        self._model.to(device)
        self.tokenizer = Tokenizer.from_file(str(directory / "tokenizer.json"))

    def transcribe(self, samples, token_count=None):
        mel = compute_mel(self._model.config, samples).to(self._model.device, torch.float16)
        options = build_length_options(token_count)
        tokens = self._model.generate(mel, force_unique_generate_call=True, **options)
        return self.tokenizer.decode(tokens[0].tolist()).strip()


class StockEncoders:
    def __init__(self, architecture, device, dtype):
        self._image_size, self._device, self._dtype = architecture.image_size, device, dtype
        self.is_faster_whisper = device.type == "cpu"
        directory = architecture.resolve_model(architecture.recognizer)
        self.whisper = (
            FasterWhisper(directory)
            if self.is_faster_whisper
            else TransformersWhisper(directory, device)
        )
        audio_name = architecture.audio_encoder or architecture.recognizer
        audio_model = AutoModel.from_pretrained(architecture.resolve_model(audio_name), dtype=dtype)
        self._audio_encoder = audio_model.encoder.to(device)
        image_directory = architecture.resolve_model(architecture.image_encoder)
        self._image_encoder = AutoModel.from_pretrained(image_directory, dtype=dtype).to(device)

    def transcribe_audio(self, samples):
        mel = compute_mel(self._audio_encoder.config, samples)
        features = self._encode(self._audio_encoder, mel)[: len(samples) // 320 + 1]
        return Transcript(self.whisper.transcribe(samples), features)

    def encode_image(self, image):
        return self._encode(self._image_encoder, preprocess_image(image, self._image_size))[1:]

    @torch.inference_mode()
    def _encode(self, model, values):
        hidden = model(values.to(self._device, self._dtype)).last_hidden_state
        return hidden[0].float().cpu().numpy()


class StockLanguageModel:
    def __init__(self, checkpoint, device, dtype):
        adapter = checkpoint.load_weights("adapter")
        self.peft = load_lora_model(checkpoint.architecture, adapter, dtype, device).eval()
        self._embedding_table = self.peft.get_input_embeddings().weight.detach()
        self.width = self._embedding_table.shape[1]

    def embed_prompt(self, prompt):
        tokens = torch.tensor(prompt.tokens, device=self._embedding_table.device)
        embeddings = self._embedding_table[tokens]
        if prompt.fusion_embeddings is not None:
            fusion_embeddings = torch.as_tensor(prompt.fusion_embeddings)
            embeddings[tokens == FUSION_TOKEN] = fusion_embeddings.to(embeddings.dtype)
        return embeddings


class StockParser(SemanticParser):
    def __init__(self, checkpoint, device, dtype):
        self._checkpoint, self.device = checkpoint, str(device)
        self.vocabulary = Vocabulary(checkpoint.architecture.resolve_language_model())
        self.model = StockLanguageModel(checkpoint, device, dtype)
        # The training loss excludes these tokens, so their logits are unconstrained.
        tokens = range(self.model.peft.config.vocab_size)
        self._suppressed_token_ids = np.setdiff1d(tokens, self.vocabulary.output_token_ids).tolist()

    def generate_tokens(self, prompt, token_count=None):
        return self.model.peft.generate(
            inputs_embeds=self.model.embed_prompt(prompt)[None],
            attention_mask=torch.ones(1, len(prompt.tokens), device=self.device),
            do_sample=False,
            suppress_tokens=self._suppressed_token_ids,
            pad_token_id=self.vocabulary.eos_token_id,
            **build_length_options(token_count),
        )[0].tolist()

    def parse_utterance(self, context, text, fusion_embeddings=None):
        tokens = self.generate_tokens(self.build_prompt(context, text, fusion_embeddings))
        try:
            return self.build_result(DecodedProgram(tokens, [1.0] * len(tokens), 1.0))
        except SpiceError:
            return ParseResult([], 0.0)


def load_stock_models(settings):
    logging.set_verbosity_error()
    models, device = Models(settings), select_torch_device(settings.device)
    dtype = torch.float32 if device.type == "cpu" else torch.float16
    models.encoders = StockEncoders(models.checkpoint.architecture, device, dtype)
    models.parser = StockParser(models.checkpoint, device, dtype)
    return models
