"""Plan recognition with a probabilistic grammar."""
