"""Settings shared by the node, the CLI and the Python API."""

import difflib
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from spice_ros.errors import SpiceError
from spice_ros.runtime.parameter_file import DEFAULTS, read_sections
from spice_ros.runtime.parameter_matching import (
    find_section_warnings,
    infer_parser_name,
    qualify_name,
    select_values,
)

MIN_RATE_HZ = 4_000
MAX_RATE_HZ = 384_000
MAX_CHANNELS = 64
DYNAMIC_SETTINGS = ("mode", "wake_phrase", "withhold_below")  # These change with no model reload.

_ROS_BUILTIN_PARAMETERS = ("use_sim_time", "qos_overrides", "start_type_description_service")
_log = logging.getLogger(__name__)


class Settings(BaseModel):
    """Validated, immutable settings. Create them with `load_settings`."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    audio_topic: str = Field(description="Audio topic, of any supported type. Empty: disabled.")
    image_topic: str = Field(description="Raw or compressed color image topic. Empty: disabled.")
    text_topic: str = Field(description="String or LiveSpeech topic. Empty: disabled.")
    pose_topic: str = Field(
        description="The robot's pose: PoseStamped, PoseWithCovarianceStamped or Odometry. "
        "Empty: tf from world_frame to base_frame."
    )

    checkpoint: str = Field(description="Checkpoint directory. Empty: the bundled checkpoint.")
    backup_recognizer: str = Field(
        description="Name or directory of a larger Whisper model for noisy speech. Empty: disabled."
    )
    device: str = Field(
        pattern=r"^(auto|cpu|cuda(:\d+)?)$",
        description="auto, cpu, cuda or cuda:N. auto selects CUDA for each model that supports it.",
    )
    store: str = Field(description="SQLite file. Empty: one per namespace, under ROS_HOME.")
    withhold_below: float = Field(
        ge=0.0, le=1.0, description="Minimum confidence to apply an update."
    )
    mode: str = Field(
        pattern=r"^(auto|teach|addressed|read_only)$",
        description="Which speech may write. teach: all; addressed: only after wake_phrase; "
        "read_only: none; auto: addressed if wake_phrase is set, else teach.",
    )
    allow_erase: bool = Field(
        description="Accept requests to the scene_graph/erase service.",
        json_schema_extra={"readOnly": True},  # Otherwise any ROS client could enable it.
    )

    audio_channel: int = Field(ge=0, le=MAX_CHANNELS - 1, description="Channel index, zero-based.")
    audio_rate: int = Field(
        ge=MIN_RATE_HZ, le=MAX_RATE_HZ, description="Sample rate (Hz) of messages that omit it."
    )
    audio_channels: int = Field(
        ge=1, le=MAX_CHANNELS, description="Channel count of messages that omit it."
    )
    pause_s: float = Field(ge=0.2, le=5.0, description="Seconds of silence that end an utterance.")
    wake_phrase: str = Field(description="Wake word or phrase that gates speech. Empty: disabled.")

    autostart: bool = Field(description="Configure and activate without a lifecycle manager.")
    queue_size: int = Field(
        ge=1, le=1000, description="Maximum number of queued utterances. The excess is dropped."
    )
    locate: bool = Field(description="Run object detection for the mentioned nodes.")
    depth_topic: str = Field(description="Depth registered to image_topic. Empty: no 3D points.")
    camera_info_topic: str = Field(description="Empty: camera_info in image_topic's namespace.")
    world_frame: str = Field(description="tf frame of poses and 3D points. Empty: no tf lookup.")
    base_frame: str = Field(min_length=1, description="tf frame of the robot's base.")
    intent: bool = Field(description="Enable intent and plan recognition.")
    intent_models: str = Field(
        description="Comma-separated intent models or grammar files. Bundled: robot, alfred."
    )

    @property
    def effective_mode(self) -> str:
        """`mode`, with `auto` resolved to `addressed` or `teach`."""
        if self.mode != "auto":
            return self.mode
        return "addressed" if self.wake_phrase else "teach"


def load_settings(
    path: str | Path | None = None, *, namespace: str | None = None, **overrides: Any
) -> Settings:
    """Return the defaults, overridden by the ROS parameter file at `path`, then by `overrides`.

    Args:
        path: The YAML file. A section that has settings and does not apply is logged as a warning.
        namespace: The namespace of the parser node whose sections are read. None selects the
            only parser that the file describes, or else the root namespace.
        **overrides: Values by setting name.

    Returns:
        The validated settings.

    Raises:
        SpiceError: The file is unreadable, or a setting is unknown or invalid.
    """
    sections = read_sections(path) if path else []
    node_name = (
        infer_parser_name(sections) if namespace is None else qualify_name(namespace, "parser")
    )
    for message in find_section_warnings(sections, node_name):
        _log.warning(message)
    return validate_settings(select_values(sections, node_name) | overrides)


def validate_settings(values: Mapping[str, Any]) -> Settings:
    """Return the defaults overridden by `values`, ignoring the parameters that ROS defines."""
    overrides = {name: value for name, value in values.items() if not _is_ros_builtin(name)}
    try:
        return Settings.model_validate(DEFAULTS | overrides)
    except ValidationError as error:
        raise SpiceError("; ".join(map(_format_error, error.errors()))) from None


def _is_ros_builtin(name: object) -> bool:
    return str(name).partition(".")[0] in _ROS_BUILTIN_PARAMETERS


def _format_error(error: Any) -> str:
    name = str(error["loc"][0])
    if error["type"] != "extra_forbidden":
        value = repr(error["input"]) if isinstance(DEFAULTS.get(name), str) else error["input"]
        return f"setting {name} = {value}: {error['msg']}"
    similar = difflib.get_close_matches(name, Settings.model_fields, n=1)
    return f"there is no setting {name!r}" + (f" (is it {similar[0]!r}?)" if similar else "")
