"""The packaged snapshots of IBM's chips, and the parts of a chip that work."""

import difflib

from qiskit.circuit import Instruction
from qiskit.providers import BackendV2
from qiskit.transpiler import Target

from qkernel.errors import InputError


def fake_backend(name: str) -> BackendV2:
    """The packaged snapshot of an IBM device, called `fake_fez` or `ibm_fez`."""
    from qiskit_ibm_runtime import fake_provider

    classes = {
        member.backend_name: member
        for member in vars(fake_provider).values()
        if getattr(member, "backend_name", None)
    }
    fake_name = name.replace("ibm_", "fake_", 1)
    if fake_name in classes:
        return classes[fake_name]()
    message = f"no calibration of {name!r} is packaged; use one such as 'fake_fez'"
    if fake_name != name:
        message += ", or read the device's own with `connect`"
    for close in difflib.get_close_matches(fake_name, ["brisbane", *classes], n=1):
        message += f" (did you mean {close!r}?)"
    raise InputError(message)


def working_target(target: Target, qubits: set[int] | None = None) -> Target:
    """The instructions that work, on all qubits or on some.

    IBM marks a broken coupler with error 1, and routing would use it like any other. A gate that
    takes only some angles, as the fractional `rzz` takes 0 to π/2, is left out too: the transpiler
    cannot fold an angle that is bound later, and inverting a circuit negates the others.
    """
    working = Target(
        num_qubits=target.num_qubits,
        dt=target.dt,
        qubit_properties=target.qubit_properties,
        **vars(target.timing_constraints()),
    )
    for name, placements in target.items():
        operation = target.operation_from_name(name)
        if not isinstance(operation, Instruction) or target.gate_has_angle_bounds(name):
            continue
        alive = {}
        for place, properties in placements.items():
            error = getattr(properties, "error", None) or 0
            is_broken = operation.num_qubits > 1 and error >= 1
            is_wanted = qubits is None or qubits.issuperset(place or ())
            if is_wanted and not is_broken:
                alive[place] = properties
        if alive:
            working.add_instruction(operation, alive, name=name)
    return working
