"""Reads ROS parameter files with rcl's syntax rules, and keeps each value as it was written.

The setting's type decides how a value is converted, so `wake_phrase: y` stays a string.
The launch file imports this module in the system's Python, which has PyYAML but not pydantic.
"""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from spice_ros.errors import SpiceError

DEFAULTS_FILE = Path(__file__).parents[1] / "config" / "parser.yaml"
DEFAULTS: dict[str, Any] = yaml.safe_load(DEFAULTS_FILE.read_bytes())["/**"]["ros__parameters"]

_PARAMETERS_KEY = "ros__parameters"
_SECTION_NAME = re.compile(r"(/([A-Za-z_]\w*|\*\*?))+", re.ASCII)
# rcl uses libyaml, which accepts tabs that PyYAML's own scanner rejects.
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_log = logging.getLogger(__name__)


class Section(NamedTuple):
    """The parameters under one node name or wildcard."""

    name: str  # As written, such as `parser`, `/left/parser` or `/**`.
    values: dict[str, Any]  # Each is a string or a list of strings.
    origin: str  # The file or option, for messages.


def read_sections(path: str | Path) -> list[Section]:
    """Return the file's sections in order of first appearance, with repeated names merged.

    Raises:
        SpiceError: The file is unreadable or is not a ROS parameter file.
    """
    sections: dict[str, Section] = {}
    try:
        events = list(yaml.parse(Path(path).expanduser().read_bytes(), _LOADER))
        if not any(isinstance(event, yaml.MappingStartEvent) for event in events):
            _log.warning("%s has no settings, so the defaults apply", path)
        for keys, value in _flatten_events(iter(events)):
            if _PARAMETERS_KEY not in keys[1:-1]:
                raise ValueError(
                    f"expected `/**:` or `parser:`, then `{_PARAMETERS_KEY}:`, then the settings; "
                    f"got a value at `{': '.join(keys)}:`"
                )
            index = keys.index(_PARAMETERS_KEY)
            name = "/".join(key.removesuffix("/") for key in keys[:index])
            if not _SECTION_NAME.fullmatch("/" + name.removeprefix("/")):
                raise ValueError(f"{name!r} is not a valid node name or wildcard")
            parameter_name = ".".join(keys[index + 1 :])
            if value is None:
                raise ValueError(f'{parameter_name} has no value; write "" for an empty string')
            sections.setdefault(name, Section(name, {}, str(path))).values[parameter_name] = value
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise SpiceError(f"cannot read the settings in {path}: {error}") from None
    return list(sections.values())


def unquote_value(text: str) -> str:
    """Return the value of a `-p name:=text` rule without its YAML quotes, if it has any."""
    if text.lstrip().startswith(("'", '"', "!!str ")):
        return str(yaml.load(text, _LOADER))
    return text.strip()


def parse_boolean(name: str, text: object) -> bool:
    """Convert a parameter or launch argument to a boolean. `name` is for the error message."""
    if str(text).lower() in ("true", "yes", "y", "on", "1"):
        return True
    if str(text).lower() in ("false", "no", "n", "off", "0"):
        return False
    raise SpiceError(f"{name} is {text!r}; expected true or false")


def _flatten_events(events: Iterator[yaml.Event]) -> Iterator[tuple[list[str], Any]]:
    """Yield each value with its key path, also where a key is repeated. A missing value is None."""
    keys: list[str] = []
    depth = 0  # The number of open mappings. Each has an entry in `keys` while its value is read.
    for event in events:
        if isinstance(event, yaml.MappingStartEvent):
            depth += 1
        elif isinstance(event, yaml.MappingEndEvent):
            depth -= 1
            del keys[-1:]
        elif isinstance(event, yaml.NodeEvent) and len(keys) < depth:
            keys.append(_read_scalar(event) or "")
        elif isinstance(event, yaml.NodeEvent):
            is_sequence = isinstance(event, yaml.SequenceStartEvent)
            value = _read_sequence(events) if is_sequence else _read_scalar(event)
            if keys or value:  # An empty document is a missing value with no key.
                yield keys.copy(), value
            del keys[-1:]


def _read_sequence(events: Iterator[yaml.Event]) -> list[str | None]:
    items = []
    while not isinstance(event := next(events), yaml.SequenceEndEvent):
        items.append(_read_scalar(event))
    return items


def _read_scalar(event: Any) -> str | None:
    if not isinstance(event, yaml.ScalarEvent):
        line_number = event.start_mark.line + 1
        raise ValueError(f"line {line_number}: ROS supports neither aliases nor nested lists")
    return event.value if event.value or event.style else None
