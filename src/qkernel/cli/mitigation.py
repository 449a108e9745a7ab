from argparse import ArgumentParser, Namespace

from qkernel.cli import options
from qkernel.cli.output import Output
from qkernel.reporting.markdown import text_table

SUMMARY = "Compare error mitigations against the strength of the noise, at equal shots."


def add_arguments(parser: ArgumentParser) -> None:
    options.add_data(parser, default="iris")
    add = parser.add_argument
    add(
        "--mitigation",
        dest="methods",
        type=options.names,
        metavar="A,B",
        help="default: readout,rescale,zne,readout+zne,readout+pec",
    )
    add("--strengths", type=options.numbers, metavar="S,S", help="default: 0.25,0.5,1,2")
    add("--repeats", type=int, metavar="N", help="draws to average over (default: 3)")
    options.add_output(parser)
    options.add_columns(parser)
    options.add_feature_map(parser)
    options.add_psd_epsilon(options.add_sampling(parser, noise="brisbane", shots=4096))


def execute(arguments: Namespace) -> Output:
    folders = options.folders(arguments, "mitigation")
    name, split = options.data(arguments)

    from qkernel.studies.mitigation import Settings, report, run

    settings = Settings(
        feature_map=options.feature_map(arguments),
        noise=options.noise(arguments),
        shots=arguments.shots,
        **options.given(
            arguments, "methods", "strengths", "repeats", "bandwidth", "psd_epsilon", "seed"
        ),
    )
    summary = run(name, split, settings, folders)
    text = "\n".join([text_table(report.table(summary)), "", *report.notes(summary)])
    return Output(text, summary, [folders.results, folders.plots])
