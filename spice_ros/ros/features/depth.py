"""3D positions of bounding boxes, from depth images, `CameraInfo` and tf."""

import logging
import time
from functools import partial

import numpy as np
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from spice_ros.errors import SpiceError
from spice_ros.grounding.depth_projection import DepthMap, transform_point
from spice_ros.grounding.location_updates import PointEstimator
from spice_ros.inputs.depth_synchronizer import MAX_DEPTH_OFFSET_S, DepthSynchronizer
from spice_ros.inputs.frame_buffer import IMAGE_TYPES, CameraFrame, FrameBuffer
from spice_ros.inputs.timestamps import MessageTime
from spice_ros.ros.diagnostics.monitors import LogThrottle, Status, TopicMonitor
from spice_ros.ros.features.transforms import TransformLookup
from spice_ros.ros.utils import qos
from spice_ros.ros.utils.dynamic_subscription import DynamicSubscription
from spice_ros.ros.utils.entity_stack import EntityStack
from spice_ros.settings import Settings

_INFO_TYPES = ["sensor_msgs/msg/CameraInfo"]

_logger = logging.getLogger(__name__)


class DepthProjector:
    """Estimate 3D points for bounding boxes.

    Without depth or `CameraInfo`, a box gets no point. Without a transform, the point is reported
    in the camera frame.
    """

    def __init__(self, entities: EntityStack, settings: Settings, frames: FrameBuffer) -> None:
        self._synchronizer = DepthSynchronizer(frames)
        self._camera_info: CameraInfo | None = None
        self._last_error, self._throttle = "", LogThrottle()
        topic = settings.depth_topic
        self._depth_subscription = DynamicSubscription(
            entities, topic, IMAGE_TYPES, self._on_depth, qos.FRAMES_IN, qos.FRAMES_RELIABLE
        )
        self._monitor = TopicMonitor(self._depth_subscription, "a depth image", "no depth")
        self._image_topic = entities.node.resolve_topic_name(settings.image_topic)
        camera_namespace = self._image_topic.removesuffix("/compressed").rpartition("/")[0]
        info_topic = settings.camera_info_topic or f"{camera_namespace}/camera_info"
        self._info_subscription = DynamicSubscription(
            entities, info_topic, _INFO_TYPES, self._on_camera_info, qos.FRAMES_IN, qos.LATCHED
        )
        self._transforms: TransformLookup | None = None
        try:
            if settings.world_frame:
                self._transforms = TransformLookup(entities, settings.world_frame)
        except ImportError as error:
            _logger.warning("world_frame needs tf2_ros (%s); using the camera frame", error)

    def create_estimator(self, frame: CameraFrame, image: np.ndarray) -> PointEstimator | None:
        """Return the estimator for `frame`, or None if its depth or calibration is unusable."""
        header, (height, width) = frame.message.header, image.shape[:2]
        self._last_error = ""
        try:
            if not (depth := self._synchronizer.find_depth_frame(frame)):
                raise SpiceError(f"no depth image within {MAX_DEPTH_OFFSET_S} s of the frame")
            if (info := self._camera_info) is None:
                raise SpiceError(self._info_subscription.describe_missing_input())
            depth_map = DepthMap.from_messages(
                depth.message,
                info,
                header.frame_id,
                (width, height),
                self._image_topic,
                self._depth_subscription.topic_name,
            )
        except SpiceError as error:
            self._report_error(f"cannot compute 3D points: {error}")
            return None
        frame_id = header.frame_id or depth.message.header.frame_id or info.header.frame_id
        point_header = Header(stamp=header.stamp, frame_id=frame_id)
        return partial(self._estimate_point, depth_map, point_header)

    def collect_status(self) -> Status:
        status = self._monitor.collect_status()
        status.values.update(camera_info=self._camera_info is not None)
        return Status(status.values, status.warning, self._last_error)

    def _estimate_point(
        self, depth_map: DepthMap, header: Header, instance_corners: np.ndarray
    ) -> tuple[np.ndarray, str] | None:
        if (point := depth_map.estimate_point(instance_corners)) is None:
            return None
        try:
            if self._transforms:
                stamped = self._transforms.find_transform(header.frame_id, header.stamp)
                return transform_point(point, stamped.transform), self._transforms.frame_id
        except SpiceError as error:
            self._report_error(f"keeping a point in the camera frame: {error}")
        return point, header.frame_id

    def _on_depth(self, message: Image | CompressedImage) -> None:
        self._monitor.record_message()
        message_time = MessageTime.from_message(message, time.monotonic())
        self._synchronizer.add_depth_frame(CameraFrame(message, message_time))

    def _on_camera_info(self, message: CameraInfo) -> None:
        self._camera_info = message

    def _report_error(self, message: str) -> None:
        self._last_error = message
        if self._throttle.should_log(message):
            _logger.warning(message)
