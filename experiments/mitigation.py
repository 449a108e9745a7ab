"""What `qke mitigation` measures, through the library: the error that each method leaves."""

import numpy as np

from qkernel import FidelityKernel

X = np.random.default_rng(0).normal(size=(30, 4))
ideal = FidelityKernel(bandwidth="auto").fit(X)

for mitigation in [None, "readout", "rescale", "readout+zne", "readout+pec"]:
    kernel = FidelityKernel(bandwidth=ideal.bandwidth_, noise="brisbane", mitigation=mitigation)
    print(f"{mitigation}: RMS error {np.sqrt(np.mean((kernel(X) - ideal(X)) ** 2)):.3f}")
