from __future__ import annotations

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import Literal

from qkernel.cli import backend, options, scale
from qkernel.cli.analyze import summarise
from qkernel.cli.output import Output

SUMMARY = "Fit SVMs on ideal and noisy quantum kernels, beside an RBF baseline."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--mode", choices=["ideal", "noisy", "all"], default="all", help="default: all"
    )
    options.add_data(parser, default="moons")
    parser.add_argument(
        "--tune", action="store_true", help="cross-validate bandwidth and C on the training rows"
    )
    parser.add_argument(
        "--scale",
        action=BooleanOptionalAction,
        help="standardise the features (default: unless they do better as given, as angles do)",
    )
    options.add_output(parser)
    options.add_columns(parser)
    options.add_kernel(parser, noise="brisbane", shots=1024)
    scale.add_arguments(parser)
    backend.add_arguments(parser)


def execute(arguments: Namespace) -> Output:
    folders = options.folders(arguments)
    backend.require_shots(arguments)
    name, split = options.data(arguments)

    from qkernel.studies import noise_impact

    with scale.scheduler(arguments), backend.device(arguments) as device:
        settings = noise_impact.Settings(
            feature_map=options.feature_map(arguments),
            kernel=arguments.kernel,
            landmarks=arguments.landmarks,
            simulator=scale.kernel_settings(arguments),
            mitigation=arguments.mitigation,
            scale=_scale(arguments, name),
            bandwidth=arguments.bandwidth,
            tune=arguments.tune,
            modes=("ideal", "noisy") if arguments.mode == "all" else (arguments.mode,),
            noise=options.noise(arguments),
            device=device,
            shots=arguments.shots,
            psd_project=arguments.psd_project,
            psd_epsilon=arguments.psd_epsilon,
            seed=arguments.seed,
        )
        if arguments.dry_run:
            return backend.kernel_dry_run_output(noise_impact.dry_run(split, settings))
        return summarise(noise_impact.run(name, split, settings, folders), folders)


def _scale(arguments: Namespace, dataset: str) -> bool | Literal["auto"]:
    if arguments.scale is not None:
        return arguments.scale
    if arguments.data is not None:
        return "auto"
    return dataset != "moons"  # the published recipe takes them as they are
