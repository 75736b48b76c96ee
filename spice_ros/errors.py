"""The package's user-facing exception."""


class SpiceError(Exception):
    """Invalid input or configuration. The message names the cause and needs no traceback."""
