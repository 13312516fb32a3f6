"""`nearfit predict` and `eval`."""

import argparse
import logging
import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearfit.cli import history, showing
from nearfit.cli.options import (
    ByOutput,
    Commands,
    Conditions,
    model_command,
    open_model,
    print_json,
)
from nearfit.cli.reading import add_reading_flags, reading_options
from nearfit.cli.teaching import add_teacher_flags, summed_up, teacher_options
from nearfit.core.errors import InputError
from nearfit.core.outputs import by_output
from nearfit.core.plan import METHODS, Plan, error_rates, scope, seconds

if TYPE_CHECKING:
    from nearfit.core.predictions import Prediction
    from nearfit.core.records import Schema
    from nearfit.formats.readers import InputRow

log = logging.getLogger("nearfit")


def register(commands: Commands) -> None:
    predict = model_command(commands, "predict", _predict, "label inputs, with evidence", json=True)
    predict.add_argument("files", metavar="FILE", nargs="*", help="(default: standard input)")
    predict.add_argument(
        "--input",
        action="append",
        metavar="TEXT",
        help="a text, an image's path or a vector's numbers; two in a row make a pair. For a "
        "record, FIELD=VALUE for each field, or a JSON object",
    )
    predict.add_argument(
        "-o",
        "--output",
        metavar="FILE",
        help="write a .csv, .tsv, .xlsx or .jsonl with your columns; a .conll; "
        "or a .json of pre-annotations for Label Studio",
    )
    predict.add_argument("--method", choices=METHODS, default="single", help="(default: single)")
    predict.add_argument("--budget", metavar="TIME", help="the time for each input, such as 50ms")
    predict.add_argument("--evidence", type=int, metavar="N", help="examples to show for an answer")
    predict.add_argument(
        "--max-error",
        action=ByOutput,
        metavar="SHARE",
        help='say "none of these", or ask the teacher, to keep wrong answers below this share; '
        "OUTPUT=SHARE is for one output",
    )
    predict.add_argument(
        "--where",
        action=Conditions,
        metavar="KEY=VALUE",
        help="the customer who asks; or answer from the examples whose metadata have this value",
    )
    predict.add_argument(
        "--labels", action="append", metavar="NAME", help="choose among these; once for each"
    )
    predict.add_argument(
        "--top-labels",
        type=int,
        metavar="N",
        help="the scores that JSON has (default: all, or 10 of over 200)",
    )
    predict.add_argument("--idf", action="store_true", help="weigh rare words in paper and full")
    predict.add_argument(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help="spread the inputs over a Ray cluster: HOST:PORT, or auto (default: start one here)",
    )
    add_teacher_flags(predict, "in this run")
    add_reading_flags(predict, labelled=False)

    evaluate = model_command(
        commands, "eval", _eval, "score methods on a test set", json=True, where=True
    )
    evaluate.add_argument("test", metavar="TEST")
    evaluate.add_argument(
        "--methods",
        default="base,vote,single",
        metavar="A,B",
        help=f"from {', '.join(METHODS)} (default: %(default)s)",
    )
    evaluate.add_argument("--limit", type=int, metavar="N", help="use a seeded sample of this size")
    evaluate.add_argument("--by-label", action="store_true", help="show each label's figures")
    evaluate.add_argument(
        "--coverage",
        action="store_true",
        help="show the share answered and the error, for some values of --max-error",
    )
    evaluate.add_argument(
        "--fail-under",
        action=ByOutput,
        metavar="SCORE",
        help="exit with 1 below this, such as 0.9; OUTPUT=SCORE is for one output",
    )
    evaluate.add_argument(
        "--against", metavar="MODEL", help="compare with this model, and list the changed answers"
    )
    add_reading_flags(evaluate, labelled=True)
    for parser in (predict, evaluate):
        parser.add_argument("--k", "-k", type=int, metavar="N", help="the number of neighbours")


def _rows(arguments: argparse.Namespace, schema: "Schema") -> Iterable["InputRow"]:
    from nearfit.formats.readers import ReadOptions, read_inputs

    values = arguments.input
    if not values:
        for file in arguments.files:
            if " " in file and not os.path.exists(file):  # noqa: PTH110  It takes any length.
                raise InputError(
                    f"There is no file {showing.brief(file)!r}. Give a text with --input."
                )
        options = ReadOptions(**reading_options(arguments))
        return (
            row for file in arguments.files or ["-"] for row in read_inputs(file, schema, options)
        )
    if arguments.files:
        raise InputError("Give a file or --input, not both.")
    if schema.kind == "pair":
        if len(values) % 2:
            raise InputError("This model takes pairs of texts. Give --input twice for each pair.")
        values = list(zip(values[::2], values[1::2], strict=True))
    return read_inputs(_records(values, schema) if schema.fields else values, schema)


def _records(given: Iterable[str], schema: "Schema") -> list[dict[str, Any]]:
    """A field that is given again begins the next record."""
    from nearfit.formats.readers.cells import as_list
    from nearfit.formats.readers.names import fold
    from nearfit.formats.readers.table import brief, listing

    records, begun = list[dict[str, Any]](), dict[str, Any]()
    names = {fold(name): name for name in schema.input_columns}
    for text in given:
        name, sign, value = text.partition("=")
        name = name if name in schema.input_columns else names.get(fold(name), "")
        if isinstance(whole := as_list(text), dict):
            records, begun = [*records, whole], {}
        elif not (sign and name):
            raise InputError(
                f"--input is {brief(text)}, but this model takes records. Give --input FIELD=VALUE "
                f"for any of {listing(schema.input_columns, 40)}, or a JSON object of them."
            )
        elif begun and name not in begun:
            begun[name] = value
        else:
            records.append(begun := {name: value})
    return records


def _counting(
    pairs: Iterable[tuple["InputRow", "Prediction"]], unsure: Counter[bool]
) -> Iterator[tuple["InputRow", "Prediction"]]:
    from nearfit.api.teaching.answering import is_unsure

    for row, answer in pairs:
        unsure[is_unsure(answer)] += 1
        yield row, answer


def _predict(arguments: argparse.Namespace) -> None:
    from nearfit.api import bulk
    from nearfit.api.handle import ModelHandle
    from nearfit.api.teaching.answering import taught_rows, teaching
    from nearfit.formats.readers.containers.textfile import is_pipe
    from nearfit.formats.writers import write_answers
    from nearfit.store.folder import Folder

    handle, for_eyes = (
        ModelHandle(Folder(Path(arguments.model))),
        not (arguments.json or arguments.output),
    )
    evidence = (3 if for_eyes else 5) if arguments.evidence is None else arguments.evidence
    plan = Plan(
        arguments.method,
        arguments.k,
        evidence=evidence,
        idf=arguments.idf,
        top_labels=arguments.top_labels,
        **error_rates(arguments.max_error),
        **scope(arguments.where, arguments.labels),
    )
    if arguments.teacher is not None and (arguments.budget or arguments.ray is not None):
        raise InputError("A teacher takes no --budget or --ray. Leave one of them out.")
    handle, plan = handle.resolve(plan)
    taught = teaching(handle, plan=plan, **teacher_options(arguments))
    job = handle, _rows(arguments, handle.schema), plan, seconds(arguments.budget)
    files = () if arguments.input or arguments.output else arguments.files or ["-"]
    if taught:
        pairs = summed_up(taught, taught_rows(taught, job[1], plan, any(map(is_pipe, files))))
    elif arguments.ray is None:
        pairs = bulk.answered(*job, piped=any(map(is_pipe, files)))
    elif Path(arguments.ray).is_file():
        raise InputError(f"--ray took the file {arguments.ray} as its address. Put files first.")
    else:
        from nearfit.api import cluster

        pairs = cluster.answered(*job, arguments.ray or cluster.LOCAL)
    if arguments.output:
        extra = plan.extra_columns(bool(taught), bool(handle.store().labels.read().taxonomy))
        unsure: Counter[bool] = Counter()
        write_answers(arguments.output, handle.schema, _counting(pairs, unsure), extra)
        marked = f", {unsure[True]:,} of them marked unsure" * bool(unsure[True])
        log.info(
            "Wrote %s to %s%s.", showing.counted(unsure.total(), "row"), arguments.output, marked
        )
        return
    for row, answer in pairs:
        if arguments.json:
            print_json(answer.to_dict())
        else:
            print(showing.prediction_text(row.input, answer))
        sys.stdout.flush()


def _eval(arguments: argparse.Namespace) -> None:
    methods = [name.strip() for name in arguments.methods.split(",") if name.strip()]
    model = open_model(arguments)
    if arguments.coverage and (set(methods) == {"vote"} or _gives_only_scores(model.info())):
        raise InputError("--coverage is not for scores, nor for the method vote. Leave it out.")
    result = model.evaluate(
        arguments.test,
        methods=methods,
        limit=arguments.limit,
        k=arguments.k,
        where=arguments.where,
        against=arguments.against,
        fail_under=arguments.fail_under,
        **reading_options(arguments),
    )
    for output, part in by_output(result).items():
        if not part.get("passed", True):
            arguments.status = 1
            log.info("%s", showing.failure_line(part, output))
    if arguments.json:
        print_json(result)
        return
    for place, (output, part) in enumerate(by_output(result).items()):
        print("\n" * bool(place) + showing.output_prefix(output), end="")
        _show_evaluation(part, arguments)


def _gives_only_scores(info: Mapping[str, Any]) -> bool:
    return all(part["task"] == "score" for part in by_output(info).values())


def _show_evaluation(result: Mapping[str, Any], arguments: argparse.Namespace) -> None:
    print(showing.evaluation_text(result, arguments.by_label))
    for method, row in result["methods"].items() if arguments.coverage else ():
        if "coverage" in row:
            print(f"\n{_coverage_text(method, row['coverage'])}")
    if "against" in result:
        print(f"\n{showing.comparison_table(result, arguments.against)}\n")
        print(history.changed_answers_text(result["against"]["changed"]))


def _coverage_text(method: str, curve: Iterable[Mapping[str, Any]]) -> str:
    rows = [(f"{method}, --max-error", "answered", "wrong among them")]
    for point in curve:
        error = "-" if point["error"] is None else f"{point['error']:.1%}"
        rows.append((str(point["max_error"]), f"{point['answered']:.1%}", error))
    return showing.table(rows)
