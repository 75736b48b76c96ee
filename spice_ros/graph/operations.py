"""The operation language: every change to a scene graph is a sequence of these."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar, Literal, get_args

_ID_FIELDS = ("id", "source", "target")  # The fields that hold a node ID.

NO_BOX = (0.0, 0.0, 0.0, 0.0)  # The `box` of a surveyed point, which no camera detected.

PropertyKey = Literal["is_room", "is_locked", "pose", "aliases"]
PROPERTY_KEYS: tuple[PropertyKey, ...] = get_args(PropertyKey)


@dataclass(frozen=True)
class Location:
    """The detection of a node in a camera frame, or a surveyed `point` with `NO_BOX`."""

    box: tuple[float, float, float, float]  # x, y, width and height, in pixels.
    score: float
    stamp_ns: int = 0  # From the image header.
    frame_id: str = ""  # From the image header.
    point: tuple[float, float, float] | None = None  # In meters, in `point_frame_id`.
    point_frame_id: str = ""

    @property
    def has_box(self) -> bool:
        return self.box != NO_BOX


@dataclass(frozen=True)
class Pose:
    """The robot's pose when a node was shown to it, or an imported pose if `is_surveyed`."""

    frame_id: str
    position: tuple[float, float, float]  # In meters.
    orientation: tuple[float, float, float, float] = (0.0, 0.0, 0.0, 1.0)  # Quaternion x, y, z, w.
    is_surveyed: bool = False


@dataclass(frozen=True)
class _Operation:
    keyword: ClassVar[str]

    def __str__(self) -> str:
        """Format the operation in the paper's notation, with JSON-encoded arguments."""
        arguments = (json.dumps(value, ensure_ascii=False) for value in asdict(self).values())
        return f"#{self.keyword}({', '.join(arguments)})"

    def to_json(self) -> dict[str, Any]:
        return {"op": self.keyword, **asdict(self)}

    @property
    def node_ids(self) -> tuple[int, ...]:
        """The IDs of the nodes that the operation refers to."""
        return tuple(value for name, value in vars(self).items() if name in _ID_FIELDS)


@dataclass(frozen=True)
class AddNode(_Operation):
    keyword = "ADD_NODE"
    id: int
    name: str
    attributes: tuple[str, ...] = ()


@dataclass(frozen=True)
class AddAttribute(_Operation):
    keyword = "ADD_ATTR"
    id: int
    attribute: str


@dataclass(frozen=True)
class AddEdge(_Operation):
    keyword = "ADD_EDGE"
    source: int
    predicate: str
    target: int


@dataclass(frozen=True)
class RemoveNode(_Operation):
    """Remove a node and its edges."""

    keyword = "REMOVE_NODE"
    id: int


@dataclass(frozen=True)
class RemoveAttribute(_Operation):
    keyword = "REMOVE_ATTR"
    id: int
    attribute: str


@dataclass(frozen=True)
class RemoveEdge(_Operation):
    keyword = "REMOVE_EDGE"
    source: int
    predicate: str
    target: int


@dataclass(frozen=True)
class RenameNode(_Operation):
    keyword = "RENAME_NODE"
    id: int
    name: str


@dataclass(frozen=True)
class SetLocation(_Operation):
    """Set a node's location, or clear it if `location` is None."""

    keyword = "SET_LOCATION"
    id: int
    location: Location | None


@dataclass(frozen=True)
class SetProperty(_Operation):
    """Set the `Node` field named `key`. False, None or () clears it, according to its type."""

    keyword = "SET_PROPERTY"
    id: int
    key: PropertyKey
    value: bool | Pose | tuple[str, ...] | None


Operation = (
    AddNode
    | AddAttribute
    | AddEdge
    | RemoveNode
    | RemoveAttribute
    | RemoveEdge
    | RenameNode
    | SetLocation
    | SetProperty
)

OPERATION_TYPES: dict[str, type[Operation]] = {cls.keyword: cls for cls in get_args(Operation)}


def decode_location(data: Mapping[str, Any]) -> Location:
    return Location(**{key: _freeze_list(value) for key, value in data.items()})


def decode_pose(data: Mapping[str, Any]) -> Pose:
    return Pose(**{key: _freeze_list(value) for key, value in data.items()})


def decode_operation(data: Mapping[str, Any]) -> Operation:
    """Decode trusted `to_json` output. The `reading` module validates user input."""
    arguments = {key: _freeze_list(value) for key, value in data.items() if key != "op"}
    if arguments.get("location"):
        arguments["location"] = decode_location(arguments["location"])
    if arguments.get("key") == "pose" and arguments["value"]:
        arguments["value"] = decode_pose(arguments["value"])
    return OPERATION_TYPES[data["op"]](**arguments)


def _freeze_list(value: Any) -> Any:
    return tuple(value) if isinstance(value, list) else value
