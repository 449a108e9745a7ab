"""What `qke compare --dataset moons` finds, through the library."""

from qkernel.datasets.builtin import load_dataset
from qkernel.studies.compare import compare

summary = compare(load_dataset("moons")).summary
models, difference = summary["models"], summary["difference"]

for model in models.values():
    print(
        "{title}: {mean:.3f} ({low:.3f} to {high:.3f})".format(
            **model, **model["balanced_accuracy"]
        )
    )
print(f"Quantum against {models[difference['second']]['title']}: {difference['verdict']}")
