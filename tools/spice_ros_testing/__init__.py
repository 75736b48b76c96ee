"""Helpers for the tests, the benchmarks and the demo. Not part of the installed package."""
