"""The only place that submits circuits: backends, the journal and the budget."""
