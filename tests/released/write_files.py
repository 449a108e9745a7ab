"""Write a small file of each stored format, with whichever qkernel is installed.

    python tests/released/write_files.py tests/released/VERSION

The folder of a release is written once, by that release, and never edited.
"""

import os
import shutil
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from qiskit import QuantumCircuit, qpy
from qiskit.circuit import ParameterVector

from qkernel import NoiseProfile
from qkernel.cli import main

TWO = "rows.csv --target two --features a,b,c"
THREE = "rows.csv --target three --features a,b,c"
AMOUNT = "rows.csv --target amount --features a,b,c --task regression"
ZZ = "--kernel fidelity --feature-map zz --reps 1"
MODELS = {
    "two_classes": f"{TWO} {ZZ}",
    "three_classes": f"{THREE} {ZZ} --entanglement linear",
    "regression": f"{AMOUNT} {ZZ}",
    "projected": f"{TWO} --kernel projected --reps 1",
    "trained": f"{TWO} {ZZ} --bandwidth 2 --train-kernel",
    "reuploading": f"{TWO} --kernel fidelity --feature-map reuploading --reps 1",
    "amplitude": f"{TWO} --kernel fidelity --feature-map amplitude",
    "pauli": f"{TWO} --kernel fidelity --feature-map pauli --paulis Y,ZZ --reps 1",
    "landmarks_two_classes": f"{TWO} {ZZ} --landmarks 6",
    "landmarks_three_classes": f"{THREE} {ZZ} --landmarks 6",
    "landmarks_regression": f"{AMOUNT} {ZZ} --landmarks 6",
    "pca": f"{TWO} --kernel fidelity --feature-map angle --pca 2",
    "circuit": f"{TWO} --kernel fidelity --circuit map.qpy",
    "truncated": f"{TWO} {ZZ} --bandwidth 0.3 --engine mps --max-bond 2",
    "noise_profile": f"{TWO} {ZZ} --bandwidth 0.3 --noise noise.json --shots 200 --psd-project",
    "noisy_projected": f"{TWO} --kernel projected --reps 1 --bandwidth 0.3 --noise brisbane",
    "readout_zne": f"{TWO} {ZZ} --bandwidth 0.3 --noise brisbane --mitigation readout+zne",
    "rescale": f"{TWO} {ZZ} --bandwidth 0.3 --noise brisbane --mitigation rescale",
    "pec": f"{TWO} {ZZ} --bandwidth 0.3 --pca 2 --noise brisbane --mitigation pec",
    "backend_noise": f"{TWO} {ZZ} --bandwidth 0.3 --pca 2 --noise fake_manila",
    "molecules": f"molecules.csv --target polar --smiles smiles --features dose {ZZ}",
}


def qke(line):
    assert main([*line.split(), "--quiet"]) == 0, line


def write_inputs():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(36, 3)).round(2), columns=["a", "b", "c"])
    rows["two"] = np.where(rows.a > 0, "pass", "fail")
    rows["three"] = pd.qcut(rows.a + rows.b, 3, labels=["low", "mid", "high"])
    rows["amount"] = (50 + 10 * np.sin(rows.a) + 3 * rows.b).round(1)
    rows[:30].to_csv("rows.csv", index=False)
    rows[:14].to_csv("few_rows.csv", index=False)

    rings = ["c1ccccc1", "C1CCCCC1", "C1CC1", "c1ccncc1", "C1CCOC1", "c1ccsc1"]
    chains = {"CC": "no", "ClC": "no", "OC(=O)": "yes", "OCC(O)": "yes"}
    molecules = pd.DataFrame(
        [(chain + ring, chains[chain]) for ring, chain in product(rings, chains)],
        columns=["smiles", "polar"],
    )
    molecules["dose"] = random.uniform(1, 9, len(molecules)).round(1)
    molecules.to_csv("molecules.csv", index=False)

    new_rows = rows[30:][["a", "b", "c"]]
    new_rows["smiles"] = ["CCO", "CCCc1ccccc1", "OCC1CC1", "ClCCl", "NCC(=O)O", "C1CCNCC1"]
    new_rows["dose"] = [1.5, 2, 3.5, 5, 7.5, 8]
    new_rows.to_csv("new_rows.csv", index=False)

    x = ParameterVector("x", 3)
    circuit = QuantumCircuit(2)
    circuit.ry(x[0], 0)
    circuit.ry(x[1], 1)
    circuit.cx(0, 1)
    circuit.rx(x[2] * x[0], 1)
    with Path("map.qpy").open("wb") as file:
        qpy.dump(circuit, file)

    profile = replace(NoiseProfile.brisbane(), two_qubit_error=0.02, two_qubit_gate="cz")
    replace(profile, name="worse").to_json("noise.json")


def write_all(folder):
    write_inputs()
    for name, flags in MODELS.items():
        qke(f"compare {flags} --folds 2 --output-tag {name}")
        (folder / "models" / name).mkdir(parents=True)
        shutil.copy(f"results_{name}/compare/model.json", folder / "models" / name)
        qke(f"predict results_{name} new_rows.csv -o {folder}/models/{name}/predictions.csv")

    run = "run --data few_rows.csv --target two --features a,b,c --reps 1 --shots 64"
    qke(f"{run} --output-tag raw --noise noise.json")
    qke(f"{run} --output-tag psd --noise noise.json --psd-project")
    qke(f"{run} --output-tag device --backend fake_manila --mitigation readout")
    qke("diff raw psd")
    qke("branch-transfer --backend fake_manila --shots 500 --output-tag transfer")
    qke("kernel new_rows.csv --features a,b --noise noise.json -o noisy_kernel.npy")

    # Plots are left out for their size. A result folder is complete without them.
    for tag in ["raw", "psd", "device", "transfer", "two_classes"]:
        leave_out = shutil.ignore_patterns(".lock")
        shutil.copytree(f"results_{tag}", folder / f"results_{tag}", ignore=leave_out)
    shutil.copytree("docs", folder / "docs")
    for name in ["few_rows.csv", "new_rows.csv", "noise.json", "noisy_kernel.npy"]:
        shutil.copy(name, folder)


if __name__ == "__main__":
    destination = Path(sys.argv[1]).resolve()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_all(destination)
