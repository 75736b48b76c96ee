"""Decides which launch configurations apply to the nodes of parser.launch.py.

An explicit value was passed to that file. An inherited one belongs to a parent launch file or an
earlier include, and may have the name of one of our arguments and another meaning.
"""

from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from spice_ros.errors import SpiceError
from spice_ros.runtime.parameter_file import DEFAULTS, Section, parse_boolean, read_sections
from spice_ros.runtime.parameter_matching import (
    DISTINCTIVE_SETTINGS,
    applies_to,
    find_section_warnings,
    is_wildcard,
    qualify_name,
    select_values,
)

DEVICE_SELECTORS = {"microphone": "microphone_name", "camera": "camera_device"}
SETTING_NAMES = {*DEFAULTS, "use_sim_time"}
ARGUMENT_NAMES = {*SETTING_NAMES, *DEVICE_SELECTORS, *DEVICE_SELECTORS.values()}
ARGUMENT_NAMES |= {"params_file", "namespace"}

_ALWAYS_INHERITED = {*DISTINCTIVE_SETTINGS, *DEVICE_SELECTORS.values(), "use_sim_time"}
_INHERITED_WITHOUT_FILE = {"image_topic", "depth_topic", "camera_info_topic", "world_frame"}
_INHERITED_WITHOUT_FILE |= {"pose_topic", "base_frame"}
_ROS_BOOLEANS = {"use_sim_time", "start_type_description_service"}


class LaunchArguments:
    """The namespace, nodes and parameters that a set of launch configurations selects.

    Args:
        configurations: All launch configurations. An empty value counts as unset.
        explicit_names: The names of those that were passed to parser.launch.py.
        warn: Called with a message for each inherited value that is ignored.

    Raises:
        SpiceError: An explicit argument is misspelled or invalid.
    """

    def __init__(
        self,
        configurations: Mapping[str, Any],
        explicit_names: Collection[str],
        warn: Callable[[str], None],
    ) -> None:
        self._warn = warn
        values = {name: value for name, value in configurations.items() if value != ""}
        explicit = {name: values.pop(name) for name in explicit_names if name in values}
        for name in explicit:
            if message := _describe_misspelling(name):
                raise SpiceError(message)

        self.namespace = _resolve_namespace(explicit.get("namespace"), values)
        self.node_names = ["parser"]
        self.node_names += [n for n in DEVICE_SELECTORS if parse_boolean(n, explicit.get(n, False))]
        self.params_file = None
        self._inheritable_names = _ALWAYS_INHERITED | _INHERITED_WITHOUT_FILE
        if "params_file" in explicit:
            self.params_file = Path(explicit["params_file"]).expanduser()
            self._inheritable_names = _ALWAYS_INHERITED
            if not self.params_file.is_file():  # launch_ros would only warn
                raise SpiceError(f"there is no params_file {self.params_file}")

        # launch_ros keeps SetParameter's (name, value) pairs and SetParametersFromFile's paths.
        sources = [*values.get("global_params", ()), *filter(None, [values.get("params_file")])]
        self._sections = [section for s in sources for section in self._inherit_sections(s)]
        values.pop("params_file", None)
        values.pop("namespace", None)
        self._arguments = self._filter_inherited(values, "parent launch file") | explicit

    def get_parameters(self, node_name: str) -> tuple[dict[str, Any], dict[str, Any]]:
        """Return the node's parameters that `params_file` overrides, and those that override it."""
        names = SETTING_NAMES | {DEVICE_SELECTORS.get(node_name)}
        inherited = select_values(self._sections, qualify_name(self.namespace, node_name))
        if node_name == "parser":
            inherited = {k: v for k, v in inherited.items() if k not in DEVICE_SELECTORS.values()}
        arguments = {name: value for name, value in self._arguments.items() if name in names}
        return _convert_ros_booleans(inherited), _convert_ros_booleans(arguments)

    def _inherit_sections(self, source: str | tuple[str, Any]) -> list[Section]:
        """Read an inherited file or parameter, without the wildcard values of other packages."""
        if isinstance(source, tuple):
            sections = [Section("/**", {source[0]: str(source[1])}, "SetParameter")]
        else:
            try:
                sections = read_sections(source)
            except SpiceError as error:
                self._warn(f"ignoring an inherited parameter file: {error}")
                return []
        parser_name = qualify_name(self.namespace, "parser")
        for message in find_section_warnings(sections, parser_name):
            self._warn(message)
        for index, section in enumerate(sections):
            names = section.values.keys()
            is_parser_section = names <= SETTING_NAMES and names & DISTINCTIVE_SETTINGS
            if is_wildcard(section) and applies_to(section, parser_name) and not is_parser_section:
                values = self._filter_inherited(section.values, section.origin)
                sections[index] = section._replace(values=values)
        return sections

    def _filter_inherited(self, values: Mapping[str, Any], origin: str) -> dict[str, Any]:
        for name, value in values.items():
            is_default = str(value).lower() == str(DEFAULTS.get(name, False)).lower()
            if message := _describe_misspelling(name):
                self._warn(f"{origin}: {message}; it is ignored")
            elif name in ARGUMENT_NAMES - self._inheritable_names and not is_default:
                self._warn(
                    f"{origin}: {name}:={value} is not inherited; "
                    "to apply it, pass it in the include of parser.launch.py"
                )
        return {name: value for name, value in values.items() if name in self._inheritable_names}


def _resolve_namespace(explicit_namespace: str | None, inherited: Mapping[str, Any]) -> str:
    """Return the absolute namespace. One that is both pushed and passed is applied once."""
    pushed = qualify_name(inherited.get("ros_namespace") or "")
    if explicit_namespace is None:
        is_disabled = inherited.get("use_namespace", "").lower() in ("false", "0")
        if pushed != "/" or is_disabled:
            return pushed
        return qualify_name(inherited.get("namespace", ""))
    if explicit_namespace.startswith("/"):
        return qualify_name(explicit_namespace)
    if pushed.endswith(qualify_name(explicit_namespace)):
        return pushed
    return qualify_name(pushed, explicit_namespace)


def _describe_misspelling(name: str) -> str | None:
    matches = get_close_matches(name, ARGUMENT_NAMES, n=1, cutoff=0.88)
    if name.startswith("wake"):  # Without its wake phrase, the parser would store all speech.
        matches = ["wake_phrase"]
    if matches and name not in ARGUMENT_NAMES:
        return f"there is no argument {name!r} (is it {matches[0]!r}?)"
    return None


def _convert_ros_booleans(values: dict[str, Any]) -> dict[str, Any]:
    """rclpy declares these itself. The nodes convert every other value from its text."""
    return values | {name: parse_boolean(name, values[name]) for name in _ROS_BOOLEANS & {*values}}
