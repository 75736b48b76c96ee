"""The architecture of a parser, as a recipe specifies it and a checkpoint stores it."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, model_validator

from spice_ros.runtime.model_cache import find_revision, resolve_model_directory


class StrictConfig(BaseModel):
    """An immutable configuration that rejects unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class FusionConfig(StrictConfig):
    kind: Literal["gmads", "meanpool"]
    width: PositiveInt
    layers: PositiveInt
    heads: PositiveInt
    stride: PositiveInt  # Encoder frames per token; S in the paper.
    audio_width: PositiveInt  # The hidden size of the audio encoder.
    image_width: PositiveInt  # The hidden size of the image encoder.

    def get_encoder_widths(self) -> dict[str, int]:
        return {"audio": self.audio_width, "image": self.image_width}

    @model_validator(mode="after")
    def _validate_head_count(self) -> "FusionConfig":
        if self.width % self.heads:
            raise ValueError(f"`heads` ({self.heads}) must divide `width` ({self.width})")
        return self


class Architecture(StrictConfig):
    """Each model is a Hugging Face model name or a local directory."""

    language_model: str
    four_bit: bool = False  # Load the language model as NF4 on CUDA.
    recognizer: str
    audio_encoder: str | None = None  # None uses the encoder of `recognizer`.
    image_encoder: str
    image_size: PositiveInt  # The side length in pixels.
    lora_rank: PositiveInt
    lora_alpha: PositiveInt
    lora_modules: tuple[str, ...]
    lora_first_layer: NonNegativeInt = 0  # Lower layers have no adapter and no backward pass.
    fusion: FusionConfig
    # Commit hashes by model name. A checkpoint stores them beside `architecture`, not in it.
    revisions: dict[str, str] = Field(default={}, exclude=True)

    @property
    def model_names(self) -> list[str]:
        names = (self.language_model, self.recognizer, self.audio_encoder, self.image_encoder)
        return [name for name in names if name]

    def resolve_model(self, name: str) -> Path:
        """Return the directory of the base model `name`, at its pinned revision."""
        return resolve_model_directory(name, self.revisions.get(name))

    def resolve_language_model(self) -> Path:
        return self.resolve_model(self.language_model)

    def find_revisions(self) -> dict[str, str]:
        """Return the commit hash that is in use for each Hugging Face model."""
        hashes = {name: find_revision(name, self.revisions.get(name)) for name in self.model_names}
        return {name: commit_hash for name, commit_hash in hashes.items() if commit_hash}
