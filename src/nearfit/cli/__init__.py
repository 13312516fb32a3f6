"""The `nearfit` command."""

import argparse
import io
import logging
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import NoReturn, TextIO

from nearfit.cli import answering, history, maps, memory, serving, teaching, training
from nearfit.core.errors import NearfitError, escaped


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(escaped(message))


class _Output(io.TextIOBase):
    """Standard output, which is escaped in a pipe too, since that may end in a terminal."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(escaped(text))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()

    def __del__(self) -> None:
        """The stream is not ours to flush at some later time."""


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from nearfit.core.installed import version  # Slow to import.

        print(f"nearfit {version()}")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="nearfit",
        description="Label text, images and vectors with a model that tunes itself on the "
        "nearest stored examples.",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    parser.set_defaults(status=0)  # A command sets it before it prints, since a pipe may close.
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in (training, answering, teaching, memory, history, serving, maps):
        group.register(commands)
    return parser


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return ("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage()


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    log = logging.getLogger("nearfit")
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    from nearfit.store import scratch

    try:
        scratch.sweep()
        with redirect_stdout(_Output(sys.stdout)):
            arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (NearfitError, OSError) as error:
        print(f"nearfit: {escaped(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("nearfit: interrupted", file=sys.stderr)
        return 130
    except Exception:  # Python would exit with 1, which stands for a score that is too low.
        print(escaped(traceback.format_exc()), end="", file=sys.stderr)
        return 3
    finally:
        log.removeHandler(handler)
    return arguments.status
