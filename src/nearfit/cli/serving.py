"""`nearfit serve` and `report`."""

import argparse
from pathlib import Path

from nearfit.cli.options import ByOutput, Commands, model_command
from nearfit.cli.reading import add_reading_flags, reading_options
from nearfit.cli.teaching import add_teacher_flags, teacher_options
from nearfit.core.errors import require
from nearfit.core.limits import DEFAULT_MEGABYTES


def register(commands: Commands) -> None:
    serve = model_command(commands, "serve", _serve, "serve a model, a map or a folder of them")
    serve.add_argument("--host", default="127.0.0.1", help="(default: %(default)s)")
    serve.add_argument(
        "--port", type=int, default=8000, metavar="N", help="0 for any (default: %(default)s)"
    )
    serve.add_argument(
        "--tokens",
        type=Path,
        metavar="FILE",
        help="a table with a customer and a token in each row",
    )
    serve.add_argument(
        "--max-memory",
        type=float,
        default=DEFAULT_MEGABYTES,
        metavar="MB",
        help="for the loaded models, if MODEL is a folder of them (default: %(default)s)",
    )
    serve.add_argument(
        "--max-error",
        action=ByOutput,
        metavar="SHARE",
        help="how often it may disagree with a teacher; OUTPUT=SHARE is for one output",
    )
    add_teacher_flags(serve, "in a day")
    serve.epilog = (
        "A host that is not loopback needs a token in NEARFIT_TOKEN. A second one, in "
        "NEARFIT_READ_TOKEN, can predict but neither see nor change the examples."
    )

    report = model_command(commands, "report", _report, "write an HTML report on a model or a map")
    report.add_argument("test", metavar="TEST", help="labelled examples, or a map's test pairs")
    report.add_argument("-o", "--output", metavar="FILE", required=True, help="such as report.html")
    report.add_argument("--limit", type=int, metavar="N", help="use a seeded sample of this size")
    report.add_argument("--vectors", metavar="FILE", help="take a map's sources from this file")
    add_reading_flags(report, labelled=True)


def _serve(arguments: argparse.Namespace) -> None:
    for module in ("fastapi", "httptools", "prometheus_client", "uvicorn"):
        require(module, "server", "Serving")
    from nearfit.server.running import serve

    teacher = teacher_options(arguments) | {"max_error": arguments.max_error}
    serve(
        Path(arguments.model),
        arguments.host,
        arguments.port,
        arguments.max_memory,
        teacher,
        arguments.tokens,
    )


def _report(arguments: argparse.Namespace) -> None:
    from nearfit.report.writing import write_report

    folder, test, output = map(Path, (arguments.model, arguments.test, arguments.output))
    options = {name: getattr(arguments, name) for name in ("limit", "vectors")}
    given = {name: value for name, value in options.items() if value is not None}
    write_report(folder, test, output, **given, **reading_options(arguments))
