from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from qkernel.cli import backend, options
from qkernel.cli.output import Output

SUMMARY = "Run the branch-transfer coherence benchmark, in simulation or on a device."


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--mode", choices=["all", "rp_z", "coherence_witness"], default="all", help="default: all")
    add("--include-y-basis", action="store_true", help="measure Y and XY beside X, as --mode all")
    add("--from-counts", type=Path, metavar="FILE", help="analyse stored counts instead")
    options.add_output(parser)

    add = parser.add_argument_group("protocol").add_argument
    add("--mu", type=int, choices=[0, 1], help="the message (default: 1)")
    add("--no-erase", dest="erase", action="store_false", default=None, help="run the control")
    add("--phase", type=float, metavar="RAD", help="on Q's |1> at preparation (default: 0)")
    add("--friend-qubits", type=int, metavar="M", help="bits of the friend's label (default: 1)")
    add("--distance", type=int, metavar="D", help="in how many the branches differ (default: all)")
    add("--scaling", action="store_true", help="repeat for each distance up to D, or up to 6")

    add = parser.add_argument_group("collapse").add_argument
    add("--gamma-sweep", action="store_true", help="sweep its strength, and find the least seen")
    add(
        "--collapse-model",
        choices=["dephase", "amplitude-damping", "depolarize"],
        default="dephase",
        help="default: dephase",
    )
    add("--collapse-qubits", type=options.names, default=["F"], metavar="F,P", help="default: F")
    add("--collapse-stage", default="swap", metavar="STAGE", help="it acts after (default: swap)")
    options.add_sampling(parser, noise=None, shots=20_000)
    backend.add_arguments(parser)


def execute(arguments: Namespace) -> Output:
    folders = options.folders(arguments, "branch-transfer")
    backend.require_shots(arguments)

    from qkernel.studies import branch_transfer as study
    from qkernel.studies.branch_transfer.report import as_text, format_estimate

    with backend.device(arguments, without_backend=("optimization_level", "layout")) as device:
        settings = study.Settings(device=device, **_settings(arguments))
        if arguments.dry_run:
            cost, predicted, tripled = study.dry_run(settings)
            rows = {f"Predicted {k}": format_estimate(v).strip() for k, v in predicted.items()}
            for name in predicted.keys() & tripled.keys():
                value = tripled[name]["value"]
                rows[f"Predicted {name}"] += f" at best; {value:z.4f} with errors × 3"
            return backend.dry_run_output(cost, rows, {"predicted": predicted, "tripled": tripled})
        summary = study.run(settings, folders)
    return Output(as_text(summary), summary, [folders.results, folders.plots])


def _settings(arguments: Namespace) -> dict[str, Any]:
    from qkernel.branch_transfer import Collapse, Protocol, read_counts

    given = options.given(arguments, "mu", "erase", "phase", "friend_qubits", "distance")
    bases = {"all": ["rp_z", "x"], "rp_z": ["rp_z"], "coherence_witness": ["x"]}[arguments.mode]
    if arguments.include_y_basis or arguments.mode == "all":
        bases = list(dict.fromkeys([*bases, "x", "y", "xy"]))
    counts = None
    if arguments.from_counts:
        counts = read_counts(arguments.from_counts, Protocol(**given) if given else None).of(bases)
    qubits = tuple(name.upper() for name in arguments.collapse_qubits)
    return {
        "protocol": Protocol(**given),
        "bases": tuple(bases),
        "noise": options.noise(arguments),
        "counts": counts,
        "collapse": Collapse(arguments.collapse_model, qubits, arguments.collapse_stage),
        "layout": arguments.layout and tuple(arguments.layout),
        "shots": arguments.shots,
        **options.given(arguments, "optimization_level", "gamma_sweep", "scaling", "seed"),
    }
