"""The flags for running on a backend, and what a dry run prints."""

from __future__ import annotations

import math
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qkernel.cli import options
from qkernel.cli.messages import with_flags
from qkernel.cli.output import Output
from qkernel.errors import InputError
from qkernel.reporting.markdown import text_table

if TYPE_CHECKING:
    from qkernel.devices.cost import Cost
    from qkernel.devices.device import Device
    from qkernel.measuring.forecast import DryRun

_DEVICE_FLAGS = (
    "optimization_level",
    "layout",
    "pack",
    "twirling",
    "dynamical_decoupling",
    "max_qpu_seconds",
    "max_executions",
    "journal",
    "reuse",
    "instance",
)
_SLOTS_LISTED = 3


def add_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("running circuits")
    add = group.add_argument
    add("--backend", metavar="NAME", help="such as ibm_fez, least_busy, fake_fez or aer")
    add("--dry-run", action="store_true", help="show the cost; needs no account, sends nothing")
    add("--max-qpu-seconds", type=float, metavar="S", help="default: 300; none on a simulator")
    add("--max-executions", type=int, metavar="N", help="limit the runs of the chip too")
    add("--reuse", action="store_true", default=None, help="take counts from finished runs too")
    add("--journal", type=Path, metavar="FILE", help="default for IBM: in your data folder")
    add("--instance", metavar="NAME", help="an IBM instance; a paid one is used only when named")
    add("--optimization-level", type=int, choices=range(4), help="default: 2")
    add("--layout", type=_qubits, metavar="Q,Q", help="physical qubits (default: the best)")
    add("--pack", action=BooleanOptionalAction, help="copies across the chip (default: yes)")
    add("--twirling", action=BooleanOptionalAction, help="default: on IBM and fake backends")
    add("--dynamical-decoupling", choices=["XX", "XpXm", "XY4"], help="default: none")


@contextmanager
def device(
    arguments: Namespace, *, without_backend: tuple[str, ...] = ()
) -> Iterator[Device | None]:
    """The run is finished only once the command has stored its results.

    Args:
        without_backend: The flags that the command can also use by themselves.
    """
    given = options.given(arguments, *_DEVICE_FLAGS)
    if arguments.backend is None:
        allowed = set(without_backend)
        if arguments.live_calibration:
            allowed.add("instance")
        flags = ["dry_run", *given] if arguments.dry_run else list(given)
        for flag in flags:
            if flag not in allowed:
                prefix = "--no-" if given.get(flag) is False else "--"
                raise InputError(f"{prefix}{flag.replace('_', '-')} needs --backend NAME")
        yield None
        return

    from qkernel.devices.device import Device

    with Device(arguments.backend, **given) as chosen:
        yield chosen.connect() if arguments.live_calibration else chosen


def require_shots(arguments: Namespace) -> None:
    if arguments.backend and arguments.shots is None:
        raise InputError("a backend can only sample; give --shots a number")


def dry_run_output(cost: Cost, predictions: dict[str, str], data: dict[str, Any]) -> Output:
    table = text_table(list((_cost_rows(cost) | predictions).items()))
    lines = [table, "", "Nothing was sent."]
    if not cost.within_budget:
        lines.append(f"This run would be refused: {_refusal_with_flags(cost)}.")
    derived = {"saving": cost.saving, "within_budget": cost.within_budget}
    return Output("\n".join(lines), asdict(cost) | derived | data)


def kernel_dry_run_output(dry_run: DryRun) -> Output:
    predictions = {}
    data = {"predicted_diagonal": dry_run.predicted_diagonal}
    data["tripled_diagonal"] = dry_run.tripled_diagonal
    if dry_run.predicted_diagonal is not None:
        basis = "simulated" if dry_run.is_simulated else "the chance that no error occurs"
        predictions["Predicted k(x,x)"] = (
            f"{dry_run.predicted_diagonal:.3f} at best; {dry_run.tripled_diagonal:.3f} with errors "
            f"three times as large ({basis})"
        )
    if dry_run.sampling_overhead:
        predictions["PEC sampling overhead"] = (
            f"{dry_run.sampling_overhead:.3g} (PEC is not packed)"
        )
        data["sampling_overhead"] = dry_run.sampling_overhead
    return dry_run_output(dry_run.cost, predictions, data)


def _cost_rows(cost: Cost) -> dict[str, str]:
    circuits = f"{cost.circuits:,}"
    if cost.known_circuits:
        circuits += f" ({cost.known_circuits:,} more are in the journal)"
    executions = f"{cost.executions:,} for {cost.shots:,} shots each"
    if len(cost.slots) > 1 and cost.executions:
        executions += f" ({cost.saving:.1f}× fewer by packing)"
    budget = "none" if cost.budget_seconds is None else f"{cost.budget_seconds:g} s"
    if cost.allowance_seconds is not None:
        budget += f"; the instance has {cost.allowance_seconds:,.0f} s left"
    seconds = "not known for this provider"
    if cost.qpu_seconds is not None:
        seconds = f"about {math.ceil(cost.qpu_seconds):,} (budget: {budget})"
    return {
        "Backend": f"{cost.backend} ({cost.calibration})",
        "Circuits": circuits,
        "Qubits": _qubits_row(cost),
        "Depth": f"{cost.depth:,}",
        "Two-qubit gates": f"{cost.two_qubit_gates:,}",
        "Executions": executions,
        "Twirling": "on" if cost.twirling else "off",
        "Parameter sets": f"{cost.parameter_sets:,}",
        "Jobs": str(cost.jobs),
        "QPU seconds": seconds,
    }


def _qubits_row(cost: Cost) -> str:
    if len(cost.slots) > 1:
        slots = " ".join(",".join(map(str, slot)) for slot in cost.slots[:_SLOTS_LISTED])
        if len(cost.slots) > _SLOTS_LISTED:
            slots += " …"
        return f"{len(cost.used_qubits)} in {len(cost.slots)} slots: {slots}"
    qubits = ", ".join(map(str, cost.layout))
    unmeasured = [qubit for qubit in cost.used_qubits if qubit not in cost.layout]
    if unmeasured:
        qubits += f" (and {', '.join(map(str, unmeasured))}, not measured)"
    return qubits


def _refusal_with_flags(cost: Cost) -> str:
    flags = ArgumentParser()
    add_arguments(flags)
    flags.add_argument("--landmarks")
    return with_flags(cost.refusal(), flags)


def _qubits(text: str) -> list[int]:
    try:
        return [int(qubit) for qubit in text.split(",")]
    except ValueError:
        raise ArgumentTypeError(f"must be qubit numbers such as 3,4,5, got {text!r}") from None
