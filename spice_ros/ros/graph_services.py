"""The services that query and edit the graph."""

import shlex
from functools import partial
from typing import Any

from std_srvs.srv import Trigger

from spice_ros.errors import SpiceError
from spice_ros.graph import mend, reading
from spice_ros.graph.edits import parse_edit
from spice_ros.graph.query import DEFAULT_LIMIT, query
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update
from spice_ros.ros.conversions.messages import read_operation, to_match_message, to_update_message
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.ros.utils.result_service import ResultService
from spice_ros.srv import Apply, Erase, Import, Lock, Merge, Query, Revert


class GraphServices:
    """Commit edits directly to the store, whose listeners publish them."""

    def __init__(self, entities: EntityStack, store: Store, allow_erase: bool) -> None:
        self._entities, self._store, self._allow_erase = entities, store, allow_erase

    def advertise_services(self) -> None:
        for service_type, name, handler in (
            (Query, "query", self._on_query),
            (Trigger, "undo", partial(self._on_trigger, "undo")),
            (Trigger, "clear", partial(self._on_trigger, "clear")),
            (Apply, "apply", self._on_apply),
            (Import, "import", self._on_import),
            (Erase, "erase", self._on_erase),
            (Revert, "revert", self._on_revert),
            (Merge, "merge", self._on_merge),
            (Lock, "lock", self._on_lock),
        ):
            ResultService(self._entities, service_type, f"scene_graph/{name}", handler)

    def _on_query(self, request: Query.Request, response: Query.Response) -> None:
        result = query(
            self._store,
            request.text,
            name=request.name,
            attributes=request.attributes,
            predicate=request.predicate,
            target=request.target,
            limit=request.limit or DEFAULT_LIMIT,
        )
        response.revision, response.total = result.revision, result.total
        response.matches = list(map(to_match_message, result.matches))

    def _on_trigger(self, action: str, _: Trigger.Request, response: Trigger.Response) -> None:
        edit = parse_edit(action, "")
        response.message = f"the graph is at revision {edit(self._store).revision}"

    def _on_apply(self, request: Apply.Request, response: Apply.Response) -> None:
        # `parse_edit` takes only text, and this request also has operation messages.
        operations = list(map(read_operation, request.operations))
        operations += reading.operations_from_text(_validate_text(request.text))
        self._set_update(response, mend.apply(self._store, operations))

    def _on_import(self, request: Import.Request, response: Import.Response) -> None:
        warnings: list[str] = []
        edit = parse_edit("import", _validate_text(request.json), warnings.append)
        self._set_update(response, edit(self._store))
        response.message = "; ".join(warnings)

    def _on_revert(self, request: Revert.Request, response: Revert.Response) -> None:
        self._set_update(response, mend.revert(self._store, request.revision))

    def _on_merge(self, request: Merge.Request, response: Merge.Response) -> None:
        self._set_update(response, mend.merge(self._store, request.keep_id, request.duplicate_id))

    def _on_lock(self, request: Lock.Request, response: Lock.Response) -> None:
        self._set_update(response, mend.lock(self._store, request.node_id, request.is_locked))

    def _on_erase(self, request: Erase.Request, response: Erase.Response) -> None:
        if not self._allow_erase:
            raise SpiceError(
                "erasing over ROS is disabled; start the node with allow_erase:=true, or run "
                f"`spice graph erase --store {shlex.quote(str(self._store.path))}` on its machine"
            )
        if request.everything == bool(request.revision):
            raise SpiceError("set either a nonzero `revision` or `everything`, but not both")
        edit = parse_edit("erase", "all" if request.everything else str(request.revision))
        self._set_update(response, edit(self._store))
        if vacuum_error := self._store.vacuum_error:
            raise SpiceError(
                f"the data was erased from the graph, but VACUUM of {self._store.path} failed "
                f"({vacuum_error}), so it is still on disk; VACUUM is retried at the next commit"
            )

    def _set_update(self, response: Any, update: Update) -> None:
        response.update = to_update_message(update, self._entities.node.get_clock().now().to_msg())


def _validate_text(text: str) -> str:
    """Check the size limit, and return `text` without a byte order mark."""
    if len(text) > reading.MAX_INPUT_BYTES:
        raise SpiceError(f"the request is larger than {reading.MAX_INPUT_BYTES >> 20} MiB")
    return text.removeprefix("\ufeff")
