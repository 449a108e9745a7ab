import re
import runpy
import shutil
import socket
from pathlib import Path

import pytest
from pytest_socket import SocketConnectBlockedError

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(page, "python")), {})


def test_command_examples_run(qke):
    shutil.copytree(ROOT / "data", "data")
    lines = "".join(blocks(ROOT / "docs/command-line.md", "sh")).splitlines()
    assert lines
    for line in lines:
        finished = qke(line.partition("#")[0].removeprefix("qke "))
        assert finished.status == 0, finished.err


def test_noise_impact_experiment(capsys):
    runpy.run_path(str(ROOT / "experiments/noise_impact.py"))
    assert "noise=None shots=None: error 0.000, accuracy 0.700" in capsys.readouterr().out


@pytest.mark.filterwarnings("ignore:A test tried")
def test_tests_reach_only_the_listed_loopback_addresses():
    with socket.socket() as connection, pytest.raises(SocketConnectBlockedError):
        connection.connect(("127.0.0.2", 9))
