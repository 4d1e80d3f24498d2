"""Whole-process measurements, as ratios from one run. `make bench` runs them."""
