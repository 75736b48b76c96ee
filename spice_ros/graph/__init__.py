"""The scene graph, its operations and its store. This package does not import torch."""
