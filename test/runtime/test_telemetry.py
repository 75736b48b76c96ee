import os
import subprocess
import sys

# The audit hook sees Python's sockets. ONNX Runtime's uploader is native, and first leaves files.
PROGRAM = """
import sys
import spice_ros

connections = []
sys.addaudithook(lambda event, arguments: event in EVENTS and connections.append(arguments))
EVENTS = ("socket.connect", "socket.getaddrinfo")

from huggingface_hub import constants
from spice_ros.pipeline import Models

Models().warm_up()
assert constants.HF_HUB_DISABLE_TELEMETRY and not connections, connections
"""


def test_default_environment_sends_and_stores_no_telemetry(models, tmp_path):
    from huggingface_hub import constants

    from spice_ros.runtime.conversion_cache import get_cache_directory

    models.warm_up()
    (tmp_path / ".cache").mkdir()
    (tmp_path / ".cache" / "spice_ros").symlink_to(get_cache_directory())
    opt_outs = ("TELEMETRY", "DO_NOT_TRACK", "XDG_", "OFFLINE")
    environment = {
        name: value
        for name, value in os.environ.items()
        if name != "CI" and not any(word in name for word in opt_outs)
    }
    environment |= {"HOME": str(tmp_path), "HF_HUB_CACHE": constants.HF_HUB_CACHE}
    subprocess.run([sys.executable, "-c", PROGRAM], env=environment, check=True)
    assert [path.name for path in (tmp_path / ".cache").iterdir()] == ["spice_ros"]
