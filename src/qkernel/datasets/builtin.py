"""Built-in tables, by name."""

from sklearn import datasets

from qkernel.checks import check_choice
from qkernel.datasets.bbbp import load_bbbp
from qkernel.datasets.tables import Table


def load_dataset(name: str, seed: int = 42) -> Table:
    """Two moons, BBBP, or one of scikit-learn's small tables.

    Args:
        name: "moons", "iris", "wine", "breast_cancer", "diabetes" (a regression) or "bbbp", which
            is downloaded on first use.
        seed: Of the 100 generated moons.

    Returns:
        A `Table` with unscaled features. Classes are text.

    >>> iris = load_dataset("iris")
    >>> iris.X.shape, str(iris.labels[0])
    ((150, 4), 'setosa')
    """
    check_choice("dataset", name, ("moons", "iris", "wine", "breast_cancer", "diabetes", "bbbp"))
    if name == "bbbp":
        return load_bbbp()
    if name == "moons":
        X, y = datasets.make_moons(100, noise=0.1, random_state=seed)
        return Table(X, ["x0", "x1"], y.astype(str))
    if name == "diabetes":
        bunch = datasets.load_diabetes(scaled=False)
        return Table(bunch.data, bunch.feature_names, bunch.target)
    bunch = getattr(datasets, f"load_{name}")()
    return Table(bunch.data, list(map(str, bunch.feature_names)), bunch.target_names[bunch.target])
