"""Selection and lazy import of the Whisper backend."""

from pathlib import Path

from spice_ros.runtime.devices import select_torch_device, should_use_cuda
from spice_ros.speech.whisper import Whisper, is_ctranslate2_model


def load_whisper(directory: Path, device_setting: str) -> Whisper:
    """Load the model into torch on a GPU, and into CTranslate2 on a CPU.

    CTranslate2's CUDA build needs another cuBLAS than torch's, and does not exist for Jetson.
    """
    if should_use_cuda(device_setting) and not is_ctranslate2_model(directory):
        from spice_ros.speech.cuda_whisper import CudaWhisper

        return CudaWhisper(directory, select_torch_device(device_setting))
    from spice_ros.speech.cpu_whisper import CpuWhisper

    return CpuWhisper(directory)
