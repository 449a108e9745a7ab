"""scikit-learn estimators on quantum kernels."""
