"""Requests whose fillers are open-vocabulary phrases that name nodes of the scene graph."""
