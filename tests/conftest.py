import json
from dataclasses import dataclass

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
