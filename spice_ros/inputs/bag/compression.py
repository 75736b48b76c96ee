"""The compression formats of rosbag2 and MCAP."""

import shutil
import sys
from pathlib import Path

from lz4.frame import LZ4FrameDecompressor

from spice_ros.errors import SpiceError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_DECOMPRESSORS = {"zstd": zstd.ZstdDecompressor, "lz4": LZ4FrameDecompressor}


def decompress_frame(data: bytes, compression: str) -> bytes:
    """Decompress a "zstd" or "lz4" frame. A truncated frame gives its complete blocks."""
    if compression not in _DECOMPRESSORS:
        raise SpiceError(f"compression {compression[:40]!r} is not supported")
    try:
        return bytes(_DECOMPRESSORS[compression]().decompress(data))
    except (zstd.ZstdError, RuntimeError) as error:
        raise SpiceError(f"the {compression} data is damaged: {error}") from error


def decompress_file(path: Path, output_path: Path) -> None:
    with zstd.open(path) as source, output_path.open("wb") as output:
        shutil.copyfileobj(source, output)
