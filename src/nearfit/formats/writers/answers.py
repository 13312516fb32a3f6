"""Write answers beside the user's own columns."""

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from nearfit.core.predictions import Pick, Prediction
from nearfit.core.records import Picture, Record, Schema, input_json
from nearfit.formats.readers.cells import plain
from nearfit.formats.readers.inputs import InputRow
from nearfit.formats.readers.names import INPUT_FIELDS, RECORD
from nearfit.formats.writers import sinks


def write_answers(
    path: str | os.PathLike[str],
    schema: Schema,
    pairs: Iterable[tuple[InputRow, Prediction]],
    extra: Sequence[str] = (),
) -> None:
    """Write one row for each input, in order. Memory does not grow with their number.

    `extra` names the answers' attributes that a table has besides the usual ones.
    """
    path = Path(path)
    name = sinks.output_format(path, ("csv", "tsv", "xlsx", "jsonl", "json", "conll"))
    with sinks.drafting(path) as draft:
        if name == "jsonl":
            sinks.write_jsonl(draft, (_record(row, answer) for row, answer in pairs))
        elif name == "json":
            sinks.write_json(draft, (_label_studio_task(schema, *pair) for pair in pairs))
        elif name == "conll":
            texts = ((str(row.input), answer.target, row.tokenized) for row, answer in pairs)
            sinks.write_conll(draft, schema, texts)
        else:
            sinks.write_grid(draft, name, _table(schema, pairs, extra))


def write_picks(
    path: str | os.PathLike[str], schema: Schema, pairs: Iterable[tuple[InputRow, Pick]], pool: Path
) -> None:
    """An image's path is made to start from the new file's folder, where `add` will look."""
    folder = pool if pool.is_dir() else pool.parent

    def with_reason(row: InputRow, pick: Pick) -> InputRow:
        cells = _user_cells(row)
        if isinstance(row.input, Picture) and (folder / (name := row.input.name)).is_file():
            moved = Path(os.path.relpath(folder / name, Path(path).parent)).as_posix()
            cells = {key: moved if cell == name else cell for key, cell in cells.items()}
        cells |= {_free(name, cells): getattr(pick, name) for name in ("reason", "stands_for")}
        return replace(row, columns=cells)

    write_answers(path, schema, ((with_reason(row, pick), pick.guess) for row, pick in pairs))


def _user_cells(row: InputRow) -> dict[str, Any]:
    return {k: v.name if isinstance(v, Picture) else plain(v) for k, v in row.columns.items()}


def _free(name: str, taken: Mapping[str, object]) -> str:
    """Name a new column so that it hides none of the user's."""
    while name in taken:
        name = f"new_{name}"
    return name


def _record(row: InputRow, answer: Prediction) -> dict[str, Any]:
    return _user_cells(row) | {_free("prediction", row.columns): answer.to_dict()}


def _label_studio_task(schema: Schema, row: InputRow, answer: Prediction) -> dict[str, Any]:
    """Give a pre-annotation for a control that is named `label`, or as each output is."""
    data = input_json(row.input)
    if isinstance(row.input, Record):  # Label Studio wants every key in every task.
        data = {field.name: row.input.get(field.name, "") for field in schema.fields}
    shown = next((field.name for field in schema.fields if field.kind == "text"), next(iter(data)))
    values = ((name, *v) for name in schema.outputs for v in _results(answer.of_output(name)))
    results = [
        {"id": f"r{number}", "from_name": name or "label", "to_name": shown}
        | {"type": kind, "value": value, **_scored(score)}
        for number, (name, kind, value, score) in enumerate(values)
    ]
    prediction = {"model_version": "nearfit", "result": results, **_scored(answer.score)}
    cells = _user_cells(row)
    if schema.fields:
        cells = {name: cell for name, cell in cells.items() if name not in (*data, RECORD)}
    cells = {_free(name, data): cell for name, cell in cells.items() if data.get(name) != cell}
    return {"data": data | cells, "predictions": [] if answer.no_answer else [prediction]}


def _results(answer: Prediction) -> Iterator[tuple[str, dict[str, Any], float | None]]:
    if answer.no_answer:
        return
    for e in answer.entities:
        span = {"start": e.start, "end": e.end, "text": e.text, "labels": [e.label]}
        yield "labels", span, e.score
    if answer.value is not None:
        yield "number", {"number": answer.value}, None
    if answer.label or answer.labels:
        yield "choices", {"choices": [*answer.labels] or [answer.label]}, answer.score


def _scored(score: float | None) -> dict[str, float]:
    return {} if score is None else {"score": score}


def _table(
    schema: Schema, pairs: Iterable[tuple[InputRow, Prediction]], extra: Sequence[str]
) -> Iterator[list[Any]]:
    added, columns = Prediction.empty(schema).cells(extra), dict[str, None]()
    separators = {name: schema.of_output(name).label_separator for name in schema.outputs}
    # The rows wait on disk, since the last of them may still bring a new column.
    with TemporaryFile("w+", encoding="ascii") as waiting:
        for row, answer in pairs:
            columns |= dict.fromkeys(row.columns)
            cells = []
            for name, separator in separators.items():
                first, *rest = (own := answer.of_output(name)).cells(extra).values()
                if separator and own.task == "multilabel":
                    first = separator.join(own.labels)
                cells += [first, *rest]
            print(json.dumps([_user_cells(row), cells]), file=waiting)
        waiting.seek(0)
        inputs = schema.input_columns if schema.fields else INPUT_FIELDS[schema.kind]
        yield [*(columns or inputs), *(_free(name, columns) for name in added)]
        for given, cells in map(json.loads, waiting):
            yield [*map(given.get, columns), *cells]
