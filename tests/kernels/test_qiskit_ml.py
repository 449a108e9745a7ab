import numpy as np
from oracles import assert_close
from qiskit.circuit.library import zz_feature_map
from qiskit_machine_learning.algorithms import QSVC, PegasosQSVC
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


def test_pegasos_gives_the_same_scores_as_with_its_own_kernel():
    def scores(kernel):
        model = PegasosQSVC(quantum_kernel=kernel, num_steps=20, seed=1)
        return model.fit(X, y).decision_function(X[:5])

    own = FidelityStatevectorKernel(feature_map=zz_feature_map(2), enforce_psd=False)
    adapter = QiskitKernel(FidelityKernel(zz_feature_map(2)))
    assert adapter.feature_map.num_qubits == adapter.num_features == 2
    assert_close(scores(adapter), scores(own), 1e-8)
    assert_close(scores(QiskitKernel(FidelityKernel())), scores(own), 1e-8)
