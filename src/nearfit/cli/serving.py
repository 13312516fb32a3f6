"""`nearfit serve` and `report`."""

import argparse
from pathlib import Path

from nearfit.cli.options import Commands, model_command
from nearfit.errors import require


def register(commands: Commands) -> None:
    serve = model_command(commands, "serve", _serve, "serve a model or a map, and a review page")
    serve.add_argument("--host", default="127.0.0.1", help="(default: %(default)s)")
    serve.add_argument(
        "--port", type=int, default=8000, metavar="N", help="0 for any (default: %(default)s)"
    )
    serve.epilog = (
        "A host that is not loopback needs a token in NEARFIT_TOKEN. A second one, in "
        "NEARFIT_READ_TOKEN, can predict but neither see nor change the memory."
    )


def _serve(arguments: argparse.Namespace) -> None:
    for module in ("fastapi", "prometheus_client", "uvicorn"):
        require(module, "server", "Serving")
    from nearfit.server.running import serve

    serve(Path(arguments.model), arguments.host, arguments.port)
