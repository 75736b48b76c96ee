"""The result of `pip install`, run outside the checkout."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from spice_ros.datasets.speech_synthesis import SpeechSynthesizer
from spice_ros.speech.audio_files import write_wav

ROOT = Path(__file__).resolve().parents[2]


def run_pip(verb, *arguments):
    options = ["--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", "pip", verb, *options, *arguments], check=True)


def build_wheel(directory):
    source = directory / "source"  # A copy: setuptools keeps deleted files in its build directory.
    shutil.copytree(ROOT, source, symlinks=True, ignore=select_ignored_names)
    run_pip("wheel", "--wheel-dir", directory, source)
    return next(directory.glob("*.whl"))


def select_ignored_names(directory, names):
    outputs = {"build", "install", "log", "runs", "dist"} if Path(directory) == ROOT else set()
    return [name for name in names if name in outputs or name.startswith(".") or "egg-info" in name]


def get_git_url(_):
    if not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("make_source", [build_wheel, get_git_url])
def test_installed_cli_parses_a_recording(tmp_path, make_source):
    target = tmp_path / "installed"
    run_pip("install", "--target", target, make_source(tmp_path))
    package = target / "spice_ros"
    for pattern in (
        "config/*.yaml",
        "checkpoint/*.safetensors",
        "datasets/scripts/*.txt",
        "intent/*.npz",
    ):
        assert list(package.glob(pattern)), pattern

    samples = SpeechSynthesizer().synthesize("There is a red cup on the table.", random.Random(0))
    write_wav(tmp_path / "cup.wav", samples)
    output = subprocess.check_output(
        [target / "bin" / "spice", "parse", "cup.wav", "--json"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(target)},
    )
    assert {node["name"] for node in json.loads(output)["nodes"]} == {"cup", "table"}
