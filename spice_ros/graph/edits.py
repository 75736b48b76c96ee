"""The edits of `spice graph`, in a form that the command and the node both execute."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from spice_ros.errors import SpiceError
from spice_ros.graph import mend, reading
from spice_ros.graph.operations import decode_operation
from spice_ros.graph.store import Store
from spice_ros.graph.update import Update

Edit = Callable[[Store], Update]

ACTIONS = (
    "undo", "clear", "apply", "import", "erase", "revert", "merge",
    "lock", "unlock", "alias", "unalias", "backup",
)  # fmt: skip
_INTEGER = r"-?\d{1,100}"


@dataclass(frozen=True)
class EditResult:
    update: Update
    vacuum_error: str  # Why erased data is still in the file; empty if there is none.

    def to_json(self) -> dict[str, Any]:
        return {"update": self.update.to_json(), "scrub_error": self.vacuum_error}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "EditResult":
        fields = dict(data["update"])
        for key in ("operations", "withheld"):
            fields[key] = tuple(map(decode_operation, fields[key]))
        return cls(Update(**fields), data["scrub_error"])


def parse_edit(
    action: str, argument: str, warn: Callable[[str], None] = reading.log_warning
) -> Edit:
    """Validate an edit without opening a store, and return the function that commits it.

    Args:
        action: One of `ACTIONS`.
        argument: For "apply", the operations. For "import", the graph's JSON or GraphML. For
            "erase", a revision or "all". For "revert", a revision. For "merge", "KEEP_ID
            DUPLICATE_ID". For "lock" and "unlock", a node ID. For "alias" and "unalias", "NODE_ID
            NAME". For "backup", an absolute path. The other actions ignore it.
        warn: Called with a message if an imported graph has keys that are not used.

    Raises:
        SpiceError: `action` is unknown, or `argument` is invalid for it.
    """
    match action:
        case "undo":
            return Store.undo
        case "clear":
            return mend.clear
        case "apply":
            if not (operations := reading.operations_from_text(argument)):
                raise SpiceError("there are no operations to apply")
            return partial(mend.apply, operations=operations)
        case "import":
            return partial(mend.import_graph, graph=reading.parse_graph_text(argument, warn))
        case "erase":
            if not re.fullmatch(f"all|{_INTEGER}", argument):
                raise SpiceError(f'erase expects a revision number or "all", not {argument!r:.50}')
            return partial(mend.erase, revision=None if argument == "all" else int(argument))
        case "revert":
            (revision,) = _split_argument(action, argument, "a revision number", _INTEGER)
            return partial(mend.revert, revision=int(revision))
        case "merge":
            ids = _split_argument(action, argument, "two node IDs", _INTEGER, _INTEGER)
            return partial(mend.merge, keep_id=int(ids[0]), duplicate_id=int(ids[1]))
        case "lock" | "unlock":
            (node_id,) = _split_argument(action, argument, "a node ID", _INTEGER)
            return partial(mend.lock, node_id=int(node_id), is_locked=action == "lock")
        case "alias" | "unalias":
            node_id, name = _split_argument(
                action, argument, "a node ID and a name", _INTEGER, ".*"
            )
            return partial(
                mend.alias, node_id=int(node_id), name=name, is_removed=action != "alias"
            )
        case "backup":
            return lambda store: Update("apply", revision=mend.backup(store, argument))
    raise SpiceError(f"unknown action {action!r:.50}, expected one of {', '.join(ACTIONS)}")


def _split_argument(action: str, argument: str, expected: str, *patterns: str) -> tuple[str, ...]:
    pattern = " ".join(f"({pattern})" for pattern in patterns)
    if not (match := re.fullmatch(pattern, argument, re.DOTALL)):
        raise SpiceError(f"{action} expects {expected}, not {argument!r:.50}")
    return match.groups()
