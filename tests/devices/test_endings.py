"""A run is finished only if its program ends well. Otherwise the next one pays nothing for it."""

import os
import subprocess
import sys

import pytest

# Importing takes seconds, so each script runs in a fork that then exits as any program does.
LAUNCHER = """
import atexit, dataclasses, os, sys
from qiskit import QuantumCircuit
from qiskit.providers.basic_provider import BasicSimulator
from qkernel import Device, Request

circuit = QuantumCircuit(1)
circuit.measure_all()
requests = [dataclasses.replace(Request.of(circuit), transpile=lambda _: circuit)]
new_device = lambda: Device(BasicSimulator(), journal=f"{number}.sqlite")
measure = lambda device: device.measure(requests, 10)
number = -1
new_device().cost(requests, 10)

for number, script in enumerate(sys.argv[1:]):
    if not os.fork():
        atexit.register(os._exit, 0)  # after all other handlers; tearing down is slow
        exec(script)
        break
    os.wait()
    print(new_device().cost(requests, 10).known_circuits, flush=True)
"""

HANDLED = """
try:
    {work}
    raise {error}
except {error}:
    {ending}
"""
WITH = "with new_device() as device: measure(device)"
PLAIN = "measure(new_device())"

FINISHED = {
    "last line": PLAIN,
    "with block": WITH,
    "an error that was handled, then the last line": HANDLED.format(
        work=PLAIN, error="OSError", ending="pass"
    ),
    "with block in main": f"def main():\n    {WITH}\nsys.exit(main())",
}
UNFINISHED = {
    "error": f"{PLAIN}\n1 / 0",
    "exit 0 after Ctrl-C": HANDLED.format(
        work=PLAIN, error="KeyboardInterrupt", ending="sys.exit(0)"
    ),
    "exit 1 after an error": HANDLED.format(work=PLAIN, error="OSError", ending="sys.exit(1)"),
    "SystemExit": HANDLED.format(work=PLAIN, error="OSError", ending="raise SystemExit"),
    "exit with main's status": f"def main():\n    {PLAIN}\n    return 1\nsys.exit(main())",
    "exit in a with block": f"{WITH}; sys.exit(0)",
    "exit after a with block": HANDLED.format(work=WITH, error="OSError", ending="sys.exit(0)"),
    "error that left a with block": HANDLED.format(
        work=f"{WITH}; raise OSError", error="OSError", ending="pass"
    ),
}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_how_a_program_ends(tmp_path):
    scripts = FINISHED | UNFINISHED
    command = [sys.executable, "-c", LAUNCHER, *scripts.values()]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    is_resumed = dict(zip(scripts, map(int, ended.stdout.split()), strict=True))
    assert is_resumed == {name: name in UNFINISHED for name in scripts}, ended.stderr
    assert ended.stderr.count("Traceback") == 1
    assert all((tmp_path / f"{number}.sqlite").exists() for number in range(len(scripts)))
