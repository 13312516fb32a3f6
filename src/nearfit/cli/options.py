"""What the commands on models have in common."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from nearfit.api.model import Model

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"


class Conditions(argparse.Action):
    """Gather the values of `--where` by their keys."""

    def __call__(
        self, parser: argparse.ArgumentParser, arguments: argparse.Namespace, *given: Any
    ) -> None:
        key, sign, value = given[0].partition("=")
        if not (key and sign):
            parser.error(f"--where is {given[0]!r}. Write it like customer=acme.")
        arguments.where = arguments.where or {}
        arguments.where.setdefault(key, []).append(value)


class ByOutput(argparse.Action):
    """Gather one number for all outputs, or a dictionary of OUTPUT=NUMBER."""

    def __call__(
        self, parser: argparse.ArgumentParser, arguments: argparse.Namespace, *given: Any
    ) -> None:
        (output, sign, text), flag = given[0].rpartition("="), given[1]
        try:
            number = float(text)
        except ValueError:
            parser.error(f"{flag} is {given[0]!r}. Give a number, or OUTPUT=NUMBER.")
        before = getattr(arguments, self.dest)
        if before is not None and isinstance(before, dict) != bool(sign):
            parser.error(f"Give {flag} once for all outputs, or as OUTPUT=NUMBER for each.")
        setattr(arguments, self.dest, (before or {}) | {output: number} if sign else number)


def model_command(
    commands: Commands,
    name: str,
    run: Callable[[argparse.Namespace], None],
    purpose: str,
    *,
    json: bool = False,
    by: bool = False,
    where: bool = False,
) -> argparse.ArgumentParser:
    """Add a command whose first argument is a model."""
    parser = commands.add_parser(
        name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}."
    )
    parser.add_argument("model", metavar="MODEL", help="the model's folder")
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    if by:
        parser.add_argument("--by", metavar="NAME", help="for the log (default: your login name)")
    if where:
        parser.add_argument(
            "--where",
            action=Conditions,
            metavar="COL=VALUE",
            help="keep to one customer of a model with --tenant",
        )
    parser.set_defaults(run=run)
    return parser


def open_model(arguments: argparse.Namespace) -> "Model":
    """Unlike `nearfit.load`, ask for a model's function only once it has to encode."""
    from nearfit.api.handle import ModelHandle
    from nearfit.api.model import Model
    from nearfit.store.folder import Folder

    folder = Folder(Path(arguments.model))
    folder.store()
    return Model(ModelHandle(folder))


def print_json(value: Any) -> None:
    print(json.dumps(value))
