"""The classical families that a quantum kernel has to beat."""

from dataclasses import replace

from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LogisticRegression, Ridge

from qkernel.models.boosting import BalancedBoosting
from qkernel.models.classical import ClassicalKernel, TrainedRBF
from qkernel.models.families import Candidate, Family, pipeline, with_Cs
from qkernel.models.machine import Kernel
from qkernel.studies.compare.grids import (
    AS_GIVEN,
    MOST_CS,
    TRAINING_STEPS,
    bandwidths,
    geometric,
    grid,
    machine,
    preprocessing,
    tries_rows_as_given,
)
from qkernel.studies.compare.settings import Settings

MOST_TUNED_ROWS = 1000
_MOST_ENTRIES = 5000**2
_MOST_LANDMARKS = 1000
_MOST_ROWS_FOR_DRAFTS = 5000


def classical_families(
    settings: Settings, n_training: int, *, with_fingerprints: bool
) -> dict[str, Family]:
    """By name, for folds with up to `n_training` training rows."""
    landmarks = classical_landmarks(settings, n_training)
    svm = "SVR" if settings.is_regression else "SVM"
    standardise = settings.scale in ("auto", True)

    def on_kernel(title: str, kernel: Kernel, grid: list[Candidate], scale: bool) -> Family:
        steps = preprocessing(settings, standardise=scale)
        estimator = pipeline(machine(kernel, settings, landmarks), **steps)
        most_tuned = settings.landmarks and MOST_TUNED_ROWS
        draft = {"n_landmarks": None} if landmarks else {}  # on so few rows, exact is quicker
        return Family(title, estimator, grid, draft=draft, most_tuned=most_tuned)

    # A linear model has the same reach in any units, and in raw ones may never converge.
    steps = preprocessing(settings, standardise=True)
    if settings.is_regression:
        penalties = [{"model__alpha": 1 / C} for C in geometric(1e-4, 1e3, MOST_CS)]
        chosen = {
            "mean": Family("Mean", pipeline(DummyRegressor())),
            "ridge": Family("Ridge regression", pipeline(Ridge(), **steps), penalties),
        }
    else:
        logistic = with_Cs([{}], geometric(1e-3, 1e3, MOST_CS))
        # Unlike the other kernels, x·y grows with the number of features.
        linear = with_Cs([{}], geometric(1e-3, 10, MOST_CS))
        chosen = {
            "majority": Family("Majority class", pipeline(DummyClassifier())),
            "logistic": Family(
                "Logistic regression", pipeline(logistic_model(), **steps), logistic
            ),
            "linear": on_kernel("Linear SVM", ClassicalKernel("linear"), linear, True),
        }

    degrees = [{"model__kernel__degree": degree} for degree in (2, 3)]
    widths = bandwidths(-(-settings.n_kernels // 2))
    polynomials: list[Candidate] = [degree | width for degree in degrees for width in widths]
    # "scale" is a narrower kernel than "auto", so RBF starts lower, to get as smooth.
    gammas = bandwidths(settings.n_kernels, least=2**-2.5)
    rbfs: list[Candidate] = [*gammas]
    if tries_rows_as_given(settings):
        rbfs.append({**AS_GIVEN, "model__kernel__bandwidth": 1.0})
        if standardise:
            rbfs.append(AS_GIVEN)
            polynomials += [{**AS_GIVEN, **degree} for degree in degrees]
    for name, title, variants in [("polynomial", "Polynomial", polynomials), ("rbf", "RBF", rbfs)]:
        candidates = grid(variants, settings)
        chosen[name] = on_kernel(f"{title} {svm}", ClassicalKernel(name), candidates, standardise)
    if settings.train_kernel:
        trained = TrainedRBF(TRAINING_STEPS)
        title = f"RBF {svm}, trained"
        chosen["rbf_trained"] = on_kernel(title, trained, grid(gammas, settings), standardise)

    chosen["forest"] = _forest(settings, ("sqrt", 1.0))
    chosen["boosting"] = _boosting(settings)
    if with_fingerprints:
        tanimoto = machine(ClassicalKernel("tanimoto"), settings, landmarks)
        chosen["tanimoto"] = replace(
            chosen["rbf"],
            title=f"Morgan/Tanimoto {svm}",
            estimator=pipeline(tanimoto),
            grid=grid([{}], settings),
            reads="fingerprints",
        )
        forest = _forest(replace(settings, pca=None), ("sqrt",))
        chosen["morgan_forest"] = replace(forest, title="Morgan forest", reads="fingerprints")
    return chosen


def classical_landmarks(settings: Settings, n_training: int) -> int | None:
    """None while a whole matrix is affordable: few landmarks must not win the verdict."""
    if settings.landmarks is None or n_training**2 <= _MOST_ENTRIES:
        return None
    return max(settings.landmarks, min(_MOST_LANDMARKS, _MOST_ENTRIES // n_training))


def logistic_model() -> LogisticRegression:
    """With balanced classes. In a search, each C starts from the answer for the one before."""
    return LogisticRegression(class_weight="balanced", max_iter=10_000, warm_start=True)


def _forest(settings: Settings, shares: tuple[str | float, ...]) -> Family:
    """Class weights move a forest's vote only where its leaves hold several rows."""
    model = RandomForestClassifier(class_weight="balanced", random_state=settings.seed)
    if settings.is_regression:
        model = RandomForestRegressor(random_state=settings.seed)
    candidates = [
        {"model__max_features": share, "model__min_samples_leaf": leaf}
        for share in shares
        for leaf in (1, 5)
    ]
    return _trees("Random forest", model, candidates, {"n_estimators": 12}, settings)


def _boosting(settings: Settings) -> Family:
    """A fifth of the steps at five times the rate goes about as far."""
    shared = {"min_samples_leaf": 5, "early_stopping": False, "random_state": settings.seed}
    model = BalancedBoosting(**shared)
    if settings.is_regression:
        model = HistGradientBoostingRegressor(**shared)
    candidates = [{"model__max_leaf_nodes": leaves} for leaves in (3, 8, 20)]
    draft = {"max_iter": 20, "learning_rate": 0.5}
    return _trees("Gradient boosting", model, candidates, draft, settings)


def _trees(title: str, model: object, candidates: list, draft: dict, settings: Settings) -> Family:
    standardise = settings.pca is not None and settings.scale in ("auto", True)
    estimator = pipeline(model, **preprocessing(settings, standardise=standardise))
    return Family(title, estimator, candidates, draft=draft, most_tuned=_MOST_ROWS_FOR_DRAFTS)
