"""Conversions to and from ROS messages."""
