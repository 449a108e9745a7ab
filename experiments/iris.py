"""The published Iris study on two unscaled principal components, through the library."""

from qkernel.studies import iris

summary = iris.study(iris.Settings(published=True))

for cell in summary["cells"]:
    if cell["qubits"] and cell["pca"] == 2 and not cell["scaled"]:
        print("{kernel} on {qubits} qubit(s): {correct}/{tested}".format(**cell, **summary))
