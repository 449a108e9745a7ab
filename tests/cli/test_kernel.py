from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import assert_close, random_rows, statevector_kernel
from qiskit import qasm3, qpy
from qiskit.circuit.library import zz_feature_map

from qkernel import FidelityKernel
from qkernel.kernels.psd import repair_psd

A, B = random_rows(9, 3), random_rows(9, 3, seed=1)


@pytest.fixture(autouse=True)
def tables(qke):
    pd.DataFrame(A, columns=list("abc")).to_csv("a.csv", index=False)
    pd.DataFrame(B, columns=list("abc"))[list("cab")].to_csv("b.csv", index=False)


def test_gram_and_cross_block_with_columns_matched_by_name(qke):
    assert qke("kernel a.csv -o K.npy --json").json["shape"] == [9, 9]
    assert_close(np.load("K.npy"), statevector_kernel(zz_feature_map(3), A))
    assert "moved the earlier K.npy" in qke("kernel b.csv --against a.csv -o K.npy").err
    assert_close(np.load("K.npy"), statevector_kernel(zz_feature_map(3), B, A))
    (earlier,) = Path("earlier").glob("*/K.npy")
    assert_close(np.load(earlier), statevector_kernel(zz_feature_map(3), A))


def test_training_and_test_matrices_share_bandwidth_and_repair(qke):
    flags = "--noise brisbane --shots 50 --seed 3 --bandwidth auto --psd-project"
    qke(f"kernel a.csv -o train.npy {flags}")
    qke(f"kernel b.csv --against a.csv -o test.npy {flags}")
    kernel = FidelityKernel(noise="brisbane", shots=50, random_state=3, bandwidth="auto").fit(A)
    repair = repair_psd(kernel(A))
    assert_close(np.load("train.npy"), repair.matrix)
    assert_close(np.load("test_raw.npy"), kernel(B, A))
    assert_close(np.load("test.npy"), repair.carry_over(kernel(B, A)))


@pytest.mark.parametrize("name", ["map.qasm", "map.qpy"])
def test_circuit_file_with_twelve_features(qke, name):
    circuit, rows = zz_feature_map(12, entanglement="linear"), 0.1 * random_rows(3, 12)
    Path("map.qasm").write_text(qasm3.dumps(circuit))
    with Path("map.qpy").open("wb") as file:
        qpy.dump(circuit, file)
    np.savetxt("rows.txt", rows)
    assert qke(f"kernel rows.txt --no-header --circuit {name} -o K.npy").status == 0
    assert_close(np.load("K.npy"), statevector_kernel(circuit, rows))


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("-o a.csv", "must name a .npy file"),
        ("-o K.npy --against other.csv", "same features"),
        ("-o K.npy --circuit a.csv", "cannot read a.csv as OpenQASM 3"),
        ("-o K.npy --circuit two.qasm", "2 parameter(s), but the data has 3"),
        ("-o K.npy --circuit two.qasm --reps 2", "does not apply to --circuit"),
    ],
)
def test_mistakes(qke, flags, cause):
    Path("other.csv").write_text("a,b\n0.5,1\n")
    Path("two.qasm").write_text(qasm3.dumps(zz_feature_map(2)))
    qke(f"kernel a.csv {flags}").assert_mistake(cause)
    assert not Path("K.npy").exists()
