"""Generic rclpy helpers."""
