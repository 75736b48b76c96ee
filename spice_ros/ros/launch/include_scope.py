"""Finds the arguments that were passed to a launch file's own include action.

launch keeps those, the parent's arguments and earlier includes' in one dictionary, and has no API
that tells them apart. It visits actions recursively, so the include action is on the call stack.
`ros2 launch` wraps the top-level file in an include too, with the command line's arguments.
"""

import inspect
from pathlib import Path
from typing import Any

from launch.actions import IncludeLaunchDescription
from launch.launch_context import LaunchContext
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions


class IncludeScope:
    """The include action of `launch_file`.

    Create it while the file loads, which is before the include assigns its arguments.
    """

    def __init__(self, launch_file: str) -> None:
        self._launch_file = Path(launch_file).resolve()
        self._loading_include = self._find_include()
        context = _find_on_stack(LaunchContext)
        self._parent_configurations = dict(context.launch_configurations) if context else {}

    def get_explicit_names(self, context: LaunchContext) -> set[str]:
        """Return the argument names of the include action that is being visited."""
        include = self._find_include()
        return {
            perform_substitutions(context, normalize_to_list_of_substitutions(name))
            for name, _ in (include.launch_arguments if include else ())
        }

    def restore_parent_values(self, context: LaunchContext, names: set[str]) -> None:
        """Undo the include's assignments to `names`, which later includes would inherit."""
        if self._find_include() is not self._loading_include:
            return  # Includes that share a source object load it once, so the copy is stale.
        for name in names & self.get_explicit_names(context):
            context.launch_configurations.pop(name, None)
            if name in self._parent_configurations:
                context.launch_configurations[name] = self._parent_configurations[name]

    def _find_include(self) -> Any:
        """Return None if another file embeds this one's description without an include."""
        include = _find_on_stack(IncludeLaunchDescription)
        location = include.launch_description_source.location if include else ""
        return include if Path(location).resolve() == self._launch_file else None


def _find_on_stack(expected_type: type) -> Any:
    """Return the innermost local variable of this type on the call stack, or None."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        for value in frame.f_locals.values():
            if isinstance(value, expected_type):
                return value
    return None
