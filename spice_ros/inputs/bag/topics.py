"""Selection of a bag's audio, image and text topics."""

from collections.abc import Iterable
from typing import NamedTuple

from spice_ros.errors import SpiceError
from spice_ros.inputs.bag.message_types import LIVE_SPEECH_TYPE, deserialize_message
from spice_ros.inputs.bag.storage import Bag, make_absolute
from spice_ros.inputs.frame_buffer import IMAGE_TYPES
from spice_ros.settings import Settings, load_settings
from spice_ros.speech.message_decoder import AUDIO_TYPES, INFO_TYPE, get_info_topic
from spice_ros.vision.depth_decoding import is_depth
from spice_ros.vision.image_buffers import get_encoding

# audio_capture and image_transport also publish each stream on TOPIC plus one of these suffixes.
_DUPLICATE_SUFFIXES = ("_stamped", "/compressed", "/zstd")


class BagTopics(NamedTuple):
    """Absolute topic names. A name is empty if the bag has no such topic."""

    audio: str
    audio_info: str
    image: str
    texts: list[str]  # Of type String or LiveSpeech.


def find_topics(bag: Bag, settings: Settings) -> BagTopics:
    """Select the topics that `settings` names. A default name falls back to a unique candidate."""
    defaults = load_settings()
    audio_topics = _list_topics(bag, AUDIO_TYPES)
    audio = _select_topic("audio", audio_topics, settings.audio_topic, defaults.audio_topic)
    text_topics = _list_topics(bag, ["std_msgs/msg/String", LIVE_SPEECH_TYPE])
    texts = [topic for topic in text_topics if topic == make_absolute(settings.text_topic)]
    # ROS4HRI has one topic for each voice. With audio, they would repeat each utterance.
    if not audio and settings.text_topic == defaults.text_topic:
        texts += _list_topics(bag, [LIVE_SPEECH_TYPE])
    if not audio and not texts:
        topics = ", ".join(sorted({f"{c.topic} ({c.msgtype})" for c in bag.connections}))
        raise SpiceError(f"found no audio topic; the bag contains {topics or 'no topics'}")

    image_topics = _list_camera_topics(bag, settings) if settings.image_topic else []
    image = _select_topic("image", image_topics, settings.image_topic, defaults.image_topic)
    info = get_info_topic(audio)
    return BagTopics(audio, info if info in _list_topics(bag, [INFO_TYPE]) else "", image, texts)


def _list_topics(bag: Bag, message_types: Iterable[str]) -> list[str]:
    """Return the non-empty topics of `message_types`."""
    return sorted({c.topic for c in bag.connections if c.msgtype in message_types and c.msgcount})


def _list_camera_topics(bag: Bag, settings: Settings) -> list[str]:
    """Return the image topics, without depth images and the node's annotated frames."""
    topics = []
    for topic in _list_topics(bag, IMAGE_TYPES):
        _, connection, _, data = next(bag.read_messages([topic]))
        message = deserialize_message(connection, data)
        # mono16 is either depth or intensity, so only the topic can show which.
        is_depth_topic = "depth" in topic.lower() or topic == make_absolute(settings.depth_topic)
        is_mono16_depth = is_depth_topic and get_encoding(message) == "mono16"
        is_implausible = is_mono16_depth or "/spice/annotated" in topic
        is_requested = topic == make_absolute(settings.image_topic)
        if not is_depth(message) and (is_requested or not is_implausible):
            topics.append(topic)
    return topics


def _select_topic(modality: str, candidates: list[str], requested: str, default: str) -> str:
    if not requested:
        return ""
    if make_absolute(requested) in candidates:
        return make_absolute(requested)
    if requested == default:
        duplicates = {topic + suffix for topic in candidates for suffix in _DUPLICATE_SUFFIXES}
        distinct = set(candidates) - duplicates
        if len(distinct) <= 1:
            return next(iter(distinct), "")
        problem = f"several {modality} topics"
    else:
        problem = f"no {modality} topic {requested}"
    choices = ", ".join(candidates) or "(none)"
    raise SpiceError(f"found {problem}; choose with --{modality}-topic from: {choices}")
