"""Bounds and tests. Standard library only."""
