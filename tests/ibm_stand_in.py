"""A stand-in for IBM's servers, under the real service, backend, sampler and job classes.

It replaces only the client's HTTP layer. Jobs are files in a folder, so they outlive a process.
"""

import json
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

import numpy as np
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0.models import QuantumProgramResultModel
from qiskit_aer import AerSimulator
from qiskit_ibm_runtime import qiskit_runtime_service
from qiskit_ibm_runtime.accounts.account import Account
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.fake_provider import FakeLimaV2, FakeManilaV2
from qiskit_ibm_runtime.fake_provider.executor.run_quantum_program import run_quantum_program
from qiskit_ibm_runtime.options_models.simulator import SimulatorOptions
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

KEY = "stand-in-key-0123456789abcdef"
FAKES = {"ibm_manila": FakeManilaV2, "ibm_lima": FakeLimaV2}
FREE, PAID = (
    f"crn:v1:bluemix:public:quantum-computing:us-east:a/0:{n}::" for n in ("free", "paid")
)
ENDINGS = {
    "failed": {"status": "Failed", "reason": "Internal error", "reason_code": 9999},
    "cancelled": {"status": "Cancelled"},
    "timed out": {"status": "Cancelled", "reason": "Ran too long", "reason_code": 1305},
}


@cache
def _simulator(name):
    return AerSimulator.from_backend(FAKES[name]())


def _program(job):
    converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"]
    return converter.decoder(converter.model.model_validate(job["params"]))[0]


def _values(item):
    if hasattr(item, "samplex"):
        return item.samplex_arguments["parameter_values"]
    return item.circuit_arguments


@dataclass
class Servers:
    folder: Path
    plans: dict = field(default_factory=lambda: {PAID: "premium", FREE: "open"})
    queue_lengths: dict = field(default_factory=lambda: {"ibm_manila": 1, "ibm_lima": 5})
    endings: dict = field(default_factory=dict)
    """How the n-th job ends, if not well."""
    hooks: dict = field(default_factory=dict)
    """Functions of the job's number, by event: "submit", "accepted", "poll", "results"."""
    recalibrate: object = None
    slept: float = 0.0

    def happen(self, event, number):
        self.hooks.get(event, lambda number: None)(number)

    @property
    def jobs(self):
        return [json.loads(path.read_text()) for path in sorted(self.folder.glob("*.json"))]

    def job(self, job_id):
        if not (path := self.folder / f"{job_id}.json").exists():
            raise RequestsApiError("404 Client Error: Not Found", 404)
        return json.loads(path.read_text())

    def save(self, job):
        (self.folder / f"{job['id']}.json").write_text(json.dumps(job))

    def circuits(self):
        return [item.circuit for job in self.jobs for item in _program(job).items]

    def paid_pairs(self):
        """How often each pair of rows, in either order, was in a job that ran."""
        return Counter(
            tuple(sorted(map(tuple, values.round(9).reshape(2, -1))))
            for job in self.jobs
            if job["state"]["status"] == "Completed"
            for item in _program(job).items
            for values in _values(item)
        )

    def assert_paid_once(self, n_pairs):
        assert Counter(self.paid_pairs().values()) == {1: n_pairs}

    def instances(self):
        return [
            {
                "crn": crn,
                "plan": plan,
                "name": f"my-{plan}",
                "tags": [],
                "pricing_type": "free" if plan == "open" else "paid",
            }
            for crn, plan in self.plans.items()
        ]


class Client:
    """In place of `RuntimeClient`."""

    def __init__(self, servers, parameters):
        self.servers, self._instance, self.key = servers, parameters.instance, parameters.token

    def list_backends(self, include_mocks=False):
        return [
            {"name": name, "status": {"name": "online"}, "qubits": 5, "queue_length": length}
            for name, length in self.servers.queue_lengths.items()
        ]

    def backend_configuration(self, backend_name, **_):
        fake = FAKES[backend_name]()
        return fake._load_json(fake.conf_filename) | {"backend_name": backend_name}

    def backend_properties(self, backend_name, **_):
        fake = FAKES[backend_name]()
        properties = fake._load_json(fake.props_filename)
        if self.servers.recalibrate:
            self.servers.recalibrate(properties)
        return properties

    def backend_status(self, backend_name):
        state = {"operational": True, "pending_jobs": 0, "status_msg": "active"}
        return {"backend_name": backend_name, "backend_version": "1", **state}

    def cloud_usage(self):
        return {}

    def program_run(self, program_id, backend_name, params, job_tags, **_):
        number = len(list(self.servers.folder.glob("*.json")))
        self.servers.happen("submit", number)
        job = {
            "id": f"job{number:03}",
            "number": number,
            "backend": backend_name,
            "instance": self._instance,
            "program": {"id": program_id},
            "tags": job_tags,
            "params": params,
            "accepted_at": time.time(),
            "state": ENDINGS.get(self.servers.endings.get(number), {"status": "Completed"}),
        }
        self.servers.save(job)
        self.servers.happen("accepted", number)
        return job

    def job_get(self, job_id, exclude_params=True):
        job = self.servers.job(job_id)
        self.servers.happen("poll", job["number"])
        is_first_look = not job.get("seen")
        self.servers.save(job | {"seen": True})
        return job | {"state": {"status": "Queued"}} if is_first_look else job

    def jobs_get(self, job_tags, skip, **_):
        jobs = [
            job
            for job in reversed(self.servers.jobs)
            if job["instance"] == self._instance and set(job_tags) <= set(job["tags"])
        ]
        return {"jobs": jobs[skip:], "count": len(jobs)}

    def job_cancel(self, job_id):
        self.servers.save(self.servers.job(job_id) | {"state": ENDINGS["cancelled"]})

    def job_results(self, job_id):
        job = self.servers.job(job_id)
        if job["state"]["status"] != "Completed":
            return ""
        self.servers.happen("results", job["number"])
        program = _program(job)
        for item in program.items:
            if hasattr(item, "samplex"):
                item.samplex.finalize()
        options = SimulatorOptions(seed_simulator=10**6 * job["number"])
        items = run_quantum_program(_simulator(job["backend"]), program, options)
        tensors = [
            {name: CompressedTensorModel.from_numpy(np.asarray(a)) for name, a in item.items()}
            for item in items
        ]
        return QuantumProgramResultModel(
            data=[{"results": results, "metadata": {}} for results in tensors],
            metadata={"chunk_timing": []},
            passthrough_data=job["params"]["quantum_program"]["passthrough_data"],
            semantic_role="sampler_v2",
        ).model_dump_json()


def install(folder, monkeypatch):
    """Also makes the clock jump in place of sleeping."""
    servers, now = Servers(Path(folder)), time.time

    def sleep(seconds):
        servers.slept += seconds

    monkeypatch.setenv("QISKIT_IBM_TOKEN", KEY)
    monkeypatch.setattr(qiskit_runtime_service, "RuntimeClient", partial(Client, servers))
    monkeypatch.setattr(Account, "list_instances", lambda _: servers.instances())
    monkeypatch.setattr(time, "sleep", sleep)
    monkeypatch.setattr(time, "time", lambda: now() + servers.slept)
    return servers
