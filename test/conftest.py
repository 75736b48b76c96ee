import os

import pytest

import spice_ros  # noqa: F401  Disables ONNX Runtime's telemetry, so it must be imported first.

# isort: split
import onnxruntime

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"  # Humble always checks message fields.
onnxruntime.set_seed(0)  # Seeds Piper's sampling noise.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Assign the node tests, which are I/O-bound, to one xdist worker and the rest to another."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("nodes" if "test/node/" in item.nodeid else "rest"))


@pytest.fixture(params=["synthetic", "recorded"])
def audio_source(request):
    return request.param


@pytest.fixture
def spoken_dialogues(audio_source, tmp_path_factory):
    """One-turn dialogues, each with audio, an image, the transcript and the expected graph."""
    from data_samples import get_optional_data, write_spoken_captions

    from spice_ros.datasets.dialogues import read_dialogues

    if audio_source == "recorded":
        return read_dialogues(get_optional_data("speech/dialogues.jsonl"))
    return write_spoken_captions(tmp_path_factory.mktemp("speech"))


@pytest.fixture(scope="session")
def models():
    """The models of the bundled checkpoint, loaded once per session."""
    from spice_ros.pipeline import Models

    return Models()
