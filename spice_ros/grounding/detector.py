"""OWL-ViT open-vocabulary detector: a bounding box per patch, scored against text queries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from safetensors import safe_open
from transformers import AutoTokenizer, OwlViTConfig, OwlViTForObjectDetection
from transformers.utils.constants import OPENAI_CLIP_MEAN, OPENAI_CLIP_STD

from spice_ros.runtime.devices import select_dtype, select_torch_device
from spice_ros.runtime.model_cache import resolve_model_directory

DETECTOR_MODEL = "google/owlvit-base-patch32"

_MEAN, _STD = np.array([OPENAI_CLIP_MEAN, OPENAI_CLIP_STD], np.float32)
_PROMPT_TEMPLATES = ("{}", "a photo of a {}")  # Their mean embedding is more robust than either.
_FLOAT32_PREFIXES = ("class_head.", "box_head.")  # Half precision shifts box edges by pixels.


@dataclass(frozen=True)
class BoxProposals:
    """The output of one forward pass over an image, reusable for any number of queries."""

    boxes: np.ndarray  # [patches, 4]: left, top, right, bottom, in pixels.
    features: torch.Tensor  # [1, patches, width]


class Detector:
    """OWL-ViT with cooperative preemption.

    `yield_callback` is called before each linear layer runs and each weight tensor loads, that is,
    every few milliseconds. It may block to yield the CPU, or raise to cancel the work.
    """

    def __init__(
        self, device: str = "auto", yield_callback: Callable[[], object] = lambda: None
    ) -> None:
        self.device = select_torch_device(device)
        self._dtype, self.yield_callback = select_dtype(self.device), yield_callback
        directory = resolve_model_directory(DETECTOR_MODEL)
        self._tokenizer = AutoTokenizer.from_pretrained(directory)
        self._model = self._load_model(directory)
        for module in self._model.modules():
            if isinstance(module, torch.nn.Linear):
                module.register_forward_pre_hook(self._run_pre_hook)
        self._get_embedding = lru_cache(maxsize=4096)(self._embed_phrase)

    @torch.inference_mode()
    def propose_boxes(self, image: np.ndarray) -> BoxProposals:
        """Run on RGB uint8 [H, W, 3]. Padding to a square gives higher recall than stretching."""
        size, (height, width) = self._model.config.vision_config.image_size, image.shape[:2]
        side = max(height, width)
        rows, columns = (max(round(length * size / side), 1) for length in (height, width))
        interpolation = cv2.INTER_AREA if side > size else cv2.INTER_CUBIC
        square = np.full((size, size, 3), 128, np.uint8)
        square[:rows, :columns] = cv2.resize(image, (columns, rows), interpolation=interpolation)
        pixels = torch.from_numpy((square / np.float32(255) - _MEAN) / _STD).permute(2, 0, 1)
        grid = self._model.image_embedder(pixels[None].to(self.device, self._dtype))[0].float()
        features = grid.flatten(1, 2)
        centers, extents = np.hsplit(self._model.box_predictor(features, grid)[0].cpu().numpy(), 2)
        corners = np.hstack([centers - extents / 2, centers + extents / 2]) * side
        return BoxProposals(corners.clip(0, (width, height, width, height)), features)

    @torch.inference_mode()
    def compute_logits(self, proposals: BoxProposals, phrases: Sequence[str]) -> np.ndarray:
        """Return the log odds [phrases, patches] that each patch's box matches each phrase."""
        queries = torch.stack([self._get_embedding(phrase) for phrase in phrases])
        logits = self._model.class_predictor(proposals.features, queries[None])[0]
        return np.asarray(logits[0].T.cpu())

    def _embed_phrase(self, phrase: str) -> torch.Tensor:
        max_length = self._model.config.text_config.max_position_embeddings
        prompts = [prompt.format(phrase) for prompt in _PROMPT_TEMPLATES]
        # Attention is causal, so the padding needs no mask.
        tokens = self._tokenizer(
            prompts,
            padding=True,
            truncation=True,
            max_length=max_length,
            split_special_tokens=True,
            return_tensors="pt",
        )
        clip = self._model.owlvit
        pooled = clip.text_model(tokens["input_ids"].to(self.device))[1]
        return torch.nn.functional.normalize(clip.text_projection(pooled).float()).mean(0)

    def _load_model(self, directory: Path) -> Any:
        """Load one tensor at a time.

        `from_pretrained` would change torch's default dtype while other threads run inference, and
        would keep the 600 MB file in memory together with the converted weights.
        """
        with torch.device("meta"):
            model: Any = OwlViTForObjectDetection(OwlViTConfig.from_pretrained(directory))
        weights = {}
        for name in model.state_dict():
            self.yield_callback()
            with safe_open(directory / "model.safetensors", "pt") as file:
                dtype = torch.float32 if name.startswith(_FLOAT32_PREFIXES) else self._dtype
                weights[name] = file.get_tensor(name).to(self.device, dtype)
        model.load_state_dict(weights, assign=True)
        # Recreate the non-persistent buffers.
        for tower in (model.owlvit.text_model, model.owlvit.vision_model):
            position_count = tower.embeddings.position_embedding.num_embeddings
            tower.embeddings.position_ids = torch.arange(position_count, device=self.device)[None]
        model.box_bias = model.compute_box_bias(model.num_patches_height, model.num_patches_width)
        return model.eval()

    def _run_pre_hook(self, *_: object) -> None:
        self.yield_callback()
