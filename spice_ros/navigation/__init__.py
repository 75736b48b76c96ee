"""Robot poses, the current room, and navigation goals."""

from spice_ros.navigation.goals import Goal, find_goal
from spice_ros.navigation.pose_history import PoseHistory
from spice_ros.navigation.rooms import build_pose_operations, find_current_room

__all__ = ["Goal", "PoseHistory", "build_pose_operations", "find_current_room", "find_goal"]
