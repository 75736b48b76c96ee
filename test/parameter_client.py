"""Reads a running node's parameters."""

from rcl_interfaces.srv import GetParameters

_FIELD_BY_TYPE = {1: "bool_value", 2: "integer_value", 3: "double_value", 4: "string_value"}


def get_parameters(harness, names, node_name="parser"):
    """Return a dictionary of values. `node_name` is relative to the harness's namespace."""
    response = harness.call_service(GetParameters, f"{node_name}/get_parameters", names=list(names))
    values = [getattr(value, _FIELD_BY_TYPE[value.type]) for value in response.values]
    return dict(zip(names, values, strict=True))
