"""What the commands on models have in common."""

import argparse
import json
from collections.abc import Callable
from typing import Any, TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


def model_command(
    commands: Commands,
    name: str,
    run: Callable[[argparse.Namespace], None],
    purpose: str,
    *,
    json: bool = False,
) -> argparse.ArgumentParser:
    """Add a command whose first argument is a model."""
    parser = commands.add_parser(
        name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}."
    )
    parser.add_argument("model", metavar="MODEL", help="the model's folder")
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(run=run)
    return parser


def print_json(value: Any) -> None:
    print(json.dumps(value))
