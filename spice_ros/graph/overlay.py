"""The copy-on-write mapping behind `SceneGraph.preview`."""

from collections.abc import Iterator, Mapping, MutableMapping
from copy import copy
from typing import Any, TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Overlay(MutableMapping[Key, Value]):
    """A mapping that reads through to `base`, records its own writes, and has a dict's key order.

    To mutate a value in place, get it with `setdefault`: other lookups may return the base's value.
    """

    def __init__(self, base: Mapping[Key, Value]) -> None:
        self._base = base
        self._written: dict[Key, Value] = {}
        self._deleted: set[Key] = set()  # A reinserted key stays here, so that it iterates last.

    def __getitem__(self, key: Key) -> Value:
        if key in self._written or key in self._deleted:
            return self._written[key]
        return self._base[key]

    def __setitem__(self, key: Key, value: Value) -> None:
        self._written[key] = value

    def __delitem__(self, key: Key) -> None:
        if key not in self:
            raise KeyError(key)
        self._written.pop(key, None)
        self._deleted.add(key)

    def __iter__(self) -> Iterator[Key]:
        yield from (key for key in self._base if key not in self._deleted)
        yield from (key for key in self._written if key in self._deleted or key not in self._base)

    def __len__(self) -> int:
        added_count = sum(key in self._deleted or key not in self._base for key in self._written)
        return len(self._base) + added_count - sum(key in self._base for key in self._deleted)

    def setdefault(self, key: Key, default: Any = None) -> Value:
        """Return a value that is safe to mutate: an overlay of a mapping, or else a copy."""
        if key not in self._written:
            value: Any = self.get(key, default)
            self._written[key] = Overlay(value) if isinstance(value, Mapping) else copy(value)  # type: ignore[assignment]
        return self._written[key]
