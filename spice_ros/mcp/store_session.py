"""Access to a store from a long-running process that does not own it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from spice_ros.errors import SpiceError
from spice_ros.graph.store import Store, StoreBusyError
from spice_ros.graph.update import Update
from spice_ros.settings import Settings

if TYPE_CHECKING:
    from spice_ros.parser.context_selection import DialogueState
    from spice_ros.pipeline import Models, Pipeline


class StoreSession:
    """Reads a store's latest revision, and holds its writer lock only during `tell`.

    The store need not exist yet, and the models load on first use. Not thread-safe.

    Args:
        path: The store's file.
        settings: The settings of the pipeline.
    """

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path, self._settings = path, settings
        self._reader: Store | None = None
        self._reader_inode: int | None = None
        self._last_tell: tuple[int, DialogueState] | None = None  # Revision, and state after it.

    def get_reader(self) -> Store:
        """Return a read-only store at the latest revision. A replaced file is reopened.

        Raises:
            StoreError: The store is missing or unreadable.
        """
        inode = self._path.stat().st_ino if self._path.exists() else None
        if inode != self._reader_inode:
            self.close()
        if self._reader is None:
            self._reader, self._reader_inode = Store(self._path, read_only=True), inode
        self._reader.refresh_graph()
        return self._reader

    def create_pipeline(self, store: Store) -> "Pipeline":
        """Return a pipeline that continues the dialogue, unless another writer has committed."""
        from spice_ros.pipeline import Pipeline

        pipeline = Pipeline(store, self._settings, self._models)
        if self._last_tell and self._last_tell[0] == store.revision:
            pipeline.dialogue_state = self._last_tell[1]
        return pipeline

    def tell(self, text: str) -> Update:
        """Parse and commit `text`, creating the store if necessary.

        Raises:
            SpiceError: Another process is the store's writer, or as for `Pipeline.tell`.
        """
        self.close()  # An open reader would keep the writer from checkpointing its WAL at exit.
        try:
            store = Store(self._path)
        except StoreBusyError:
            raise SpiceError(
                f"the store {self._path} is in use by another writer, such as a running node. "
                "Nothing was changed: call that node's spice/tell service, or stop it"
            ) from None
        with store:
            pipeline = self.create_pipeline(store)
            update = pipeline.tell(text)
            self._last_tell = store.revision, pipeline.dialogue_state
        return update

    def close(self) -> None:
        """Close the reader. `get_reader` opens it again."""
        if self._reader:
            self._reader.close()
        self._reader = None

    @cached_property
    def _models(self) -> "Models":
        from spice_ros.pipeline import Models

        return Models(self._settings)
