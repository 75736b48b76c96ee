"""Graph metrics and ablations."""
