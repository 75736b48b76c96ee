"""Builds a persistent scene graph from speech and camera images."""

import os
from pkgutil import extend_path

# In a checkout this directory shadows the built package, which has the generated `msg` and `srv`.
__path__ = extend_path(__path__, __name__)

# These dependencies send telemetry by default, and read the opt-out only when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_XET_TELEMETRY_ENABLED", "0")
