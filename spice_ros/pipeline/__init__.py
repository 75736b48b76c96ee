"""The path from an utterance to a committed graph update, with no ROS dependency."""

from spice_ros.inputs.utterance_input import MAX_TEXT_CHARACTERS, Picture
from spice_ros.pipeline.models import Models
from spice_ros.pipeline.pipeline import Pipeline
from spice_ros.pipeline.proposal import Proposal

__all__ = ["MAX_TEXT_CHARACTERS", "Models", "Picture", "Pipeline", "Proposal"]
