"""Prodigy: a question about an input in each row, and the `answer` that it got."""

import re
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.records import Task
from nearfit.formats.readers.cells import as_items, mark
from nearfit.formats.readers.names import PARTIAL, asked_labels
from nearfit.formats.readers.table import Cells, Request, Row, Table, grouped, is_blank
from nearfit.formats.readers.tenants import TenantReader

_REASONS = {"accept": "", "reject": "rejected", "ignore": "ignored", "": "unanswered"}
_STARTED = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")
_WHAT, _REDONE = "a Prodigy task", "answered again in a later row"
_TENANT = "_nearfit_tenant"  # The same question is another one for another customer.


def convert(table: Table, request: Request) -> None:
    fields = [name for name in ("accept", "label", "spans", "tokens") if name in table.columns]
    if not (request.labelled and fields and "answer" in table.columns):
        return
    answers = {_answer(row) for row in table.rows}
    if not (any(answers) and answers <= _REASONS.keys()):
        return
    if "answer" in asked_labels(request):  # Accepted and rejected are then the two classes.
        return table.leave_out(lambda row: _answer(row) == "ignore" and "ignored")
    table.fill(_TENANT, TenantReader(table, request).read, _WHAT)
    table.columns = table.columns[:-1]
    answered = [row for row in table.rows if _answer(row) in ("accept", "reject")]
    _refuse_disagreement(answered)
    latest = {_question(row): row for row in answered}
    table.leave_out(lambda r: _REASONS[_answer(r)] or (latest[_question(r)] is not r and _REDONE))
    views = {str(row.cells.get("_view_id")) for row in table.rows}
    of_spans = request.task == "entities" or views <= {"ner", "ner_manual", "spans_manual"}
    column = "spans" if of_spans or fields[0] == "tokens" else fields[0]
    table.fill(column, lambda cells: _accepted(cells, column), _WHAT)
    # Each yes to a question about one input adds a label, or a span, to one example.
    by_input = grouped(table.rows, lambda row: _question(row)[0])
    table.rows = [_merged(rows, column) for rows in by_input.values()]
    table.columns += (PARTIAL,) * (column == "spans" and PARTIAL not in table.columns)
    several = any("multiple" in str(row.cells.get("config")) for row in table.rows)
    task: Task | None = "entities" if column == "spans" else "multilabel" if several else None
    table.suggest(column, request, task)


def _refuse_disagreement(answered: list[Row]) -> None:
    """A later answer corrects one's own. A session with no name has its start for an id."""
    latest = {(_question(row), _STARTED.sub("", _annotator(row))): row for row in answered}
    first: dict[tuple[str, str], Row] = {}
    for (question, _), row in latest.items():
        if _verdict(other := first.setdefault(question, row)) != _verdict(row):
            cause = f"{_annotator(row)!r} disagrees with {_annotator(other)!r} at {other.place}"
            raise InputError(f"{row.place}: {cause}. Keep one answer, as with `prodigy review`.")


def _annotator(row: Row) -> str:
    return mark(row.cells.get("_annotator_id") or row.cells.get("_session_id"))


def _verdict(row: Row) -> tuple[str, set[str], set[str]]:
    spans = (s for s in as_items(row.cells.get("spans")) if isinstance(s, dict))
    marked = {str([span.get(key) for key in ("start", "end", "label")]) for span in spans}
    return _answer(row), {*map(str, as_items(row.cells.get("accept")))}, marked


def _answer(row: Row) -> str:
    return "" if is_blank(answer := row.cells.get("answer")) else str(answer)


def _is_binary(cells: Cells) -> bool:
    """A yes to one suggested span says nothing of the text's other words."""
    return mark(cells.get("_view_id")) == "ner" or mark(cells.get("_is_binary")) == "1"


def _question(row: Row) -> tuple[str, str]:
    cells = row.cells
    asked = cells.get("label"), cells.get("options"), _is_binary(cells) and cells.get("spans")
    given = cells.get("_input_hash"), cells.get("text", row.place), cells.get("text_pair")
    return str((cells[_TENANT], given)), str(asked)


def _accepted(cells: Cells, column: str) -> list[Any]:
    items = as_items(cells.get(column))
    if column == "spans":  # A span may have an answer of its own.
        return [s for s in items if "answer" not in s or s["answer"] in ("accept", None)]
    options = [option for option in as_items(cells.get("options")) if isinstance(option, dict)]
    names = {o["id"]: o.get("text") for o in options if not isinstance(o["id"], str)}
    return [names.get(label) or label for label in items]


def _merged(rows: list[Row], column: str) -> Row:
    parts = [*{str(part): part for row in rows for part in row.cells[column]}.values()]
    target = parts[0] if column == "label" and len(parts) == 1 else parts  # It may be a score.
    partial = all(_is_binary(row.cells) for row in rows)
    return Row(rows[0].place, {PARTIAL: partial, **rows[0].cells, column: target})
