"""What `qke kmeans` measures, through the library: two arcs, with ever more realistic distances."""

from sklearn.metrics import adjusted_rand_score

from qkernel import Device, QuantumKMeans
from qkernel.datasets.clusters import arcs

data = arcs(rotation=90)
for name, options in {
    "exact": {},
    "1 shot": {"shots": 1},
    "100 shots": {"shots": 100},
    "noisy": {"shots": 100, "noise": "brisbane"},
    "circuits": {"shots": 100, "device": Device("aer"), "max_qubits": 8},
}.items():
    model = QuantumKMeans(2, random_state=42, **options).fit(data.X)
    score = adjusted_rand_score(data.labels, model.labels_)
    print(f"{name}: ARI {score:.2f}, {model.n_iter_} passes, {model.n_circuits_} circuits")
