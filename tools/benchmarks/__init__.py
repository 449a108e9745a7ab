"""One module per subject. Each has `TARGETS`, by case, a table `HEADER`, and `measure(case)`,
which returns the case's row and whether its target is met."""
