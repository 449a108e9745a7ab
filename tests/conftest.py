import json
from dataclasses import dataclass

import ibm_stand_in
import pytest

from qkernel.cli import main


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    def assert_mistake(self, cause):
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self.err
        assert cause in self.err


@pytest.fixture
def ibm(tmp_path_factory, monkeypatch):
    """IBM's real client, signed in to a stand-in for its servers."""
    return ibm_stand_in.install(tmp_path_factory.mktemp("ibm"), monkeypatch)


@pytest.fixture
def few_baselines(monkeypatch):
    """For comparisons that are about something else, in which the rest would take most time."""
    from qkernel.studies.compare import experiment

    every = experiment.classical_families

    def few(*arguments, **options):
        kept = ("majority", "mean", "ridge", "rbf", "rbf_trained", "tanimoto")
        return {name: one for name, one in every(*arguments, **options).items() if name in kept}

    monkeypatch.setattr(experiment, "classical_families", few)


@pytest.fixture
def qke(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line, *more):
        try:
            status = main([*line.split(), *map(str, more)])
        except SystemExit as stop:
            status = stop.code
        return Finished(status, *capsys.readouterr())

    return run
