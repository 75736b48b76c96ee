"""Conversion between the package's types and ROS messages."""

from array import array
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point, PointStamped, Pose, PoseStamped, Quaternion
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from spice_ros import msg
from spice_ros.errors import SpiceError
from spice_ros.graph import operations as ops
from spice_ros.graph.answer import Answer
from spice_ros.graph.query import Match, Place
from spice_ros.graph.scene_graph import Edge, Node, SceneGraph
from spice_ros.graph.update import Update


def to_time_message(nanoseconds: int) -> Time:
    return Time(sec=nanoseconds // 10**9, nanosec=nanoseconds % 10**9)


def to_nanoseconds(stamp: Time) -> int:
    return int(stamp.sec * 10**9 + stamp.nanosec)


def to_audio_message(samples: np.ndarray, sample_rate: int, stamp: Time) -> msg.AudioChunk:
    """Convert int16 `samples` of shape [frames] or [frames, channels]."""
    return msg.AudioChunk(
        header=Header(stamp=stamp),
        sample_rate=sample_rate,
        channels=1 if samples.ndim == 1 else samples.shape[1],
        samples=array("h", samples.tobytes()),
    )


def to_image_message(pixels: np.ndarray, encoding: str, header: Header) -> Image:
    """Convert `pixels` of shape [height, width] or [height, width, channels] in `encoding`."""
    image = Image(header=header, encoding=encoding, step=pixels[0].nbytes)
    image.height, image.width = pixels.shape[:2]
    image.data = array("B", pixels.tobytes())  # rclpy validates other types byte by byte.
    return image


def to_point_message(coordinates: Any) -> Point:
    x, y, z = map(float, coordinates)
    return Point(x=x, y=y, z=z)


def to_pose_message(pose: ops.Pose, stamp: Time | None = None) -> PoseStamped:
    x, y, z, w = map(float, pose.orientation)
    orientation = Quaternion(x=x, y=y, z=z, w=w)
    return PoseStamped(
        header=Header(stamp=stamp or Time(), frame_id=pose.frame_id),
        pose=Pose(position=to_point_message(pose.position), orientation=orientation),
    )


def to_node_message(node: Node) -> msg.Node:
    return msg.Node(
        id=node.id,
        name=node.name,
        attributes=list(node.attributes),
        location=_to_location_messages(node.location),
        **_to_property_fields(node.properties),
    )


def to_edge_message(edge: Edge) -> msg.Edge:
    return msg.Edge(source=edge.source, predicate=edge.predicate, target=edge.target)


def to_operation_message(operation: ops.Operation) -> msg.Operation:
    arguments = dict(vars(operation))
    if isinstance(operation, ops.SetLocation):
        arguments["location"] = _to_location_messages(operation.location)
    elif isinstance(operation, ops.SetProperty):
        arguments |= _to_property_fields({operation.key: arguments.pop("value")})
    return msg.Operation(type=operation.keyword, **arguments)


def to_update_message(update: Update, stamp: Time) -> msg.SceneGraphUpdate:
    return msg.SceneGraphUpdate(
        header=Header(stamp=stamp),
        revision=update.revision,
        cause=update.cause,
        transcript=update.transcript,
        operations=list(map(to_operation_message, update.operations)),
        confidence=float(update.confidence),
        withheld=list(map(to_operation_message, update.withheld)),
        mentioned=list(update.mentioned),
    )


def to_match_message(match: Match) -> msg.Match:
    return msg.Match(
        node=to_node_message(match.node),
        places=list(map(_to_place_message, match.places)),
        evidence=[
            msg.Evidence(
                fact=evidence.fact,
                revision=evidence.source.revision,
                time=to_time_message(int(evidence.source.time * 1e9)),
                cause=evidence.source.cause,
                transcript=evidence.source.transcript,
                confidence=float(evidence.source.confidence),
            )
            for evidence in match.evidence
        ],
    )


def to_answer_message(answer: Answer, stamp: Time) -> msg.Answer:
    return msg.Answer(
        header=Header(stamp=stamp),
        question=answer.question,
        kind=answer.kind,
        text=answer.text,
        values=list(answer.values),
        matches=list(map(to_match_message, answer.matches)),
    )


def read_pose(header: Header, pose: Pose, is_surveyed: bool = False) -> ops.Pose:
    position, orientation = pose.position, pose.orientation
    return ops.Pose(
        header.frame_id,
        (position.x, position.y, position.z),
        (orientation.x, orientation.y, orientation.z, orientation.w),
        is_surveyed,
    )


def read_operation(message: msg.Operation) -> ops.Operation:
    if message.type not in ops.OPERATION_TYPES:
        raise SpiceError(f"{message.type[:40]!r} is not one of {', '.join(ops.OPERATION_TYPES)}")
    operation_type = ops.OPERATION_TYPES[message.type]
    if operation_type is ops.SetProperty:
        if message.key not in ops.PROPERTY_KEYS:
            expected = ", ".join(ops.PROPERTY_KEYS)
            raise SpiceError(f"SET_PROPERTY has key {message.key[:40]!r}; expected {expected}")
        return ops.SetProperty(message.id, message.key, _read_property(message, message.key))
    converted = {
        "attributes": tuple(message.attributes),
        "location": _read_location(message.location),
    }
    names = (field.name for field in fields(operation_type))
    return operation_type(**{name: converted.get(name, getattr(message, name)) for name in names})


def read_update(message: msg.SceneGraphUpdate) -> Update:
    return Update(
        cause=message.cause,
        operations=tuple(map(read_operation, message.operations)),
        transcript=message.transcript,
        confidence=message.confidence,
        withheld=tuple(map(read_operation, message.withheld)),
        mentioned=tuple(message.mentioned),
        revision=message.revision,
        time=to_nanoseconds(message.header.stamp) / 1e9,
    )


def read_graph(message: msg.SceneGraph) -> SceneGraph:
    graph = SceneGraph()
    graph.apply(ops.AddNode(node.id, node.name, tuple(node.attributes)) for node in message.nodes)
    graph.apply(ops.SetLocation(node.id, _read_location(node.location)) for node in message.nodes)
    graph.apply(
        ops.SetProperty(node.id, key, value)
        for node in message.nodes
        for key in ops.PROPERTY_KEYS
        if (value := _read_property(node, key))
    )
    graph.apply(ops.AddEdge(edge.source, edge.predicate, edge.target) for edge in message.edges)
    return graph


def _to_place_message(place: Place) -> msg.Place:
    node = to_node_message(place.node)
    return msg.Place(source=place.source, predicate=place.predicate, node=node)


def _to_property_fields(properties: Mapping[Any, Any]) -> dict[str, Any]:
    """Convert node properties to the fields that `Node` and `Operation` messages share."""
    message_fields = {key: value for key, value in properties.items() if value}
    if pose := message_fields.get("pose"):
        message_fields.update(pose=[to_pose_message(pose)], is_pose_surveyed=pose.is_surveyed)
    return message_fields


def _read_property(message: msg.Node | msg.Operation, key: str) -> Any:
    if key == "pose":
        poses = (read_pose(p.header, p.pose, message.is_pose_surveyed) for p in message.pose)
        return next(poses, None)
    return tuple(message.aliases) if key == "aliases" else getattr(message, key)


def _to_location_messages(location: ops.Location | None) -> list[msg.Location]:
    if location is None:
        return []
    stamp = to_time_message(location.stamp_ns)
    message = msg.Location(
        header=Header(stamp=stamp, frame_id=location.frame_id),
        box=np.array(location.box, np.float64),
        score=float(location.score),
    )
    if location.point:
        header = Header(stamp=stamp, frame_id=location.point_frame_id)
        message.point = [PointStamped(header=header, point=to_point_message(location.point))]
    return [message]


def _read_location(messages: list[msg.Location]) -> ops.Location | None:
    if not messages:
        return None
    (message,) = messages
    stamped = message.point[0] if message.point else None
    return ops.Location(
        box=tuple(message.box.tolist()),
        score=message.score,
        stamp_ns=to_nanoseconds(message.header.stamp),
        frame_id=message.header.frame_id,
        point=(stamped.point.x, stamped.point.y, stamped.point.z) if stamped else None,
        point_frame_id=stamped.header.frame_id if stamped else "",
    )
