"""The pydantic models that validate user-written graphs and operations."""

import math
import re
import reprlib
from collections.abc import Mapping
from dataclasses import fields
from functools import cache
from typing import Annotated, Any, TypeVar

import pydantic
from pydantic import AfterValidator, AliasChoices, BaseModel, BeforeValidator, Field, StrictBool

from spice_ros.errors import SpiceError
from spice_ros.graph import operations as ops
from spice_ros.graph.reading import MAX_ID, MAX_TERM_LENGTH

_CONTROL_CHARACTER_PATTERN = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_MAX_QUATERNION_ERROR = 0.05  # In the norm. Allows components rounded to two digits.
_Model = TypeVar("_Model", bound=BaseModel)


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected an integer")
    return value


def _reject_control_characters(text: str) -> str:
    if _CONTROL_CHARACTER_PATTERN.search(text):
        raise ValueError("expected a string without control characters")
    return text


def _normalize_term(text: str) -> str:
    if not (term := " ".join(text.lower().split())):
        raise ValueError("expected a non-blank string")
    return term


# Integers are not strict, because spreadsheets and GraphML write "7" and 7.0.
_NodeId = Annotated[int, Field(ge=0, le=MAX_ID), BeforeValidator(_reject_boolean)]
_Timestamp = Annotated[int, Field(ge=0, lt=2**31 * 10**9), BeforeValidator(_reject_boolean)]
# The bounds keep a number within the range of a message's float32.
_Number = Annotated[float, Field(strict=True, allow_inf_nan=False, gt=-1e30, lt=1e30)]
_String = Annotated[str, Field(strict=True, max_length=MAX_TERM_LENGTH)]
_Text = Annotated[_String, AfterValidator(_reject_control_characters)]
_Term = Annotated[_Text, AfterValidator(_normalize_term)]


class _Input(BaseModel):
    @pydantic.model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, data: Any) -> dict[str, Any]:
        if not isinstance(data, Mapping):
            raise ValueError("expected an object")
        return {key: value for key, value in data.items() if value is not None}


class GraphInput(_Input):
    nodes: list[Any]
    # networkx writes "links" before version 3.6.
    edges: list[Any] = Field([], validation_alias=AliasChoices("edges", "links"))


class KeywordInput(_Input):
    op: str


class _LocationInput(_Input):
    box: tuple[_Number, _Number, _Number, _Number] = ops.NO_BOX
    score: _Number = 1.0
    stamp_ns: _Timestamp = 0
    frame_id: _Text = ""
    point: tuple[_Number, _Number, _Number] | None = None
    point_frame_id: _Text = ""

    @pydantic.model_validator(mode="after")
    def _check_position(self) -> "_LocationInput":
        if "box" not in self.model_fields_set and not (self.point and self.point_frame_id):
            raise ValueError('expected a "box", or a "point" with its "point_frame_id"')
        return self


def _read_components(value: Any) -> Any:
    """Accept the `{"x": ..., "y": ...}` form of a ROS point or quaternion as well as a list."""
    if isinstance(value, Mapping) and set(value) in (set("xyz"), set("xyzw")):
        return [value[key] for key in "xyzw" if key in value]
    return value


def _normalize_quaternion(components: tuple[float, ...]) -> tuple[float, ...]:
    if abs((norm := math.hypot(*components)) - 1) > _MAX_QUATERNION_ERROR:
        raise ValueError("expected a unit quaternion x, y, z, w")
    # A unit quaternion is not divided, so that it survives an export and import exactly.
    return components if abs(norm - 1) < 1e-6 else tuple(value / norm for value in components)


class _PoseInput(_Input, extra="forbid"):
    frame_id: Annotated[_Text, Field(min_length=1)]
    position: Annotated[tuple[_Number, _Number, _Number], BeforeValidator(_read_components)]
    orientation: Annotated[
        tuple[_Number, _Number, _Number, _Number],
        BeforeValidator(_read_components),
        AfterValidator(_normalize_quaternion),
    ] = (0.0, 0.0, 0.0, 1.0)
    is_surveyed: StrictBool = True


class _PropertiesInput(_Input):
    is_room: StrictBool = False
    is_locked: StrictBool = False
    pose: Annotated[_PoseInput, AfterValidator(lambda model: ops.Pose(**vars(model)))] = None  # type: ignore[assignment]
    aliases: tuple[_Term, ...] = Field((), fail_fast=True)


_Location = Annotated[_LocationInput, AfterValidator(lambda model: ops.Location(**vars(model)))]
_OPERATION_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("id", "source", "target"), (_NodeId, ...)),
    **dict.fromkeys(("name", "attribute", "predicate"), (_Term, ...)),
    "attributes": (tuple[_Term, ...], Field((), fail_fast=True)),
    "location": (_Location, None),
    "key": (ops.PropertyKey, ...),
    "value": (Any, None),  # Validated by `_PropertiesInput`, according to the key.
}


def validate_input(model: type[_Model], data: Any) -> _Model:
    """Validate `data`, and raise its first error as a `SpiceError` that names the field."""
    try:
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        detail = error.errors()[0]
    path = [f'"{key}"' if isinstance(key, str) else f"item {key + 1}" for key in detail["loc"]]
    if detail["type"] == "missing":
        raise SpiceError(f"{': '.join(path)} is missing")
    message = detail["msg"].removeprefix("Value error, ").replace("Input should be", "expected")
    message = message.replace("valid tuple", "valid list")
    raise SpiceError(": ".join([*path, f"{message} (got {reprlib.repr(detail['input']):.60})"]))


def validate_operation(operation_type: type[ops.Operation], data: Any) -> ops.Operation:
    arguments = vars(validate_input(_create_model(operation_type.keyword), data))
    if operation_type is ops.SetProperty:
        properties = validate_input(_PropertiesInput, {arguments["key"]: arguments["value"]})
        arguments["value"] = getattr(properties, arguments["key"])
    return operation_type(**arguments)


def validate_term(text: str, field_name: str) -> str:
    """Validate and normalize a name. An error refers to it as `field_name`."""
    definitions: dict[str, Any] = {field_name: (_Term, ...)}
    model = pydantic.create_model("Term", **definitions)
    return str(getattr(validate_input(model, {field_name: text}), field_name))


@cache
def _create_model(keyword: str) -> type[_Input]:
    names = [field.name for field in fields(ops.OPERATION_TYPES[keyword])]
    definitions = {name: _OPERATION_FIELDS[name] for name in names}
    return pydantic.create_model(keyword, __base__=_Input, **definitions)
