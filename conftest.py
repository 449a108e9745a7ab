"""Here, so that it covers the examples in docstrings too."""

import pytest
from qiskit_ibm_runtime.accounts import management


@pytest.fixture(autouse=True)
def no_real_account_or_journal(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("home")
    for name in ("TOKEN", "INSTANCE", "URL", "CHANNEL"):
        monkeypatch.delenv(f"QISKIT_IBM_{name}", raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    monkeypatch.setattr(management, "_DEFAULT_ACCOUNT_CONFIG_JSON_FILE", str(home / "ibm.json"))
