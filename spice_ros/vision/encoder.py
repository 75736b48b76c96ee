"""DINOv2 image encoder, which computes patch features."""

import threading
from pathlib import Path

import cv2
import numpy as np
import torch
from transformers import AutoModel
from transformers.utils import logging

from spice_ros.runtime.cuda_graphs import GraphRecorder
from spice_ros.runtime.devices import Array, select_dtype, select_torch_device

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)  # ImageNet statistics, as in training.
_STD = np.array([0.229, 0.224, 0.225], np.float32)


def preprocess_image(image: np.ndarray, size: int) -> torch.Tensor:
    """Resize and normalize to [1, 3, size, size]. A crop would lose objects at the borders."""
    resized = cv2.resize(image, (size, size), interpolation=cv2.INTER_AREA)
    return torch.from_numpy((resized / np.float32(255) - _MEAN) / _STD).permute(2, 0, 1)[None]


class ImageEncoder:
    def __init__(self, directory: Path, size: int, device: str) -> None:
        logging.disable_progress_bar()
        self.device, self._size = select_torch_device(device), size
        self._dtype = select_dtype(self.device)
        self._model = AutoModel.from_pretrained(directory, dtype=self._dtype)
        self._model.to(self.device).requires_grad_(False)
        # Interpolate the position embeddings once; transformers would do it for every image.
        embeddings = self._model.embeddings
        token_count = (size // embeddings.patch_size) ** 2 + 1  # The patches and the class token.
        patches = torch.empty(1, token_count, self._model.config.hidden_size)
        positions = embeddings.interpolate_pos_encoding(patches, size, size)
        embeddings.position_embeddings = torch.nn.Parameter(positions, requires_grad=False)
        self._lock = threading.Lock()  # Guards the two buffers.
        self._pixels = torch.zeros(1, 3, size, size, device=self.device, dtype=self._dtype)
        self._features = torch.zeros_like(patches[0, 1:], device=self.device)
        self._run_model = GraphRecorder(self.device).capture(self._compute_features)

    def encode(self, image: np.ndarray) -> Array:
        """Map an RGB uint8 image [H, W, 3] to float32 features [patches, width]."""
        pixels = preprocess_image(image, self._size)
        with self._lock:
            self._pixels.copy_(pixels.to(self.device))
            self._run_model()
            features = self._features.clone()
        return features if features.is_cuda else features.numpy()

    def _compute_features(self) -> None:
        self._features.copy_(self._model(self._pixels).last_hidden_state[0, 1:])
