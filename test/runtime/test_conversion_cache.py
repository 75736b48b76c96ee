import importlib
import json
import shutil

import pytest

from spice_ros.errors import SpiceError
from spice_ros.parser.checkpoint import BUNDLED_DIRECTORY
from spice_ros.pipeline import Models, Pipeline
from spice_ros.runtime.conversion_cache import get_cache_directory, get_or_convert_model
from spice_ros.settings import load_settings


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(
        "spice_ros.runtime.conversion_cache.get_cache_directory", lambda: tmp_path / "cache"
    )
    directory = tmp_path / "model"
    directory.mkdir()
    (directory / "config.json").write_text("{}")
    return directory


def write_weights(directory):
    (directory / "weights.bin").write_bytes(b"\1" * 3_000_000)


def zero_bytes(path, offset, count):
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(bytes(count))


def test_model_is_converted_once_until_its_source_or_version_changes(source):
    calls = []
    first = get_or_convert_model(source, "kind", calls.append)
    assert get_or_convert_model(source, "kind", calls.append) == first and len(calls) == 1
    (source / "config.json").write_text('{"layers": 2}')
    second = get_or_convert_model(source, "kind", calls.append)
    assert second != first and not first.exists()
    assert get_or_convert_model(source, "kind", calls.append, version=2) != second


def test_interrupted_conversion_leaves_nothing(source, tmp_path):
    def interrupt_conversion(directory):
        (directory / "partial").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        get_or_convert_model(source, "kind", interrupt_conversion)
    assert not list(tmp_path.rglob("partial"))
    assert (get_or_convert_model(source, "kind", write_weights) / "weights.bin").is_file()


@pytest.mark.parametrize("name", ["weights.bin", "checksums.json"])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: zero_bytes(path, path.stat().st_size - 1, 1),
        lambda path: path.write_bytes(path.read_bytes()[:10]),
        lambda path: path.unlink(),
    ],
    ids=["zeroed", "truncated", "deleted"],
)
def test_damaged_conversion_is_rebuilt(source, caplog, name, damage):
    directory = get_or_convert_model(source, "kind", write_weights)
    expected = {path.name: path.read_bytes() for path in directory.iterdir()}
    damage(directory / name)
    directory = get_or_convert_model(source, "kind", write_weights)
    assert {path.name: path.read_bytes() for path in directory.iterdir()} == expected
    assert "is damaged; converting it again" in caplog.text


def test_parser_recovers_from_zeroed_weights_and_a_truncated_graph(tmp_path, monkeypatch):
    # huggingface_hub reads XDG_CACHE_HOME on import, and must keep its real cache.
    importlib.import_module("huggingface_hub.constants")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    settings = load_settings(device="cpu")
    Pipeline(settings=settings).tell("There is a mop.")
    for name, damage in (
        ("weights.bin", lambda path: zero_bytes(path, 100 << 20, 64 << 20)),
        ("model.onnx", lambda path: path.write_bytes(path.read_bytes()[:1000])),
    ):
        (path,) = get_cache_directory().rglob(name)
        damage(path)
        pipeline = Pipeline(settings=settings)
        pipeline.tell("The kettle is on the stove.")
        assert {node.name for node in pipeline.graph.nodes} == {"kettle", "stove"}
    shutil.rmtree(get_cache_directory())


def test_parser_that_fails_its_self_test_is_refused(monkeypatch):
    """Damaged base weights are converted without error, so only the self-test detects them."""
    from spice_ros.parser.backends.onnx_model import OnnxModel

    compute_logits = OnnxModel.compute_logits
    monkeypatch.setattr(
        OnnxModel, "compute_logits", lambda *arguments: 0 * compute_logits(*arguments)
    )
    expected = json.loads((BUNDLED_DIRECTORY / "config.json").read_bytes())["self_test"]["program"]
    with pytest.raises(SpiceError, match=f"failed its self-test.*expected '{expected}'"):
        Models(load_settings(device="cpu")).warm_up()
