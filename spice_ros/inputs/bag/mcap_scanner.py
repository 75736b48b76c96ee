"""Sequential reading of MCAP files that have no index, such as that of a killed recorder.

rosbags rejects a file without a footer, and an unindexed one whose log times are not sorted.
"""

import io
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from rosbags.interfaces import (
    Connection,
    ConnectionExtRosbag2,
    MessageDefinition,
    MessageDefinitionFormat,
)

from spice_ros.errors import SpiceError
from spice_ros.inputs.bag.compression import decompress_frame

_MAGIC = b"\x89MCAP0\r\n"
_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK, _DATA_END = 0x03, 0x04, 0x05, 0x06, 0x0F  # Opcodes.
_RECORD_HEADER = struct.Struct("<BQ")  # Opcode and content length.
_MESSAGE_HEADER = struct.Struct("<H4xQ8x")  # Channel id and log time.
_NO_DEFINITION = MessageDefinition(MessageDefinitionFormat.NONE, "")


class McapScanner:
    """Reads the complete messages in file order, with the interface of rosbags' readers."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.is_truncated = True  # Until the Data End record is read.
        self.start_time, self.end_time = 2**63 - 1, 0
        schemas = {0: ("", _NO_DEFINITION)}
        channels: dict[int, tuple[int, str, str]] = {}
        message_counts: Counter[int] = Counter()
        for opcode, content in self._read_file():
            stream = io.BytesIO(content)
            record_id = _read_integer(stream, 2)
            if opcode == _SCHEMA:
                name, encoding, text = (_read_string(stream) for _ in range(3))
                definition = MessageDefinition(MessageDefinitionFormat.MSG, text)
                schemas[record_id] = (name, definition if encoding == "ros2msg" else _NO_DEFINITION)
            elif opcode == _CHANNEL:
                schema_id = _read_integer(stream, 2)
                channels[record_id] = (schema_id, _read_string(stream), _read_string(stream))
            elif opcode == _MESSAGE:
                time_ns = _MESSAGE_HEADER.unpack_from(content)[1]
                self.start_time = min(self.start_time, time_ns)
                self.end_time = max(self.end_time, time_ns)
                message_counts[record_id] += 1
            elif opcode == _DATA_END:
                self.is_truncated = False
        if self.is_truncated and not message_counts:
            raise SpiceError("the file ends before its first message")
        self.connections = [
            Connection(
                channel_id,
                topic,
                *schemas[schema_id],
                "",
                message_counts[channel_id],
                ConnectionExtRosbag2(encoding, []),
                self,
            )
            for channel_id, (schema_id, topic, encoding) in channels.items()
        ]

    def messages(
        self, connections: Collection[Connection]
    ) -> Iterator[tuple[Connection, int, bytes]]:
        connections_by_id = {connection.id: connection for connection in connections}
        for opcode, content in self._read_file():
            if opcode == _MESSAGE:
                channel_id, time_ns = _MESSAGE_HEADER.unpack_from(content)
                if connection := connections_by_id.get(channel_id):
                    yield connection, time_ns, content[_MESSAGE_HEADER.size :]

    def _read_file(self) -> Iterator[tuple[int, bytes]]:
        with self._path.open("rb") as file:
            if file.read(len(_MAGIC)) != _MAGIC:
                raise SpiceError("the file has no MCAP header")
            yield from _read_records(file, self._path.stat().st_size)


def _read_records(stream: BinaryIO, size: int) -> Iterator[tuple[int, bytes]]:
    """Yield the opcode and content of each complete record, including those inside chunks."""
    while len(header := stream.read(_RECORD_HEADER.size)) == _RECORD_HEADER.size:
        opcode, length = _RECORD_HEADER.unpack(header)
        if not opcode:  # A power failure can leave zeros at the end of a file.
            return
        content = stream.read(max(min(length, size - stream.tell()), 0))
        if opcode == _CHUNK:
            records = _decompress_chunk(content, is_complete=len(content) == length)
            yield from _read_records(io.BytesIO(records), len(records))
        elif len(content) == length:
            yield opcode, content
        if opcode == _DATA_END:
            return


def _decompress_chunk(content: bytes, is_complete: bool) -> bytes:
    stream = io.BytesIO(content)
    stream.seek(24)  # Skip the time range and the uncompressed size.
    crc, compression = _read_integer(stream, 4), _read_string(stream)
    if not (data := stream.read(min(_read_integer(stream, 8), len(content)))):
        return b""
    records = decompress_frame(data, compression) if compression else data
    if is_complete and crc and zlib.crc32(records) != crc:
        raise SpiceError("a chunk has an incorrect CRC")
    return records


def _read_integer(stream: BinaryIO, size: int) -> int:
    return int.from_bytes(stream.read(size), "little")


def _read_string(stream: BinaryIO) -> str:
    return stream.read(_read_integer(stream, 4)).decode(errors="replace")
