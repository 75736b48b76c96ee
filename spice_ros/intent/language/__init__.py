"""Interpretation of an instruction as a semantic frame."""
