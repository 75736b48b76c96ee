"""The robot's pose, from a topic or from tf, and the services and markers that depend on it."""

import logging
import time
from functools import partial
from typing import Any

from geometry_msgs.msg import PoseStamped

from spice_ros.errors import SpiceError
from spice_ros.graph.operations import Pose
from spice_ros.grounding.depth_projection import transform_pose
from spice_ros.navigation import PoseHistory
from spice_ros.navigation.pose_history import MAX_POSE_AGE_S, check_pose, is_same_pose
from spice_ros.ros.conversions.messages import read_pose, to_pose_message
from spice_ros.ros.diagnostics.monitors import Status, TopicMonitor
from spice_ros.ros.features.markers import MarkerPublisher
from spice_ros.ros.features.transforms import TransformLookup
from spice_ros.ros.session import Session
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.dynamic_subscription import DynamicSubscription
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.ros.utils.result_service import ResultService
from spice_ros.settings import Settings
from spice_ros.srv import GetGoal

_POSE_TYPES = [
    "geometry_msgs/msg/PoseStamped",
    "geometry_msgs/msg/PoseWithCovarianceStamped",
    "nav_msgs/msg/Odometry",
]
_POLL_PERIOD_S = 0.1
_PERIODIC_REPEAT_COUNT = 10  # Repeats of one pose that identify a fixed-rate publisher.

_logger = logging.getLogger(__name__)


class PoseFeature:
    """Feed `Pipeline.pose_history`, serve `scene_graph/get_goal`, and publish RViz markers."""

    def attach(self, session: Session) -> None:
        entities, pipeline = session.entities, session.pipeline
        settings, history = pipeline.settings, pipeline.pose_history
        if settings.pose_topic or settings.world_frame:
            source_type = TopicPoseSource if settings.pose_topic else TfPoseSource
            source = source_type(entities, settings, history)
            session.diagnostics.add_source("pose", source.collect_status)
        MarkerPublisher(entities, pipeline.store)
        ResultService(entities, GetGoal, "scene_graph/get_goal", partial(_on_get_goal, session))


class TopicPoseSource:
    """Record the poses on `pose_topic`, transformed to `world_frame` if that is set.

    AMCL and slam_toolbox publish only after the robot moves, so their last pose is repeated for as
    long as the publisher exists. That of a fixed-rate publisher is not, so it becomes stale.
    """

    def __init__(self, entities: EntityStack, settings: Settings, history: PoseHistory) -> None:
        self._entities, self._history, self._world_frame = entities, history, settings.world_frame
        self._transforms: TransformLookup | None = None
        self._last_pose: Pose | None = None
        self._is_periodic, self._repeat_count = False, 0
        self._subscription = DynamicSubscription(
            entities, settings.pose_topic, _POSE_TYPES, self._on_pose, qos.FRAMES_IN, qos.LATCHED
        )
        self._monitor = TopicMonitor(self._subscription, "a pose", "no current pose")
        entities.create_timer(_POLL_PERIOD_S, self._repeat_last_pose)

    def collect_status(self) -> Status:
        status, pose = self._monitor.collect_status(), self._history.find_pose(time.monotonic())
        warning = "" if pose else status.warning
        return Status(status.values | _format_pose_values(pose), warning, status.last_error)

    def _on_pose(self, message: Any) -> None:
        self._monitor.record_message()
        previous_pose, self._last_pose = self._last_pose, None
        is_plain = isinstance(message, PoseStamped)
        pose = read_pose(message.header, message.pose if is_plain else message.pose.pose)
        if not is_plain:
            self._is_periodic = hasattr(message, "twist")  # Odometry.
        elif previous_pose and is_same_pose(pose, previous_pose):
            self._repeat_count += 1
            self._is_periodic |= self._repeat_count >= _PERIODIC_REPEAT_COUNT
        else:
            self._repeat_count = 0
        with self._monitor.record_errors():
            check_pose(pose)
            self._last_pose = pose
            self._record_pose(pose)

    def _repeat_last_pose(self) -> None:
        if not self._entities.node.count_publishers(self._subscription.topic_name):
            self._last_pose, self._is_periodic = None, False
        elif self._last_pose and not self._is_periodic:
            with self._monitor.record_errors():
                self._record_pose(self._last_pose)

    def _record_pose(self, pose: Pose) -> None:
        if self._world_frame not in ("", pose.frame_id):
            try:  # The tf listener is costly, so it is created only if it is needed.
                self._transforms = self._transforms or TransformLookup(
                    self._entities, self._world_frame
                )
            except ImportError as error:
                _logger.warning("world_frame needs tf2_ros (%s); using %s", error, pose.frame_id)
                self._world_frame = ""
            else:
                pose = transform_pose(pose, self._transforms.find_transform(pose.frame_id))
        self._history.add_pose(time.monotonic(), pose)


class TfPoseSource:
    """Record the transform from `base_frame` to `world_frame` each time its stamp changes."""

    def __init__(self, entities: EntityStack, settings: Settings, history: PoseHistory) -> None:
        self._history, self._base_frame = history, settings.base_frame
        self._last_stamp: Any = None
        self._last_change_s = time.monotonic()
        self._error = f"world_frame is the base_frame {self._base_frame}; expected a fixed frame"
        try:
            if settings.world_frame != self._base_frame:
                self._transforms = TransformLookup(entities, settings.world_frame)
                entities.create_timer(_POLL_PERIOD_S, self._poll_transform)
                self._error = ""
        except ImportError as error:
            self._error = f"world_frame needs tf2_ros ({error}); install it, or set pose_topic"

    def collect_status(self) -> Status:
        is_stale = time.monotonic() - self._last_change_s > MAX_POSE_AGE_S
        values = _format_pose_values(self._history.find_pose(time.monotonic()))
        return Status(values, f"no current pose: {self._error}" if is_stale else "")

    def _poll_transform(self) -> None:
        now_s = time.monotonic()
        try:
            stamped = self._transforms.find_transform(self._base_frame)
            stamp = stamped.header.stamp
            if stamp != self._last_stamp or not (stamp.sec or stamp.nanosec):  # Zero if static.
                self._history.add_pose(now_s, transform_pose(Pose("", (0.0, 0.0, 0.0)), stamped))
                self._last_stamp, self._last_change_s = stamp, now_s
            elif now_s - self._last_change_s > MAX_POSE_AGE_S:
                # After a looping bag restarts, the buffer's later stamps would hide the new ones.
                self._transforms.clear_buffer()
                self._error = f"the transform of {self._base_frame} is not being updated"
        except SpiceError as error:
            self._error = str(error)


def _format_pose_values(pose: Pose | None) -> dict[str, object]:
    if pose is None:
        return {"frame_id": "", "xy_m": ""}
    return {"frame_id": pose.frame_id, "xy_m": f"{pose.position[0]:.2f} {pose.position[1]:.2f}"}


async def _on_get_goal(
    session: Session, request: GetGoal.Request, response: GetGoal.Response
) -> None:
    """The pose has a zero stamp, so that Nav2 transforms it with the latest transform."""
    goal = await session.run_in_background(partial(session.pipeline.find_goal, request.text))
    response.node_id, response.message = goal.node_id, goal.message
    response.pose = to_pose_message(goal.pose)
