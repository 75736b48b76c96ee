"""Decides which sections of a parameter file apply to a node.

Matching is rcl's, with one addition: a section named without a slash, such as `parser:`, applies
to that node in every namespace. rcl applies it only in the root namespace.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from spice_ros.runtime.parameter_file import DEFAULTS, Section

PARSER_NAME = "/parser"
# Settings whose names other packages are unlikely to use.
DISTINCTIVE_SETTINGS = frozenset(
    {"audio_topic", "audio_channel", "audio_channels", "audio_rate", "text_topic", "pause_s"}
    | {"wake_phrase", "backup_recognizer", "withhold_below", "intent_models"}
)
_DEVICE_NODES = ("microphone", "camera", "play")
_DEVICE_SETTINGS = {"audio_topic", "audio_channel", "image_topic"}
_WILDCARD_PATTERNS = {"*": r"/\w+", "**": r"(/\w+)*"}


def qualify_name(*parts: str) -> str:
    """Join namespaces and a node name into a fully qualified name."""
    return "/" + "/".join(token for part in parts for token in part.split("/") if token)


def is_wildcard(section: Section) -> bool:
    """Return whether the section applies to nodes of any name."""
    return _get_base_name(section.name) in _WILDCARD_PATTERNS


def applies_to(section: Section, node_name: str) -> bool:
    """Return whether the section applies to the node with this fully qualified name."""
    return _matches_in_rcl(section, node_name) or section.name == _get_base_name(node_name)


def select_values(sections: Sequence[Section], node_name: str) -> dict[str, Any]:
    """Merge the sections that apply to `node_name`. A later section overrides an earlier one.

    The exception is that `parser:` never overrides `/left/parser:` of the same file.
    """
    values: dict[str, Any] = {}
    protected_names: dict[str, set[str]] = defaultdict(set)  # By origin.
    for section in sections:
        protected = protected_names[section.origin]
        if _matches_in_rcl(section, node_name):
            values |= section.values
            if not is_wildcard(section):
                protected.update(section.values)
        elif applies_to(section, node_name):
            values |= {k: v for k, v in section.values.items() if k not in protected}
    return values


def infer_parser_name(sections: Sequence[Section]) -> str:
    """Return the only parser that the sections describe, or else the root namespace's."""
    names = {
        qualify_name(section.name.rpartition("/")[0].replace("**", "").replace("*", "_"), "parser")
        for section in sections
        if _get_base_name(section.name) == "parser" or is_wildcard(section)
        if section.name.strip("/") not in ("**", "**/parser") and _has_parser_settings(section)
    }
    return names.pop() if len(names) == 1 else PARSER_NAME


def find_section_warnings(sections: Sequence[Section], node_name: str) -> list[str]:
    """Return a warning for each section whose settings the parser `node_name` would ignore."""
    warnings = []
    base_name = _get_base_name(node_name)
    # A file that names this parser may also configure the parsers of other namespaces.
    shared_origins = {
        section.origin
        for section in sections
        if _matches_in_rcl(section, node_name) and section.name.strip("/") != "**"
    }
    wake_phrase = select_values(sections, node_name).get("wake_phrase")
    for section in sections:
        location = f"{section.origin}: section `{section.name}`"
        is_other_parser = is_wildcard(section) or _get_base_name(section.name) == base_name
        if applies_to(section, node_name):
            if section.values.get("wake_phrase") and not wake_phrase:
                warnings.append(f"{location} sets wake_phrase, but a later empty value clears it")
        elif _has_parser_settings(section) and not (
            is_other_parser and section.origin in shared_origins
        ):
            hint = "check the namespace" if is_other_parser else f"name it `{base_name}`"
            warnings.append(
                f"{location} does not apply to the node {node_name}, so it is ignored "
                f"({', '.join(section.values)}); to apply it, {hint}"
            )
    return warnings


def _has_parser_settings(section: Section) -> bool:
    """Names such as `autostart` do not count when they are among another package's parameters."""
    base_name = _get_base_name(section.name)
    names = section.values.keys() - {"use_sim_time"}
    if base_name in _DEVICE_NODES:
        return bool(names & DISTINCTIVE_SETTINGS - _DEVICE_SETTINGS)
    if "parser" in base_name or names <= DEFAULTS.keys():
        return bool(names & DEFAULTS.keys())
    return bool(names & DISTINCTIVE_SETTINGS)


def _matches_in_rcl(section: Section, node_name: str) -> bool:
    tokens = section.name.removeprefix("/").split("/")
    pattern = "".join(_WILDCARD_PATTERNS.get(token, f"/{token}") for token in tokens)
    return re.fullmatch(pattern, node_name) is not None


def _get_base_name(name: str) -> str:
    return name.rpartition("/")[2]
