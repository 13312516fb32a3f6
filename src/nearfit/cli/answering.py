"""`nearfit predict` and `eval`."""

import argparse
import logging
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nearfit.cli import history, showing
from nearfit.cli.options import Commands, Conditions, model_command, open_model, print_json
from nearfit.cli.reading import add_reading_flags, reading_options
from nearfit.cli.teaching import add_teacher_flags, summed_up, teacher_options
from nearfit.core.errors import InputError
from nearfit.core.plan import METHODS, Plan, scope, seconds

if TYPE_CHECKING:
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
        help="a text, an image's path or a vector's numbers; two in a row make a pair",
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
        type=float,
        metavar="SHARE",
        help='say "none of these", or ask the teacher, to keep wrong answers below this share',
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
        "--fail-under", type=float, metavar="SCORE", help="exit with 1 below this, such as 0.9"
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
    return read_inputs(values, schema)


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
        max_error=arguments.max_error,
        idf=arguments.idf,
        top_labels=arguments.top_labels,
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
        write_answers(
            arguments.output,
            handle.schema,
            pairs,
            plan.extra_columns(bool(taught), bool(handle.store().labels.read().taxonomy)),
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
    if arguments.coverage and (model.info()["task"] == "score" or set(methods) == {"vote"}):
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
    if not result.get("passed", True):
        arguments.status = 1
        log.info("%s", showing.failure_line(result))
    if arguments.json:
        print_json(result)
        return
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
