# ros2 launch spice_ros parser.launch.py params_file:=my_copy.yaml
#
# Default values. A custom file needs only the overrides. See docs/node.md for each parameter.
# A `/**` section applies to every node. In a file shared with other nodes, use `parser:`.
/**:
  ros__parameters:
    # Topics. Relative names resolve in the node's namespace.
    audio_topic: audio
    image_topic: camera/image_raw
    text_topic: spice/text
    pose_topic: ""

    # Models and storage
    checkpoint: ""
    backup_recognizer: openai/whisper-small.en
    device: auto
    store: ""
    withhold_below: 0.3
    mode: auto
    allow_erase: false

    # Audio
    audio_channel: 0
    audio_rate: 16000
    audio_channels: 1
    pause_s: 0.6
    wake_phrase: ""

    # Lifecycle, queue and optional features
    autostart: true
    queue_size: 100
    locate: true
    depth_topic: ""
    camera_info_topic: ""
    world_frame: ""
    base_frame: base_link
    intent: false
    intent_models: robot,alfred
