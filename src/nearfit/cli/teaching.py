"""The flags of a teacher, what it did as text, and `nearfit next`."""

import argparse
import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearfit.cli import showing
from nearfit.cli.options import Commands, model_command, print_json
from nearfit.cli.reading import add_reading_flags, reading_options
from nearfit.core.errors import check_count
from nearfit.core.limits import DEFAULT_CALLS, DEFAULT_PICKS, DEFAULT_TIMEOUT

if TYPE_CHECKING:
    from nearfit.api.teaching.answering import Teaching
    from nearfit.core.predictions import Prediction
    from nearfit.formats.readers import InputRow

log = logging.getLogger("nearfit")


def register(commands: Commands) -> None:
    purpose = "pick the inputs that are most worth labelling"
    picker = model_command(commands, "next", _next, purpose, json=True, where=True)
    picker.add_argument("pool", metavar="POOL", help="unlabelled inputs; - for standard input")
    picker.add_argument(
        "--limit", type=int, default=DEFAULT_PICKS, metavar="N", help="(default: %(default)s)"
    )
    picker.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="write the picks with your columns, as `predict -o` does, to be labelled",
    )
    add_reading_flags(picker, labelled=False)


def add_teacher_flags(parser: argparse.ArgumentParser, period: str) -> None:
    group = parser.add_argument_group(
        "a teacher",
        "With no --max-error, nearfit aims to be as right as it. Its key goes in OPENAI_API_KEY.",
    )
    group.add_argument(
        "--teacher",
        metavar="URL",
        help="an OpenAI-compatible server to ask about unsure inputs; its answers are stored",
    )
    group.add_argument("--teacher-model", metavar="NAME", help="the language model to ask there")
    group.add_argument(
        "--teacher-timeout",
        type=float,
        metavar="SECONDS",
        help=f"for each reply (default: {DEFAULT_TIMEOUT})",
    )
    group.add_argument(
        "--max-calls",
        type=int,
        metavar="N",
        help=f"ask about at most this many inputs {period} (default: {DEFAULT_CALLS:,})",
    )


def teacher_options(arguments: argparse.Namespace) -> dict[str, Any]:
    names = "teacher", "teacher_model", "teacher_timeout", "max_calls"
    return {name: getattr(arguments, name) for name in names}


def summed_up(
    teaching: "Teaching", pairs: Iterable[tuple["InputRow", "Prediction"]]
) -> Iterator[tuple["InputRow", "Prediction"]]:
    """Pass the answers on, and then say who gave them."""
    from nearfit.api.teaching.answering import is_unsure

    counts: Counter[str | None] = Counter()
    for row, answer in pairs:
        counts["unsure" if is_unsure(answer) else answer.no_answer or answer.answered_by] += 1
        yield row, answer
    name = showing.safe(teaching.teacher.name)
    said = {
        "answered alone": counts["nearfit"] + counts["memory"],
        f"by the teacher {name}": counts["teacher"],
        "guessed and marked unsure": counts["unsure"],
        "blank": counts["blank"],
    }
    parts = ", ".join(f"{count:,} {how}" for how, count in said.items() if count)
    told = f"{showing.counted(counts.total(), 'input')}{': ' * bool(parts)}{parts}."
    log.info("%s\nSo far: %s.", told, showing.teacher_line(teaching.summary()))


def _next(arguments: argparse.Namespace) -> None:
    from nearfit.api.handle import ModelHandle
    from nearfit.api.picking import picks
    from nearfit.formats.readers import ReadOptions, read_inputs
    from nearfit.formats.writers import write_picks
    from nearfit.store.folder import Folder

    check_count("--limit", arguments.limit)
    handle, options = (
        ModelHandle(Folder(Path(arguments.model))),
        ReadOptions(**reading_options(arguments)),
    )
    handle = handle.for_where(arguments.where)
    rows = list(read_inputs(arguments.pool, handle.schema, options))
    picked = picks(handle, [row.input for row in rows], arguments.limit)
    if arguments.output:
        pairs = [(rows[pick.row], pick) for pick in picked]
        write_picks(arguments.output, handle.schema, pairs, Path(arguments.pool))
        log.info("Wrote %s to %s.", showing.counted(len(pairs), "row"), arguments.output)
    for pick in () if arguments.output else picked:
        if arguments.json:
            print_json(pick.to_dict())
        else:
            print(showing.pick_text(pick))
    if len(picked) < arguments.limit:
        log.info(
            "That is %s. Any other inputs are stored, blank or near copies of these.",
            showing.counted(len(picked), "pick"),
        )
