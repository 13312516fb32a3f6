"""Label Studio's exports: full JSON, with each task's annotations, and the flat ones."""

import re
from collections.abc import Mapping
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.records import EmptyCell
from nearfit.formats.readers.cells import as_items, mark
from nearfit.formats.readers.columns import choose_columns
from nearfit.formats.readers.names import INPUT_NAMES, LABEL_NAMES, asked_labels, fold
from nearfit.formats.readers.table import Cells, Fault, Request, Row, Table, brief, listing
from nearfit.formats.readers.tenants import TenantReader

_WHAT, _UNDONE = "a Label Studio task", "with no annotation"
_NAMES, _NUMBERS = ("labels", "choices", "taxonomy"), ("rating", "number")
_RECORD_KEEPING = {"id", "annotation_id", "annotator", "created_at", "updated_at", "lead_time"}
_ADDRESS = re.compile(
    r"(/data/(upload|local-files)/|/tasks/\d+/|(s3|gs|azure-blob)://).*|https?://\S+"
)


def convert(table: Table, request: Request) -> None:
    first = table.peek(1)[0].cells
    if isinstance(first.get("data"), Mapping) and {"annotations", "predictions"} & first.keys():
        _from_full(table, request)
    elif request.labelled and {"annotation_id", "annotator"} <= set(table.columns):
        _from_flat(table, request)
    else:
        return
    if table.peek(1) and not request.options.inputs and request.labelled:
        _refuse_addresses(table, request)


def _refuse_addresses(table: Table, request: Request) -> None:
    """With valueType="url", a task holds where its text is, and the export does not say so."""
    layout = choose_columns(table, request)
    for column in layout.inputs if layout.kind in ("text", "pair") else ():
        if all(_ADDRESS.fullmatch(str(row.cells.get(column))) for row in table.rows):
            place, cells, _ = table.peek(1)[0]
            raise InputError(
                f"{place}: {brief(cells[column])} is the address of a text, which is not fetched. "
                f"Put each text in its place, or pass --text {column!r} to take the addresses."
            )


def _from_full(table: Table, request: Request) -> None:
    """Give each task's data as columns, and one more column for each control that was used."""
    table.fill("data", lambda task: {"id": task.get("id"), **task["data"]}, _WHAT)
    table.fill("answers", lambda task: _answers(task) if request.labelled else {}, _WHAT)
    table.leave_out(lambda row: row.cells["answers"] is None and _UNDONE)
    answered = [item for row in table.rows for item in row.cells["answers"].items()]
    several = len(dict(answered)) > 1 or request.several
    # A text with no entity has no result at all.
    empty: dict[str, Any] = {
        control: EmptyCell() if request.several else []
        for control, answer in answered
        if isinstance(answer, list)
    }
    rows = []
    for place, task, _ in table.rows:
        data, answers = task["data"], empty | task["answers"]
        if several:  # Labels that came with the data must not pass for an annotation.
            data = {"_data_" * (fold(k) in LABEL_NAMES) + k: cell for k, cell in data.items()}
        elif request.labelled:
            answers = {"label": next(iter(answers.values()), [])}
        rows.append(Row(place, data | answers))
    table.set_rows(rows)
    # Beside the spans that a Labels control marks, those of other controls only describe them.
    kinds = {c: {s["kind"] for s in _spans(table, c)} for c in dict(answered) if several}
    marking = [c for c in kinds if "labels" in kinds[c]] or [c for c in kinds if kinds[c]]
    wanted = request.task == "entities" or all(kinds.values())
    if wanted and len(marking) == 1 and not {*asked_labels(request)} & {*kinds}:
        table.suggest(marking[0], request)


def _from_flat(table: Table, request: Request) -> None:
    """There is a row for each annotation, and a column for each control and each field of data."""
    undone = [row.cells for row in table.rows if not mark(row.cells.get("annotation_id"))]
    table.leave_out(lambda row: not mark(row.cells.get("annotation_id")) and _UNDONE)
    for column in table.columns:  # A text with no entity has no such field at all.
        table.fill(column, lambda cells: _unwrapped(cells.get(column)), _WHAT)  # noqa: B023
    table.ignored = _RECORD_KEEPING
    tenants = TenantReader(table, request)
    recalled = {*asked_labels(request)} & {*table.columns} - {"label"}
    if not (request.options.label or recalled or table.label_column or request.several):
        table.label_column = _control(table, undone, request, tenants.column)
    if not table.rows:
        return
    layout, tasks = choose_columns(table, request), dict[str, Row]()
    for row in table.rows:
        inputs = [*map(row.cells.get, layout.inputs)]
        task = str([tenants.name(row), row.cells.get("id", row.place), inputs])
        first = tasks.setdefault(task, row)
        if any(first.cells[column] != row.cells[column] for column in layout.labels):
            raise InputError(
                f"{row.place}: the annotation disagrees with the one at {first.place}. Keep one, "
                "or make one ground truth and export as JSON."
            )
    table.rows = list(tasks.values())


def _spans(table: Table, column: str) -> list[Cells]:
    parts = (part for row in table.rows for part in as_items(row.cells.get(column)))
    return [part for part in parts if isinstance(part, dict) and "start" in part]


def _control(table: Table, undone: list[Cells], request: Request, tenant: str | None) -> str | None:
    """Tell the annotation from the columns that were imported with the text."""
    columns = [column for column in table.columns if column != tenant]
    if "id" in columns and columns != sorted(columns):  # JSON-MIN has the data before the id.
        columns = columns[columns.index("id") :]
    columns = [c for c in columns if c not in _RECORD_KEEPING and fold(c) not in INPUT_NAMES]
    columns = [c for c in columns if not any(mark(cells.get(c)) for cells in undone)]
    values = {c: {mark(row.cells[c]) for row in table.rows} - {""} for c in columns}
    old, marking = values.get("label", set()), [c for c in columns if _spans(table, c)]
    rivals = [c for c in columns if fold(c) in {*LABEL_NAMES, "choice"} or values[c] & old]
    rivals = marking if request.task == "entities" else [*dict.fromkeys(rivals + marking)]
    if len(rivals) > 1:
        cause = f"{table.name}: the annotation could be in any of {listing(rivals)}"
        raise InputError(f"{cause}. Choose with --label, or export as JSON.")
    if rivals and rivals == marking:
        return rivals[0]
    return columns[0] if len(columns) == 1 and "label" in table.columns else None


def _unwrapped(cell: object) -> Any:
    values = as_items(cell)
    if values and all(isinstance(value, dict) and _kind(value) for value in values):
        return _results([{"value": value} for value in values]).get("label")
    return cell


def _kind(value: Cells) -> str | None:
    return next((kind for kind in (*_NAMES, *_NUMBERS) if kind in value), None)


def _answers(task: Cells) -> dict[str, Any] | None:
    done = [n for n in task.get("annotations", ()) if n.get("last_action") != "rejected"]
    done = [note for note in done if not (note.get("was_cancelled") or note.get("skipped"))]
    done = [note for note in done if note.get("ground_truth")] or done
    answers = [_results(note["result"]) for note in done]
    if any(other != answers[0] for other in answers[1:]):
        raise Fault(f"its {len(answers)} annotations disagree. Keep one, or make one ground truth.")
    return answers[0] if answers else None


def _results(results: list[dict[str, Any]]) -> dict[str, Any]:
    """Give each control's answer: names, a number, or spans if it is about regions of the text."""
    answers: dict[str, Any] = {}
    for result in results:
        control, value = str(result.get("from_name", "label")), result.get("value", {})
        kind, of_region = _kind(value), "start" in value
        if kind in _NAMES and (of_region or kind != "labels"):
            names = sorted(map("/".join, value[kind]) if kind == "taxonomy" else value[kind])
            if of_region:
                span = {key: value.get(key) for key in ("start", "end", "text")} | {"kind": kind}
                spans = answers.setdefault(control, [])
                spans += [span | {"label": name} for name in names]
                spans.sort(key=lambda span: (span["start"], span["end"]))
            else:
                answers[control] = names
        elif kind in _NUMBERS:
            answers |= {} if of_region else {control: float(value[kind])}
        elif result.get("type") not in ("relation", "textarea"):
            raise Fault(f"a result of type {result.get('type')!r} cannot be learned. Remove it.")
    return answers
