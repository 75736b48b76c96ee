"""Devices, caches and file access that all layers use."""
