"""Replay of rosbag2 recordings."""
