"""Named QoS profiles."""

from rclpy.qos import DurabilityPolicy, HistoryPolicy, QoSProfile, ReliabilityPolicy

# Best-effort subscriptions and reliable publishers are compatible with either reliability policy.
AUDIO_IN = QoSProfile(depth=2000, reliability=ReliabilityPolicy.BEST_EFFORT)
FRAMES_IN = QoSProfile(depth=2, reliability=ReliabilityPolicy.BEST_EFFORT)
AUDIO_OUT = QoSProfile(depth=100)
# Fast DDS drops most best-effort messages above its 512 kB shared memory segment, such as VGA RGB.
FRAMES_RELIABLE = QoSProfile(depth=2)
EVENTS = QoSProfile(depth=1000)
# KEEP_LAST would overwrite the messages of a burst without reporting them as lost.
TEXT_IN = QoSProfile(history=HistoryPolicy.KEEP_ALL)
DIAGNOSTICS = QoSProfile(depth=10)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
