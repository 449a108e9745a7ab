import numpy as np
from oracles import assert_close
from qiskit.circuit.library import zz_feature_map
from qiskit_machine_learning.algorithms import QSVC
from qiskit_machine_learning.kernels import FidelityStatevectorKernel
from sklearn.datasets import make_moons
from sklearn.model_selection import cross_val_score
from sklearn.svm import SVC

from qkernel import FidelityKernel, QiskitKernel

X, y = make_moons(60, noise=0.1, random_state=0)


def test_qsvc_gives_the_same_model_as_with_its_own_kernel():
    adapter = QiskitKernel(FidelityKernel())
    own = FidelityStatevectorKernel(feature_map=zz_feature_map(2), enforce_psd=False)
    ours, theirs = (QSVC(quantum_kernel=k, tol=1e-10).fit(X[:40], y[:40]) for k in (adapter, own))
    assert_close(ours.decision_function(X[40:]), theirs.decision_function(X[40:]), 1e-6)
    assert_close(adapter.evaluate(X[0], X[1]), own.evaluate(X[0], X[1]))
    assert adapter.feature_map.num_qubits == adapter.num_features == 2
    assert cross_val_score(ours, X, y, cv=2, error_score="raise").mean() > 0.5


def test_qsvc_trains_on_the_symmetric_gram_matrix():
    kernel = FidelityKernel(noise="brisbane", shots=100, random_state=0)
    qsvc = QSVC(quantum_kernel=QiskitKernel(kernel)).fit(X, y)
    assert np.array_equal(qsvc.dual_coef_, SVC(kernel="precomputed").fit(kernel(X), y).dual_coef_)
