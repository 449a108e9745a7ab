import runpy
from pathlib import Path

import numpy as np
import pytest
from molecule_tables import BBBP, made_up_molecules, needs_bbbp
from qiskit import QuantumCircuit
from qiskit_aer import AerSimulator

from qkernel import FidelityKernel, ZZMap
from qkernel.studies import iris
from qkernel.studies.bbbp.sweep import depolarising_noise

EXPERIMENTS = Path(__file__).parents[2] / "experiments"


def iris_grid(summary, key):
    return np.reshape([cell[key] for cell in summary["cells"]], (6, 9))


def test_published_iris(qke):
    summary = qke("iris --published --json").json
    correct = iris_grid(summary, "correct")
    assert correct[:, [0, 1, 2, 3, 4, 7]].tolist() == [
        [33, 29, 27, 37, 22, 37],
        [23, 23, 21, 37, 23, 37],
        [30, 22, 20, 37, 15, 37],
        [37, 37, 36, 37, 22, 37],
        [33, 33, 28, 33, 22, 36],
        [32, 26, 26, 31, 22, 37],
    ]
    assert correct[5, 5:].tolist() == [33, 37, 37, 16]
    assert iris_grid(summary, "qubits")[:3, 3:5].tolist() == [[4, 2], [3, 2], [2, 1]]
    assert iris_grid(summary, "depth")[2, :5].tolist() == [5, 10, 15, 1, 1]
    assert "one qubit scores 58% at best" in Path("results/iris/report.md").read_text()


def test_cross_validated_iris():
    accuracy = iris_grid(iris.study(iris.Settings(seed=0)), "accuracy")[:, [0, 1, 2, 3, 4, 7]]
    expected = [[0.888, 0.833, 0.808, 0.972, 0.96, 0.96], [0.883, 0.803, 0.78, 0.868, 0.665, 0.962]]
    np.testing.assert_allclose(accuracy[[0, 5]], expected, atol=5e-4)


@needs_bbbp
def test_published_bbbp(qke):
    summary = qke("bbbp --published --json --data", BBBP).json
    published = {
        "logistic": (0.790, 0.829),
        "linear": (0.787, 0.827),
        "rbf": (0.804, 0.832),
        "zz_full": (0.756, 0.808),
        "zz_linear": (0.771, 0.854),
        "z": (0.783, 0.849),
    }
    for name, figures in published.items():
        ours = [summary["models"][name][key]["mean"] for key in ("balanced_accuracy", "roc_auc")]
        assert ours == pytest.approx(figures, abs=0.002)
    levels = summary["noise_sweep"]["levels"]
    variances = [level["variance"] for level in levels]
    assert variances == pytest.approx([1.44e-3, 2e-4, 5.5e-5, 5.2e-5, 5.2e-5, 5.1e-5], rel=0.15)
    assert levels[-1]["shot_variance"] == pytest.approx(1 / 64 * 63 / 64 / 300, rel=0.05)


def test_bbbp_on_made_up_molecules(qke):
    table = made_up_molecules()
    table.loc[0, "smiles"] = ""
    table.to_csv("molecules.csv", index=False)
    summary = qke("bbbp --data molecules.csv --splits 2 --json").json
    assert summary["rows"] == summary["noise_sweep"]["molecules"] == 71
    assert summary["dropped"] == [{"row": 2, "smiles": "", "reason": "blank"}]
    assert len(summary["models"]["zz_full"]["f1"]["folds"]) == len(summary["ablation"]) == 2
    tuned = summary["models"].keys() - {"zz_full_untuned", "quantum"}
    assert [summary["models"][name]["candidates"] for name in tuned] == [42] * 7
    assert summary["kernel_check"]["positive_semidefinite"]
    assert summary["kernel_check"]["difference_from_qiskit"] < 1e-12
    *_, noisiest = summary["noise_sweep"]["levels"]
    assert noisiest["variance"] == pytest.approx(noisiest["shot_variance"], rel=0.15)
    assert qke("verify results/bbbp").status == 0
    assert qke("predict results/bbbp molecules.csv --json").json["scored"] == 71
    qke("bbbp --data molecules.csv --splits 1").assert_mistake("at least 2")


def test_the_sweeps_noise_falls_on_the_gates_as_written():
    x, y = rows = np.random.default_rng(0).uniform(0, 1, (2, 3))
    noise, encoding, circuit = depolarising_noise(0.003), ZZMap().build(3), QuantumCircuit(3)
    circuit.compose(encoding.assign_parameters(x), inplace=True)
    circuit.compose(encoding.assign_parameters(y).inverse(), inplace=True)
    circuit.save_probabilities()
    result = AerSimulator(method="density_matrix", noise_model=noise).run(circuit).result()
    ours = FidelityKernel(ZZMap(), noise=noise)(rows)[0, 1]
    assert ours == pytest.approx(result.data()["probabilities"][0], abs=1e-10)


@pytest.mark.parametrize(
    ("script", "line"),
    [("iris", "Amplitude on 1 qubit(s): 15/38"), ("compare", "against RBF SVM: no detectable")],
)
def test_experiments(script, line, capsys):
    runpy.run_path(str(EXPERIMENTS / f"{script}.py"))
    assert line in capsys.readouterr().out


def test_bbbp_experiment(tmp_path, monkeypatch, capsys):
    made_up_molecules().to_csv(tmp_path / "molecules.csv", index=False)
    monkeypatch.setattr("sys.argv", ["bbbp.py", str(tmp_path / "molecules.csv")])
    runpy.run_path(str(EXPERIMENTS / "bbbp.py"))
    lines = capsys.readouterr().out.splitlines()
    assert [line.partition(":")[0] for line in lines] == ["full", "linear", "none"]
    assert float(lines[-1].split()[1]) > 0.8
