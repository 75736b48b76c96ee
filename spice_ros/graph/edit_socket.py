"""The Unix socket `<store>.sock`, on which a store's writer accepts edits from `spice graph`.

A connection carries one request, `{"action": ..., "argument": ...}`, and one response, which is an
`EditResult` or `{"error": ...}`. Each is one line of JSON, so a truncated request is invalid.
"""

import json
import logging
import os
import socket
import socketserver
import stat
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from spice_ros.errors import SpiceError
from spice_ros.graph.edits import EditResult, parse_edit
from spice_ros.graph.reading import MAX_INPUT_BYTES
from spice_ros.graph.store import Store, StoreBusyError

MAX_REQUEST_BYTES = 4 * MAX_INPUT_BYTES  # JSON escapes triple the size of non-ASCII text.
CLIENT_IDLE_TIMEOUT_S = 10.0
RESPONSE_TIMEOUT_S = 600.0  # Importing a file of MAX_INPUT_BYTES takes minutes.
_SHUTDOWN_POLL_INTERVAL_S = 0.1

_logger = logging.getLogger(__name__)


def get_socket_path(store_path: Path) -> Path:
    """Resolve symlinks as `Store` does, so that all paths to a store give the same socket."""
    return Path(f"{os.path.realpath(store_path)}.sock")


@contextmanager
def serve_edits(store: Store) -> Iterator[None]:
    """Serve edits on background threads. If the socket cannot be created, only log a warning.

    Args:
        store: A store with a file, open for writing until the context exits. Its listeners receive
            each edit. No edit is committed after the context exits.
    """
    assert store.path
    socket_path = get_socket_path(store.path)
    with ExitStack() as stack:
        try:
            server = stack.enter_context(_EditServer(store))
            stack.enter_context(_listen_on_path(server.socket, socket_path))
        except OSError as error:
            _logger.warning(
                "cannot create the socket %s: %s; `spice graph` cannot edit the store while this "
                "node has it open",
                socket_path,
                error,
            )
        else:
            threading.Thread(
                target=server.serve_forever, args=[_SHUTDOWN_POLL_INTERVAL_S], daemon=True
            ).start()
            stack.callback(server.shutdown)
        yield


def send_edit(store_path: Path, action: str, argument: str) -> EditResult:
    """Send an edit to the writer of `store_path`. See `parse_edit` for the other arguments.

    Raises:
        StoreBusyError: The writer serves no socket. Nothing was sent.
        SpiceError: The writer rejected the edit, or did not respond.
    """
    socket_path = get_socket_path(store_path)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(RESPONSE_TIMEOUT_S)
        try:
            with _open_short_path(socket_path) as address:
                # In a shared directory, another user could have created the socket.
                owner_ids = [store_path.stat().st_uid] if store_path.exists() else []
                if address.stat().st_uid not in (0, os.geteuid(), *owner_ids):
                    raise PermissionError("it belongs to another user")
                connection.connect(str(address))
        except OSError as error:
            raise StoreBusyError(
                f"the store {store_path} is in use by another writer that accepts no edits "
                f"({socket_path}: {error.strerror or error}). Nothing was changed: stop that "
                "program, or activate it if it is an inactive node"
            ) from None
        try:
            with suppress(BrokenPipeError):  # The response says why the server stopped reading.
                _send_json(connection, {"action": action, "argument": argument})
            with connection.makefile("rb") as stream:
                line = stream.readline()
            if not line.endswith(b"\n"):
                raise ConnectionError("connection closed")
        except OSError as error:
            raise SpiceError(
                f"no response from the writer of {store_path} ({error}); check `spice graph "
                f"history` before repeating the {action}, which may have been committed"
            ) from None
    response = json.loads(line)
    if "error" in response:
        raise SpiceError(response["error"])
    return EditResult.from_json(response)


class _EditServer(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True  # A stalled client must not delay deactivation or exit.

    def __init__(self, store: Store) -> None:
        super().__init__("", socketserver.BaseRequestHandler, bind_and_activate=False)
        self._store = store
        self._is_closed = False

    def server_close(self) -> None:
        with self._store.transaction():
            self._is_closed = True
        super().server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.settimeout(CLIENT_IDLE_TIMEOUT_S)
        # OSError here means that the client stalled or disconnected.
        with suppress(OSError), request.makefile("rb") as stream:
            line = stream.readline(MAX_REQUEST_BYTES + 1)
            try:
                response = self._execute_request(line).to_json()
            except SpiceError as error:
                response = {"error": str(error)}
            except Exception as error:
                _logger.exception("an edit from `spice graph` failed")
                response = {"error": repr(error)}
            _send_json(request, response)

    def _execute_request(self, line: bytes) -> EditResult:
        edit = parse_edit(*_decode_request(line))
        with self._store.transaction():
            if self._is_closed:
                raise SpiceError("the node is no longer active")
            return EditResult(edit(self._store), self._store.vacuum_error)


def _decode_request(line: bytes) -> tuple[str, str]:
    if len(line) > MAX_REQUEST_BYTES:
        raise SpiceError(f"the request is larger than {MAX_REQUEST_BYTES} bytes")
    with suppress(ValueError):
        match json.loads(line):
            case {"action": str(action), "argument": str(argument)}:
                return action, argument
    raise SpiceError('a request must be a JSON object with the strings "action" and "argument"')


@contextmanager
def _listen_on_path(listener: socket.socket, socket_path: Path) -> Iterator[None]:
    """Create `socket_path` with mode 0600, and remove it on exit.

    The caller holds the store's write lock, so an existing socket is stale and is replaced.
    """
    if os.path.lexists(socket_path) and not stat.S_ISSOCK(socket_path.lstat().st_mode):
        raise FileExistsError("a file that is not a socket has that name")
    # Bind in a private directory, so that no other user can connect before the chmod.
    with (
        tempfile.TemporaryDirectory(prefix=".", dir=socket_path.parent) as private_directory,
        _open_short_path(Path(private_directory)) as directory,
    ):
        address = directory / "socket"
        listener.bind(str(address))
        listener.listen()
        address.chmod(0o600)
        socket_stat = address.stat()
        address.replace(socket_path)
    try:
        yield
    finally:
        with suppress(OSError):
            if os.path.samestat(socket_stat, socket_path.lstat()):
                socket_path.unlink()


@contextmanager
def _open_short_path(path: Path) -> Iterator[Path]:
    """Yield an alias of `path` that fits the 108-byte limit of a Unix socket address."""
    descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    try:
        yield Path(f"/proc/self/fd/{descriptor}")
    finally:
        os.close(descriptor)


def _send_json(connection: socket.socket, message: dict[str, Any]) -> None:
    connection.sendall(f"{json.dumps(message)}\n".encode())
