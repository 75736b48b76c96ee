"""The `device` setting on a GPU that torch reports as available and cannot use."""

import pytest
import torch

from spice_ros.errors import SpiceError
from spice_ros.pipeline import Models
from spice_ros.runtime import devices
from spice_ros.settings import load_settings


@pytest.fixture(autouse=True)
def unsupported_gpu(monkeypatch):
    create_ones = torch.ones

    def fail_on_cuda(*shape, **options):
        if str(options.get("device")).startswith("cuda"):
            raise RuntimeError("CUDA error: no kernel image is available\nFor debugging ...")
        return create_ones(*shape, **options)

    monkeypatch.setattr(devices, "has_cuda_driver", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (6, 1))
    monkeypatch.setattr(torch, "ones", fail_on_cuda)
    devices.should_use_cuda.cache_clear()
    yield
    devices.should_use_cuda.cache_clear()


def test_auto_runs_every_model_on_the_cpu_with_one_warning(caplog):
    models = Models(load_settings(device="auto", backup_recognizer=""))
    assert set(models.devices.values()) == {"cpu"}
    (warning,) = caplog.messages
    assert "no kernel image" in warning and "The models run on the CPU" in warning


@pytest.mark.parametrize("setting", ["cuda", "cuda:1"])
def test_explicit_cuda_device_is_an_error_with_the_cause(setting):
    with pytest.raises(SpiceError, match=f"cannot run on {setting}: .*no kernel image.*Jetson"):
        devices.select_torch_device(setting)


def test_trial_kernels_pass_on_a_working_device():
    assert devices.find_cuda_error("cpu") is None
