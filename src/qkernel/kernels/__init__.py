"""Kernel matrices, their repair and their diagnostics."""
