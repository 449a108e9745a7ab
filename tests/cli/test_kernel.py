import socket
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from oracles import assert_close, random_rows, statevector_kernel
from qiskit import qasm3, qpy
from qiskit.circuit.library import zz_feature_map

from qkernel import FidelityKernel
from qkernel.cli import scale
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
        ("-o K.npy --memory 500", "a size with a unit"),
        ("-o K.npy --memory 1kB", "raise --memory"),
        ("-o K.npy --max-bond 0", "whole number above 0"),
        ("-o K.npy --engine aer --noise brisbane", "can only sample"),
        ("-o K.npy --engine mps --backend aer", "give only one"),
        ("-o K.npy --scheduler=", "needs an address"),
    ],
)
def test_mistakes(qke, flags, cause):
    Path("other.csv").write_text("a,b\n0.5,1\n")
    Path("two.qasm").write_text(qasm3.dumps(zz_feature_map(2)))
    qke(f"kernel a.csv {flags}").assert_mistake(cause)
    assert not Path("K.npy").exists()


def test_a_small_memory_budget_gives_the_same_file(qke):
    np.savetxt("rows.txt", 0.3 * random_rows(900, 3))
    line = "kernel rows.txt --no-header --shots 100 -o"
    qke(f"{line} whole.npy")
    assert qke(f"{line} tiled.npy --memory 1.5MB").status == 0
    assert Path("tiled.npy").read_bytes() == Path("whole.npy").read_bytes()
    qke(f"{line} K.npy --memory 2MiB --psd-project").assert_mistake("but 2.1 MB is available")


def test_engine_and_discarded_weight_are_reported(qke):
    assert "bond dimension 2: exact" in qke("kernel a.csv -o K.npy --engine mps").out
    assert_close(np.load("K.npy"), statevector_kernel(zz_feature_map(3), A))
    cut = qke("kernel a.csv -o cut.npy --max-bond 1")
    assert "truncation discarded up to 0." in cut.out
    assert "raise --max-bond" in cut.err
    assert qke("kernel a.csv -o cut.npy --max-bond 1 --json").json["discarded_weight"] > 0.1


def test_training_and_test_blocks_share_their_landmarks(qke):
    qke("kernel a.csv -o train.npy --landmarks 4")
    qke("kernel b.csv --against a.csv -o test.npy --landmarks 4")
    landmarks = np.load("train_landmarks.npy")
    assert len(set(landmarks)) == 4
    assert_close(np.load("train.npy"), statevector_kernel(zz_feature_map(3), A, A[landmarks]))
    assert_close(np.load("test.npy"), statevector_kernel(zz_feature_map(3), B, A[landmarks]))


def test_a_scheduler_that_does_not_answer(qke, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(scale, "_SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        finished = qke(f"kernel a.csv -o K.npy --scheduler {address}")
    finished.assert_mistake(f"no Dask scheduler answers at {address}")


def test_an_earlier_runs_companions_do_not_stay_beside_a_new_matrix(qke):
    line = "kernel a.csv -o K.npy --noise brisbane"
    assert qke(f"{line} --mitigation rescale --psd-project --shots 100").status == 0
    stderr = np.load("K_stderr.npy")
    assert qke(line).status == 0
    assert [path.name for path in Path().glob("K*")] == ["K.npy"]
    (kept,) = Path("earlier").glob("*/K_stderr.npy")
    assert np.array_equal(np.load(kept), stderr)
