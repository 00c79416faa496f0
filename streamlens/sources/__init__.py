"""Paths to numbered, dated lines. Nothing here knows a system."""
