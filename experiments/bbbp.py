"""Does entanglement help on BBBP? With scikit-learn's own tools: python bbbp.py [BBBP.csv]"""

import sys

from rdkit.Chem import MolToSmiles
from sklearn.model_selection import cross_val_score

from qkernel import FidelityKernel, QuantumSVC, ZMap, ZZMap
from qkernel.datasets.bbbp import load_bbbp
from qkernel.datasets.groups import ScaffoldSplit

table = load_bbbp(*sys.argv[1:])
smiles = [MolToSmiles(molecule) for molecule in table.molecules.structures]
splits = list(ScaffoldSplit(5).split(smiles, table.labels))
maps = {"full": ZZMap(), "linear": ZZMap(entanglement="linear"), "none": ZMap()}

for entanglement, feature_map in maps.items():
    model = QuantumSVC(FidelityKernel(feature_map), class_weight="balanced")
    scores = cross_val_score(model, table.X, table.labels, cv=splits, scoring="balanced_accuracy")
    print(f"{entanglement}: {scores.mean():.3f} ± {scores.std(ddof=1):.3f}")
