"""Visual grounding: bounding boxes and 3D points for graph nodes."""
