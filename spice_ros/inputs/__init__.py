"""Conversion of sensor streams, bags and media files to utterances."""
