import inspect
import re
import runpy
import shutil
import socket
from pathlib import Path

import pytest
from pytest_socket import SocketConnectBlockedError

import qkernel
from qkernel import branch_transfer, equivariant

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "data", "data")
    exec("\n".join(blocks(page, "python")), {})


def commands(page):
    lines = "".join(blocks(page, "sh")).splitlines()
    return [line.partition("#")[0][4:] for line in lines if line.startswith("qke ")]


@pytest.mark.parametrize("page", list(filter(commands, PAGES)), ids=lambda p: p.name)
def test_command_examples_run(page, qke):
    shutil.copytree(ROOT / "data", "data")
    for command in commands(page):
        finished = qke(command)
        assert finished.status == 0, finished.err


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)# ]*)#?([^) ]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]


def test_every_public_name_imports_and_is_in_the_reference():
    reference = (ROOT / "docs/api.md").read_text()
    for name in qkernel.__all__:
        assert getattr(qkernel, name).__doc__
        assert f"`{name}" in reference


PUBLIC = [
    getattr(module, name)
    for module in (qkernel, branch_transfer, equivariant)
    for name in module.__all__
    if callable(getattr(module, name))
]


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_a_public_docstring_has_an_example_and_names_each_argument(public):
    docstring = inspect.getdoc(public)
    assert ">>>" in docstring
    if not (inspect.isclass(public) and issubclass(public, Exception)):
        assert set(inspect.signature(public).parameters) <= set(re.findall(r"\w+", docstring))


def test_noise_impact_experiment(capsys):
    runpy.run_path(str(ROOT / "experiments/noise_impact.py"))
    assert "noise=None shots=None: error 0.000, accuracy 0.700" in capsys.readouterr().out


def test_branch_transfer_experiment(capsys):
    runpy.run_path(str(ROOT / "experiments/branch_transfer.py"))
    assert "C_magnitude 1.17 W_XY 0.56 coherence 1.00" in capsys.readouterr().out


def test_mitigation_experiment(capsys):
    runpy.run_path(str(ROOT / "experiments/mitigation.py"))
    errors = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert max(errors[2:]) < errors[0] / 10


@pytest.mark.filterwarnings("ignore:A test tried")
def test_tests_reach_only_the_listed_loopback_addresses():
    with socket.socket() as connection, pytest.raises(SocketConnectBlockedError):
        connection.connect(("127.0.0.2", 9))
