"""The language model on a CPU: 8-bit ONNX Runtime, which needs no bf16 instructions."""

from pathlib import Path

import numpy as np
import onnxruntime

from spice_ros.parser.checkpoint import Checkpoint
from spice_ros.parser.decoding.greedy import FUSION_TOKEN, MAX_TOKENS
from spice_ros.runtime import conversion_cache
from spice_ros.runtime.devices import Array, get_cpu_thread_count

_EXPORT_VERSION = 1  # Increment it when the output of onnx_export.py changes.


class OnnxModel:
    """A `LanguageModel` with output rows `token_ids`. It is exported once, and then cached."""

    def __init__(self, checkpoint: Checkpoint, token_ids: list[int]) -> None:
        def write_model(directory: Path) -> None:
            from spice_ros.parser.backends.onnx_export import export_model

            export_model(checkpoint, token_ids, directory)

        base_directory = checkpoint.architecture.resolve_language_model().resolve()
        kind = f"parser-onnx-{conversion_cache.compute_cache_key(str(base_directory))}"
        base_fingerprint = conversion_cache.compute_fingerprint(base_directory)
        version = (_EXPORT_VERSION, MAX_TOKENS, base_fingerprint)
        directory = conversion_cache.get_or_convert_model(
            checkpoint.directory, kind, write_model, version
        )
        self._embeddings = np.load(directory / "embeddings.npy", mmap_mode="r")
        self.width: int = self._embeddings.shape[1]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = get_cpu_thread_count()
        # Threads that keep spinning after a pass would compete with Whisper for the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(
            directory / "model.onnx", options, ["CPUExecutionProvider"]
        )
        self._binding = self._session.io_binding()
        self._logits_name = self._session.get_outputs()[0].name
        self._binding.bind_output(self._logits_name)
        # Attention writes each key and value in place when its input and output are one buffer.
        self._caches = {
            info.name: onnxruntime.OrtValue.ortvalue_from_numpy(np.zeros(info.shape, np.float32))
            for info in self._session.get_inputs()
            if info.name.startswith(("keys", "values"))
        }
        for name, cache in self._caches.items():
            self._binding.bind_ortvalue_input(name, cache)
            self._binding.bind_ortvalue_output(f"new_{name}", cache)

    def compute_logits(
        self, tokens: list[int], position: int, logit_count: int, fusion_embeddings: "Array | None"
    ) -> np.ndarray:
        if len(tokens) == 1:
            # The single-token kernel rounds differently, so results would depend on the draft.
            return self.compute_logits(tokens * 2, position, 2, None)[:1]
        embeddings = self._embeddings[tokens].astype(np.float32)
        if fusion_embeddings is not None:
            embeddings[np.equal(tokens, FUSION_TOKEN)] = fusion_embeddings
        length = position + len(embeddings)
        inputs = {
            "embeddings": embeddings[None],
            "last_position": np.array([length - 1], np.int32),
            "length": np.array([length], np.int32),
            "first_scored": np.array([len(embeddings) - logit_count]),
        }
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        self._binding.bind_output(self._logits_name)  # Rebind, since the shape varies.
        self._session.run_with_iobinding(self._binding)
        logits: np.ndarray = self._binding.get_outputs()[0].numpy()[0].copy()
        return logits
