"""Grammar-constrained speculative decoding."""
