"""A Model Context Protocol server for one store, with no ROS dependency."""
