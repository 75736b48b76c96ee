"""`spice doctor`: check the installation and suggest fixes."""

import argparse
import importlib.util
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from spice_ros.cli.parse import add_settings_options, load_settings_from_options
from spice_ros.errors import SpiceError

if TYPE_CHECKING:
    from spice_ros.settings import Settings

_LOW_DISK_BYTES = 100_000_000
_MIN_DISK_BYTES = 1_000_000


class CheckResult(NamedTuple):
    level: Literal["ok", "warning", "problem"]  # Only a problem prevents the parser from running.
    message: str


def configure_parser(parser: argparse.ArgumentParser) -> None:
    add_settings_options(parser)
    parser.add_argument("--store", help="the store to check (default: the node's)")
    parser.add_argument("--download", action="store_true", help="download missing models")
    parser.set_defaults(run=_run_doctor, namespace="")


def _run_doctor(options: argparse.Namespace) -> int:
    settings = load_settings_from_options(options, "store")
    checks: dict[str, Callable[[], Iterator[CheckResult]]] = {
        "store": lambda: check_store(settings.store, options.namespace),
        "microphone": check_microphone,
        "ROS": check_ros,
        "CUDA": lambda: check_cuda(settings.device),
        "models": lambda: check_models(settings, options.download),
    }
    problem_count = 0
    for subject, check in checks.items():
        for level, message in _run_check(check):
            print(f"{level:<8}{subject}: {message}", flush=True)
            if level == "problem":
                problem_count += 1
    print(f"{problem_count} problem(s) to fix." if problem_count else "No problems found.")
    return 1 if problem_count else 0


def _run_check(check: Callable[[], Iterator[CheckResult]]) -> Iterator[CheckResult]:
    """Report any exception from `check` as a problem, so that the remaining checks run."""
    try:
        yield from check()
    except SpiceError as error:
        yield CheckResult("problem", str(error))
    except ImportError as error:
        yield CheckResult("problem", f"{error}; run `make setup`, or pip install spice_ros again")
    except Exception as error:
        yield CheckResult("problem", f"{type(error).__name__}: {error}")


def check_store(setting: str, namespace: str) -> Iterator[CheckResult]:
    from spice_ros.graph.store import Store, get_default_store_path

    path = Path(setting or get_default_store_path(namespace)).expanduser().absolute()
    if path.exists():
        with Store(path, read_only=True) as store:
            yield CheckResult("ok", f"{path}: {len(store.graph)} nodes, revision {store.revision}")
    directory = next(parent for parent in path.parents if parent.exists())
    required_paths = [directory, path] if path.exists() else [directory]
    if not directory.is_dir() or not all(os.access(entry, os.W_OK) for entry in required_paths):
        yield CheckResult("problem", f"cannot write {path}; change the permissions, or set `store`")
    elif (free_bytes := shutil.disk_usage(directory).free) < _LOW_DISK_BYTES:
        message = f"{directory} has {free_bytes // 10**6} MB free; free disk space, or set `store`"
        yield CheckResult("warning" if free_bytes > _MIN_DISK_BYTES else "problem", message)
    elif not path.exists():
        yield CheckResult("ok", f"{path} will be created when the node starts")


def check_microphone() -> Iterator[CheckResult]:
    scope = "Only microphone:=true needs"
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        hint = "pip install sounddevice, and sudo apt-get install libportaudio2"
        yield CheckResult("warning", f"{error}: {hint}. {scope} them.")
        return
    devices = sounddevice.query_devices()
    if names := [device["name"] for device in devices if device["max_input_channels"]]:
        yield CheckResult("ok", ", ".join(names))
    else:
        hint = "plug one in and join the `audio` group; give a container --device /dev/snd"
        yield CheckResult("warning", f"none found: {hint}. {scope} one.")


def check_ros() -> Iterator[CheckResult]:
    if not importlib.util.find_spec("rclpy"):
        hint = "source your ROS 2 setup.bash, or run `make setup`"
        yield CheckResult("warning", f"no rclpy: {hint}. Only the node needs it.")
        return
    prefixes = filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep))
    if prefix := next((p for p in prefixes if Path(p, "share/spice_ros").is_dir()), None):
        yield CheckResult("ok", f"spice_ros is built in {prefix}")
    else:
        hint = "build it with colcon and source install/setup.bash"
        yield CheckResult("warning", f"ROS cannot find spice_ros: {hint}. Only the node needs it.")


def check_cuda(device: str) -> Iterator[CheckResult]:
    from spice_ros.runtime.devices import find_cuda_error, has_cuda_driver

    if device == "cpu":
        yield CheckResult("ok", "not used, as `device` is cpu")
    elif device == "auto" and not has_cuda_driver():
        yield CheckResult("ok", "this machine has no NVIDIA driver")
    elif error := find_cuda_error(device_name := "cuda" if device == "auto" else device):
        yield CheckResult("warning" if device == "auto" else "problem", error)
    else:
        import torch

        gpu_name = torch.cuda.get_device_name(device_name)
        yield CheckResult("ok", f"torch {torch.__version__} runs on {gpu_name}")


def check_models(settings: "Settings", download: bool) -> Iterator[CheckResult]:
    from spice_ros.parser.checkpoint import Checkpoint
    from spice_ros.pipeline import Models
    from spice_ros.runtime.model_cache import find_local_model_directory, resolve_model_directory

    checkpoint = Checkpoint.open(settings.checkpoint)
    yield CheckResult("ok", f"the checkpoint is {checkpoint.directory}")
    revisions = checkpoint.architecture.revisions
    names = [*checkpoint.architecture.model_names, settings.backup_recognizer]
    required_names = set(names)
    if settings.locate:
        from spice_ros.grounding import detector

        names.append(detector.DETECTOR_MODEL)
    find_model = resolve_model_directory if download else find_local_model_directory
    if missing := [name for name in names if name and not find_model(name, revisions.get(name))]:
        hint = "run `spice doctor --download`, or their first use will need a network"
        yield CheckResult("warning", f"not downloaded, so not tested: {', '.join(missing)}; {hint}")
    if required_names.intersection(missing):
        return
    models = Models(settings)
    models.warm_up()
    for name, device in models.devices.items():
        yield CheckResult("ok", f"the {name} runs on {device}")
