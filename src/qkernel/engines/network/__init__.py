"""Tensor networks in the shape of the circuit's own graph."""
