"""What `qke run` measures, through the library: accuracy on two moons as noise is added."""

import numpy as np
from sklearn.datasets import make_moons
from sklearn.model_selection import train_test_split

from qkernel import FidelityKernel, QuantumSVC, ZZMap

X, y = make_moons(100, noise=0.1, random_state=42)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.3, random_state=42)
ideal = FidelityKernel(ZZMap())(X_train)

for noise, shots in [(None, None), (None, 1024), ("brisbane", 1024), ("fake_manila", 1024)]:
    kernel = FidelityKernel(ZZMap(), bandwidth=1, noise=noise, shots=shots, random_state=42)
    model = QuantumSVC(kernel, scale=False, psd="clip").fit(X_train, y_train)
    error = np.abs(kernel(X_train) - ideal).mean()
    print(f"{noise=} {shots=}: error {error:.3f}, accuracy {model.score(X_test, y_test):.3f}")
