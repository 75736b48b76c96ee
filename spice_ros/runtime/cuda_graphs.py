"""CUDA graphs, which replace hundreds of kernel launches with one.

A graph has fixed shapes and addresses, so a model pads its input to a bucket size, and reads and
writes buffers that it allocated once.
"""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor


class GraphRecorder:
    """Captures graphs that share one memory pool, so only one of them may run at a time."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        if device.type == "cuda":
            self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream(device)

    def capture(self, function: Callable[[], None]) -> Callable[[], None]:
        """Return a function that replays the kernels of `function`; on a CPU, `function` itself."""
        if self._device.type != "cuda":
            return function
        graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream(self._device))
        with torch.cuda.stream(self._stream):
            function()  # Libraries initialize at their first call, which cannot be captured.
        recording = torch.cuda.graph(
            graph, self._pool, self._stream, capture_error_mode="thread_local"
        )
        with torch.cuda.device(self._device), recording:
            function()
        return graph.replay


def select_bucket(bucket_sizes: Iterable[int], length: int) -> int:
    """Return the smallest of `bucket_sizes` that holds `length`."""
    return min(size for size in bucket_sizes if size >= length)


def build_attention_bias(is_visible: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert a Boolean mask to the additive form, which attention would redo in each layer."""
    return torch.where(is_visible, 0.0, -torch.inf).to(dtype)
