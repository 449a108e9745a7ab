"""`clustering` sets `QuantumKMeans` beside classical k-means on one table. `insights` tests the
eight observations that the QHAna project published about its own rotational k-means."""
