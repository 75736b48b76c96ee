"""Monitors and the publisher for `/diagnostics`."""
