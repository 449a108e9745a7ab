"""Simulation: one vector per row, then all pairs from matrix products."""
