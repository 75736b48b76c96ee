"""Semantic frames, written `PutObject(object=apple, receptacle=fridge)`."""

import json
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from spice_ros.errors import SpiceError

MAX_LINE_CHARACTERS = 2000  # Maximum length of one action or utterance.
UNBOUND = "?"  # The filler of a role whose value is not known yet.

_NAME_PATTERN = re.compile(r"\w[\w.-]*")
_FRAME_PATTERN = re.compile(rf"\s*({_NAME_PATTERN.pattern})\s*(?:\(([^()]*)\))?\s*")

Signature = tuple[str, tuple[str, ...]]  # An action and its role names.


class SemanticFrame(NamedTuple):
    """An action and its (role, filler) pairs, sorted by role."""

    action: str
    roles: tuple[tuple[str, str], ...] = ()

    @classmethod
    def from_roles(cls, action: str, roles: Mapping[str, str]) -> "SemanticFrame":
        """Build a frame with normalized fillers. Roles with an empty filler are omitted."""
        pairs = ((role, normalize_filler(name)) for role, name in roles.items())
        return cls(action, tuple(sorted((role, filler) for role, filler in pairs if filler)))

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "SemanticFrame":
        """Build a frame whose roles are the keys with a string value, other than `action`."""
        roles = {key: value for key, value in record.items() if isinstance(value, str)}
        action = roles.pop("action", "")
        if not all(map(_NAME_PATTERN.fullmatch, (action, *roles))):
            raise SpiceError(f'"action" and role names must be single words: {record!r:.80}')
        return cls.from_roles(action, roles)

    @property
    def fillers(self) -> tuple[str, ...]:
        """The action, followed by the filler of each role."""
        return (self.action, *(filler for _, filler in self.roles))

    @property
    def signature(self) -> Signature:
        return self.action, tuple([role for role, _ in self.roles])

    def substitute(self, bindings: Mapping[str, str]) -> "SemanticFrame":
        """Return the frame with each filler that is a key of `bindings` replaced by its value."""
        if not bindings or not self.roles:
            return self
        roles = [(role, bindings.get(filler, filler)) for role, filler in self.roles]
        return SemanticFrame(self.action, tuple(roles))

    def to_json(self) -> dict[str, Any]:
        return {"action": self.action, "roles": dict(self.roles)}

    def __str__(self) -> str:
        roles = ", ".join(f"{role}={filler}" for role, filler in self.roles)
        return f"{self.action}({roles})" if roles else self.action


@lru_cache(maxsize=16384)
def normalize_filler(name: str) -> str:
    """Map "AlarmClock" and "alarm clock" to "alarmclock", and ALFRED's "AppleSliced" to "apple"."""
    name = unicodedata.normalize("NFKC", name)
    return re.sub(r"[\W_]", "", re.sub(r"(?<=[a-z])Sliced$", "", name)).lower()


def split_frame(text: str) -> tuple[str, dict[str, str]]:
    """Return the action in `text`, and the unnormalized filler of each role."""
    match = _FRAME_PATTERN.fullmatch(text)
    if not match:
        raise SpiceError(f"{text[:80]!r} is not a frame such as Put(object=cup, receptacle=sink)")
    roles: dict[str, str] = {}
    for pair in filter(str.strip, (match[2] or "").split(",")):
        role, _, filler = map(str.strip, pair.partition("="))
        if not _NAME_PATTERN.fullmatch(role) or not filler or role in roles:
            raise SpiceError(f"in {text[:80]!r}, write each role once, as role=filler")
        roles[role] = filler
    return match[1], roles


def parse_frame(text: str) -> SemanticFrame:
    """Parse `Action(role=filler, ...)`, or the JSON `{"action": ..., ROLE: FILLER, ...}`."""
    if len(text) > MAX_LINE_CHARACTERS:
        raise SpiceError(f"an action may have {MAX_LINE_CHARACTERS} characters, got {len(text)}")
    if not text.lstrip().startswith("{"):
        return SemanticFrame.from_roles(*split_frame(text))
    try:
        return SemanticFrame.from_record(json.loads(text))
    except (ValueError, RecursionError) as error:
        raise SpiceError(f"{text[:80]!r} is not JSON: {error}") from None
