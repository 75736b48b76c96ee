"""The lock file, and the decisions of scripts/setup.sh against a uv that logs its arguments."""

import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[2]
HAS_GPU_DRIVER = Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()


def read_requirements(filename, python_version, machine="x86_64"):
    """Return the specifiers that apply to a platform, by package name."""
    environment = {
        "python_version": python_version,
        "python_full_version": f"{python_version}.0",
        "platform_machine": machine,
    }
    specifiers = {}
    lines = (line.partition("#")[0].strip() for line in (ROOT / filename).read_text().splitlines())
    for requirement in map(Requirement, filter(None, lines)):
        if not requirement.marker or requirement.marker.evaluate(environment):
            name = canonicalize_name(requirement.name)
            specifiers[name] = requirement.specifier & specifiers.get(name, "")
    return specifiers


@pytest.mark.parametrize("python_version", ["3.10", "3.12", "3.14"])
def test_lock_pins_a_version_that_satisfies_each_requirement(python_version):
    locked = read_requirements("constraints.txt", python_version)
    for filename in ("requirements.txt", "requirements-dev.txt", "scripts/requirements-ros.txt"):
        for name, specifier in read_requirements(filename, python_version).items():
            (pin,) = locked[name]
            assert pin.operator == "==" and pin.version in specifier, f"{name}: run `make lock`"


@pytest.mark.parametrize("filename", ["requirements.txt", "constraints.txt"])
def test_jetpack_6_keeps_numpy_1(filename):
    specifier = read_requirements(filename, "3.10", "aarch64")["numpy"]
    assert "1.26.4" in specifier and "2.2.6" not in specifier


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    """A checkout with an empty .venv/, on a machine that cannot reach PyTorch's CPU index."""
    (tmp_path / "scripts").mkdir()
    for name in ("scripts/setup.sh", ".python-version"):
        shutil.copy(ROOT / name, tmp_path / name)
    log_arguments = f'echo "$*" >> {tmp_path}/uv.log'
    write_script(tmp_path / ".uv/bin/uv", f'{log_arguments}; ! echo "$*" | grep -q torch-backend')
    venv.create(tmp_path / ".venv", symlinks=True)
    return tmp_path


def run_setup(checkout, command, **variables):
    ignored = ("ROS_DISTRO", "PYTHON", "PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if name not in ignored}
    script = f"source {checkout}/scripts/setup.sh; {command}"
    return subprocess.run(
        ["bash", "-c", script], env=environment | variables, capture_output=True, text=True
    )


def read_uv_calls(checkout):
    return (checkout / "uv.log").read_text().splitlines()


def install_torch_metadata(checkout, version):
    (site_packages,) = checkout.glob(".venv/lib/python*/site-packages")
    (site_packages / "torch-0.dist-info").mkdir()
    (site_packages / "torch-0.dist-info/METADATA").write_text(f"Name: torch\nVersion: {version}\n")


@pytest.mark.skipif(Path("/etc/nv_tegra_release").exists(), reason="a Jetson uses its own Python")
def test_without_ros_an_installed_python_3_14_is_used(checkout):
    assert run_setup(checkout, "select_python").returncode == 0
    assert read_uv_calls(checkout) == ["python find --no-project --system 3.14"]


def test_missing_python_that_cannot_be_downloaded_is_named(checkout):
    write_script(checkout / ".uv/bin/uv", "exit 1")
    result = run_setup(checkout, "select_python", PYTHON="3.12")
    assert result.returncode == 1 and "Python 3.12 is not installed" in result.stderr


def test_sourced_ros_selects_the_python_that_imports_rclpy(checkout):
    write_script(checkout / "pyenv/python3", "exit 1")
    write_script(checkout / "system/python3", "echo /the/ros/python")
    path = f"{checkout}/pyenv:{checkout}/system:{os.environ['PATH']}"
    result = run_setup(checkout, "select_python", ROS_DISTRO="jazzy", PATH=path)
    assert result.stdout == "/the/ros/python\n"


def test_venv_is_recreated_only_for_another_python_version(checkout):
    assert run_setup(checkout, f"create_venv {sys.executable}").returncode == 0
    assert not (checkout / "uv.log").exists()
    write_script(checkout / ".venv/bin/python3.99", '[ "$1" = -c ] && echo 3.99')
    run_setup(checkout, f"create_venv {checkout}/.venv/bin/python3.99")
    assert re.match(r"venv .*--clear .*python3\.99", read_uv_calls(checkout)[0])


@pytest.mark.skipif(HAS_GPU_DRIVER, reason="needs a machine without an NVIDIA driver")
def test_cpu_torch_is_tried_before_the_default_build(checkout):
    result = run_setup(checkout, "install_packages")
    assert result.returncode == 0 and "CPU index is unreachable" in result.stdout
    calls = read_uv_calls(checkout)
    assert ["--torch-backend cpu" in call for call in calls] == [True, False, False]
    assert all("--constraints constraints.txt" in call for call in calls)


def test_vendor_torch_is_excluded_from_the_install(checkout):
    install_torch_metadata(checkout, "2.8.0a0+nv25.6")
    assert "keeping the installed torch 2.8.0" in run_setup(checkout, "install_packages").stdout
    (call,) = read_uv_calls(checkout)
    assert "--excludes" in call


def test_torch_from_an_earlier_setup_follows_the_lock(checkout):
    install_torch_metadata(checkout, "2.13.0")
    (checkout / ".venv/managed_torch_version").write_text("2.13.0\n")
    assert run_setup(checkout, "install_packages").returncode == 0
    assert not any("--excludes" in call for call in read_uv_calls(checkout))


def test_vendor_torch_that_is_too_old_is_refused(checkout):
    install_torch_metadata(checkout, "2.5.0a0+nv24.8")
    result = run_setup(checkout, "install_packages")
    assert result.returncode == 1 and "expected 2.6 or later" in result.stderr
