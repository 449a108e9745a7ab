"""Train a covariant kernel on a whole chip, see what bit flips gain under noise, and price it."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.svm import SVC

from qkernel import CovariantMap, Device, FidelityKernel, TrainedKernel, make_cosets, project_psd

SHOTS = 100
start = CovariantMap("fake_fez", weights=[1.4])
X, y = make_cosets(start, 32, n_classes=4, error=0.08, random_state=0)
train, test = slice(0, 12), slice(12, None)

trained = TrainedKernel(FidelityKernel(start, bandwidth=1.0), max_iter=40, random_state=0)
feature_map = trained.fit(X[train], y[train]).kernel_.feature_map
print(f"θ = {trained.weights_[0]:.2f}, where π/2 gives the graph state")

noisy = FidelityKernel(feature_map, noise="fake_fez", shots=SHOTS, random_state=0)
grams = noisy.hamming_weights(X[train]).cumsum(axis=2)
blocks = noisy.hamming_weights(X[test], X[train]).cumsum(axis=2)
flips = np.arange(0, 101, 2)
accuracies = []
for d in flips:
    model = SVC(kernel="precomputed").fit(project_psd(grams[..., d]), y[train])
    accuracies.append(model.score(blocks[..., d], y[test]))
print(f"accuracy {accuracies[0]:.2f} at d = 0, and {accuracies[10]:.2f} at d = {flips[10]}")

plt.plot(flips, accuracies)
plt.xlabel("Bit flips tolerated, d")
plt.ylabel("Test accuracy")
plt.title(f"Cosets on 154 qubits, simulated under fake_fez with {SHOTS} shots")
plt.savefig("whole_chip.png")

measured = FidelityKernel(feature_map, device=Device("ibm_fez"), shots=SHOTS)
cost = measured.dry_run(X[test], X[train], with_gram=True).cost
print(f"{cost.circuits} circuits, about {cost.qpu_seconds:.0f} QPU seconds on ibm_fez")
