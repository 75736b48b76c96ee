"""The `spice` command, one verb a file."""
