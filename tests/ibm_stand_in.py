"""A stand-in for IBM's servers, under the real service, backend, sampler and job classes.

It replaces only the client's HTTP layer. Jobs are files in a folder, so they outlive a process.
It refuses what IBM's client and its guide "Job limits" say that the service refuses.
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
from qiskit.transpiler import Target
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime import qiskit_runtime_service
from qiskit_ibm_runtime.accounts.account import Account
from qiskit_ibm_runtime.api.exceptions import RequestsApiError
from qiskit_ibm_runtime.fake_provider import FakeFez, FakeLimaV2, FakeManilaV2
from qiskit_ibm_runtime.fake_provider.executor.run_quantum_program import run_quantum_program
from qiskit_ibm_runtime.json import SERVICE_MAX_SUPPORTED_QPY_VERSION
from qiskit_ibm_runtime.options_models.simulator import SimulatorOptions
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS
from qiskit_ibm_runtime.utils.utils import is_isa_circuit

KEY = "stand-in-key-0123456789abcdef"
FAKES = {"ibm_manila": FakeManilaV2, "ibm_lima": FakeLimaV2, "ibm_fez": FakeFez}
FREE, PAID = (
    f"crn:v1:bluemix:public:quantum-computing:us-east:a/0:{n}::" for n in ("free", "paid")
)
ENDINGS = {
    "failed": {"status": "Failed", "reason": "Internal error", "reason_code": 9999},
    "cancelled": {"status": "Cancelled", "reason": "Device maintenance"},
    "timed out": {"status": "Cancelled", "reason": "Ran too long", "reason_code": 1305},
}
INSTRUCTIONS = {"barrier": 0, "rz": 1, "delay": 1, "sx": 2, "x": 2, "rx": 2, "id": 2}
INSTRUCTIONS |= {"cx": 5, "cz": 5, "ecr": 5, "rzz": 5, "measure": 10, "reset": 17}


@cache
def _fake(name):
    return FAKES[name]()


@cache
def _simulator(name, qubits):
    """With the noise of these qubits only: that of 156 takes many seconds to build."""
    whole = _fake(name).target
    part = Target(num_qubits=whole.num_qubits, dt=whole.dt, qubit_properties=whole.qubit_properties)
    for gate, places in whole.items():
        kept = {place: p for place, p in places.items() if place and qubits.issuperset(place)}
        if kept:
            part.add_instruction(whole.operation_from_name(gate), kept, name=gate)
    noise = NoiseModel.from_backend(AerSimulator(target=part))
    # A packed circuit is wide, but hardly entangled.
    method = "automatic" if len(qubits) <= 10 else "matrix_product_state"
    return AerSimulator(noise_model=noise, target=part, method=method, max_parallel_threads=1)


def _busy_qubits(program):
    return frozenset(
        item.circuit.find_bit(qubit).index
        for item in program.items
        for gate in item.circuit.data
        if gate.name not in ("barrier", "delay")
        for qubit in gate.qubits
    )


_results = {}


def _run(job, program):
    """Many tests send the same job, whose seeded shots need to be drawn only once."""
    simulator = _simulator(job["backend"], _busy_qubits(program))
    options = SimulatorOptions(seed_simulator=10**6 * job["number"])
    run = partial(run_quantum_program, simulator, program, options)
    if any(hasattr(item, "samplex") for item in program.items):  # its angles are in the samplex
        return run()
    content = [(_gates(item.circuit), np.asarray(_values(item)).tolist()) for item in program.items]
    key = repr((job["backend"], job["number"], program.shots, content))
    if key not in _results:
        _results[key] = run()
    return _results[key]


def _gates(circuit):
    return [
        (gate.name, gate.qubits, gate.clbits, list(map(str, gate.params))) for gate in circuit.data
    ]


def _program(job):
    converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS["v2.0"]
    return converter.decoder(converter.model.model_validate(job["params"]))[0]


def _values(item):
    if hasattr(item, "samplex"):
        return item.samplex_arguments["parameter_values"]
    return item.circuit_arguments


def _executions(program):
    return program.shots * sum(item.size() for item in program.items)


def instructions_by_qubit(circuit):
    """For one run of the circuit, without the 50 that initialize every qubit."""
    counts = Counter()
    for gate in circuit.data:
        for qubit in gate.qubits:
            counts[circuit.find_bit(qubit).index] += INSTRUCTIONS[gate.name]
    return counts


def _fault_in_gates(item, target):
    """The client's own check, which also knows the range of `rzz` once its angle is bound."""
    circuits = [item.circuit]
    if "rzz" in item.circuit.count_ops() and item.circuit.num_parameters:
        if hasattr(item, "samplex"):
            return "Gate twirling does not support fractional gates"
        rows = _values(item).reshape(-1, item.circuit.num_parameters)
        circuits = map(item.circuit.assign_parameters, rows)
    return next(filter(None, (is_isa_circuit(circuit, target) for circuit in circuits)), None)


@dataclass
class Servers:
    folder: Path
    plans: dict = field(default_factory=lambda: {PAID: "premium", FREE: "open"})
    queue_lengths: dict = field(
        default_factory=lambda: {"ibm_manila": 1, "ibm_lima": 5, "ibm_fez": 9}
    )
    endings: dict = field(default_factory=dict)
    """How the n-th job ends, if not well."""
    hooks: dict = field(default_factory=dict)
    """Functions of the job's number, by event: "submit", "accepted", "poll", "results".

    A "results" hook that returns `True` makes the reply a 204, without content."""
    recalibrate: object = None
    slept: float = 0.0
    most_executions: int = 10_000_000
    most_instructions: int = 26_800_000
    most_bytes: int = 50_000_000
    seconds_per_execution: float = 350e-6
    seconds_per_parameter_set: float = 0.001
    allowance: float | None = None
    """The QPU seconds that the account had at first."""
    is_usage_pending: bool = False

    def happen(self, event, number):
        return self.hooks.get(event, lambda number: None)(number)

    @property
    def usage(self):
        return sum(job.get("usage", 0) for job in self.jobs)

    def refusal(self, job, program):
        """Why the job fails validation, which comes after it is accepted."""
        version = job["params"]["quantum_program"]["circuits"]["qpy_version"]
        if version > SERVICE_MAX_SUPPORTED_QPY_VERSION:
            return f"QPY version {version} is not supported"
        instructions = Counter()
        for item in program.items:
            fault = _fault_in_gates(item, _fake(job["backend"]).target)
            if fault:
                return fault
            for qubit, count in instructions_by_qubit(item.circuit).items():
                instructions[qubit] += (50 + count) * item.size()
        if max(instructions.values()) > self.most_instructions:
            return "Too many control instructions for one qubit"
        if _executions(program) > self.most_executions:
            return "Too many executions"
        return None

    def ending(self, job):
        """The job's final state, and the seconds charged for it."""
        program = _program(job)
        reason = self.refusal(job, program)
        if reason:
            return {"status": "Failed", "reason": reason}, 0
        seconds = 2 + self.seconds_per_execution * _executions(program)
        seconds += self.seconds_per_parameter_set * sum(item.size() for item in program.items)
        limit = job["max_execution_time"] or 3 * 3600
        if seconds > limit:
            return ENDINGS["timed out"], limit
        return ENDINGS.get(self.endings.get(job["number"]), {"status": "Completed"}), seconds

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
            {
                "name": name,
                "status": {"name": "online"},
                "qubits": _fake(name).num_qubits,
                "queue_length": length,
            }
            for name, length in self.servers.queue_lengths.items()
        ]

    def backend_configuration(self, backend_name, **_):
        fake = _fake(backend_name)
        return fake._load_json(fake.conf_filename) | {"backend_name": backend_name}

    def backend_properties(self, backend_name, **_):
        fake = _fake(backend_name)
        properties = fake._load_json(fake.props_filename)
        if self.servers.recalibrate:
            self.servers.recalibrate(properties)
        return properties

    def backend_status(self, backend_name):
        state = {"operational": True, "pending_jobs": 0, "status_msg": "active"}
        return {"backend_name": backend_name, "backend_version": "1", **state}

    def cloud_usage(self):
        if self.servers.allowance is None:
            return {}
        return {
            "usage_limit_seconds": self.servers.allowance,
            "usage_consumed_seconds": self.servers.usage,
            "usage_limit_reached": self.servers.usage >= self.servers.allowance,
        }

    def program_run(self, program_id, backend_name, params, job_tags, max_execution_time, **_):
        number = len(list(self.servers.folder.glob("*.json")))
        self.servers.happen("submit", number)
        if self.cloud_usage().get("usage_limit_reached"):
            raise RequestsApiError("409 Client Error: Conflict", 409)
        if len(json.dumps(params)) > self.servers.most_bytes:
            raise RequestsApiError("413 Client Error: Payload Too Large", 413)
        if (max_execution_time or 0) > 3 * 3600:
            raise RequestsApiError("400 Client Error: Bad Request", 400)
        job = {
            "id": f"job{number:03}",
            "number": number,
            "backend": backend_name,
            "instance": self._instance,
            "program": {"id": program_id},
            "tags": job_tags,
            "params": params,
            "accepted_at": time.time(),
            "max_execution_time": max_execution_time,
        }
        job["state"], job["usage"] = self.servers.ending(job)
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

    def job_metadata(self, job_id):
        if self.servers.is_usage_pending:
            return {"usage": {"status": "pending", "qpu_charge_time_seconds": 0}}
        seconds = self.servers.job(job_id).get("usage")
        return {"usage": {"status": "complete", "qpu_charge_time_seconds": seconds}}

    def job_cancel(self, job_id):
        self.servers.save(self.servers.job(job_id) | {"state": ENDINGS["cancelled"]})

    def job_results(self, job_id):
        job = self.servers.job(job_id)
        if job["state"]["status"] != "Completed":
            return ""
        if self.servers.happen("results", job["number"]):
            return ""
        program = _program(job)
        for item in program.items:
            if hasattr(item, "samplex"):
                item.samplex.finalize()
        items = _run(job, program)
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
