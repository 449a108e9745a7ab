"""Rotational quantum k-means: spherical k-means with distances from small circuits."""

from qkernel.kmeans.estimator import QuantumKMeans

__all__ = ["QuantumKMeans"]
