"""Puts the parts together: gathers inputs, reads the clock once, and calls the gate."""
