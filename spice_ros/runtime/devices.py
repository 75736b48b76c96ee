"""Device and dtype selection. Imports torch lazily."""

import ctypes
import logging
import os
import sys
from functools import cache
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from spice_ros.errors import SpiceError

if TYPE_CHECKING:
    import torch

# An encoder's output. It is a tensor on a GPU, so that it stays there for the next model.
Array: TypeAlias = "np.ndarray | torch.Tensor"

MAX_THREADS = 4  # Decoding is memory-bound, so more threads add CPU load but no speed.
_CUDA_HINT = "Install a CUDA build of torch that fits the GPU and driver (on a Jetson, NVIDIA's)"
_log = logging.getLogger(__name__)


def get_cpu_thread_count() -> int:
    cpu_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(cpu_count, MAX_THREADS)


def has_cuda_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def find_cuda_error(device_name: str = "cuda") -> str | None:
    """Run trial kernels on `device_name`, and return why they failed, or None if they work.

    `torch.cuda.is_available()` is also true for a GPU that torch has no kernels for, or whose
    memory is full. The trial uses torch's own kernels, cuBLAS and cuDNN.
    """
    import torch

    try:
        device = torch.device(device_name)
        ones = torch.ones(1, 8, 8, device=device, dtype=select_dtype(device))
        result = torch.conv1d(ones @ ones, ones).item()
        if result != 8**3:
            raise RuntimeError(f"a trial kernel returned {result}, expected {8**3}")
    except Exception as error:  # The type depends on the build: AssertionError without CUDA.
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        return f"torch {torch.__version__} cannot run on {device_name}: {cause}. {_CUDA_HINT}"
    return None


@cache
def should_use_cuda(setting: str) -> bool:
    """Resolve the `device` setting. `auto` falls back to the CPU with a warning.

    Raises:
        SpiceError: `setting` names a CUDA device on which the trial kernels fail.
    """
    if setting == "cpu" or (setting == "auto" and not has_cuda_driver()):
        return False  # Importing torch would cost seconds.
    error = find_cuda_error("cuda" if setting == "auto" else setting)
    if error and setting != "auto":
        raise SpiceError(f"{error}, or set `device` to cpu.")
    if error:
        _log.warning("%s. The models run on the CPU.", error)
    return error is None


def select_torch_device(setting: str) -> "torch.device":
    import torch

    if not should_use_cuda(setting):
        return torch.device("cpu")
    return torch.device("cuda" if setting == "auto" else setting)


def select_dtype(device: "torch.device") -> "torch.dtype":
    """Return a 16-bit dtype if `device` supports one natively, and otherwise float32."""
    import torch

    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    has_avx512 = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.bfloat16 if has_avx512 and torch.cpu._is_avx512_bf16_supported() else torch.float32


def convert_to_numpy(array: Array) -> np.ndarray:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()
