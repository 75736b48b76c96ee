"""Helpers for the launch file."""
