"""The models of one checkpoint."""

from functools import cached_property

import numpy as np

from spice_ros.parser.backends.encoders import ModalityEncoders
from spice_ros.parser.checkpoint import Checkpoint
from spice_ros.parser.context_selection import PromptContext
from spice_ros.parser.semantic_parser import SemanticParser
from spice_ros.settings import Settings, load_settings
from spice_ros.speech import SAMPLE_RATE


class Models:
    """The parser and encoders of a checkpoint. Each loads on first use; pipelines can share them.

    Args:
        settings: Selects `checkpoint`, `device` and `backup_recognizer`. Defaults to
            `load_settings()`.

    Raises:
        SpiceError: The checkpoint is missing, corrupt, or has an unsupported format version.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or load_settings()
        self.checkpoint = Checkpoint.open(self.settings.checkpoint)
        self.encoders = ModalityEncoders(
            self.checkpoint.architecture, self.settings.device, self.settings.backup_recognizer
        )

    @cached_property
    def parser(self) -> SemanticParser:
        return SemanticParser(self.checkpoint, self.settings.device)

    @property
    def devices(self) -> dict[str, str]:
        """The device of each model, by model name. Reading it loads the models."""
        return {
            "recognizer": self.encoders.recognizer.device,
            "image encoder": str(self.encoders.image_encoder.device),
            "parser": self.parser.device,
        }

    def warm_up(self) -> None:
        """Load and run each model, so that the first utterance has no loading latency.

        Raises:
            SpiceError: A model cannot be loaded, or the parser fails its self-test.
        """
        sine_wave = np.sin(np.arange(SAMPLE_RATE, dtype=np.float32) / 9)
        audio_features = self.encoders.transcribe_audio(sine_wave).features
        image_features = self.encoders.encode_image(np.zeros((480, 640, 3), np.uint8))
        fusion_embeddings = self.parser.fuse_features(audio_features, image_features)
        self.parser.parse_utterance(PromptContext(), "hello", fusion_embeddings)
