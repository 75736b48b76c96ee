"""Sentence embeddings, for representation edit distance and for merging duplicate objects."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np

from spice_ros.runtime.model_cache import resolve_model_directory

_MODEL_NAME = "sentence-transformers/all-MiniLM-L6-v2"

SimilarityFunction = Callable[[str, str], float]


class SentenceEncoder:
    """Embeds a phrase as the mean of its token vectors. The model loads on first use."""

    def __init__(self) -> None:
        self._embed = cache(self._compute_embedding)

    def compute_similarity(self, first: str, second: str) -> float:
        """Return the cosine similarity of two phrases."""
        return 1.0 if first == second else float(self._embed(first) @ self._embed(second))

    def _compute_embedding(self, phrase: str) -> np.ndarray:
        tokenizer, model = self._tokenizer_and_model
        tokens = tokenizer(phrase, truncation=True, return_tensors="pt")
        mean: np.ndarray = model(**tokens).last_hidden_state[0].mean(0).numpy()
        return mean / np.linalg.norm(mean)

    @cached_property
    def _tokenizer_and_model(self) -> tuple[Any, Any]:
        from transformers import AutoModel, AutoTokenizer
        from transformers.utils import logging

        logging.disable_progress_bar()
        directory = resolve_model_directory(_MODEL_NAME)
        model = AutoModel.from_pretrained(directory).float().requires_grad_(False)
        return AutoTokenizer.from_pretrained(directory), model
