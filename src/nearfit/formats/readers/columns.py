"""Decide which columns hold the input, the label, the user's id and the metadata."""

from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain
from statistics import mean
from typing import Any

from nearfit.core.errors import InputError
from nearfit.core.records import TARGET_FIELDS, TIME, Kind
from nearfit.formats.readers import names
from nearfit.formats.readers.cells import as_list, is_number
from nearfit.formats.readers.exports import FIELDS, exported, stated_kinds
from nearfit.formats.readers.fields import with_kinds
from nearfit.formats.readers.images import is_image, names_image
from nearfit.formats.readers.names import OUTPUTS, RECORD, by_fold, find_columns, fold, only_column
from nearfit.formats.readers.options import Column, as_columns
from nearfit.formats.readers.parts import find_parts
from nearfit.formats.readers.table import Layout, Part, Request, Table, is_blank, is_list, listing
from nearfit.formats.readers.tenants import TenantReader

_FLAGS = {"text": "--text", "pair": "--text twice", "image": "--image", "vector": "--vector"}
_FLAGS["record"] = "--field"


def choose_columns(table: Table, request: Request) -> Layout:
    """Take what the user named, then what the model remembers, then the only sensible reading."""
    options, schema = request.options, request.schema
    if options.time is not None and schema and not schema.time_column:
        raise InputError(
            "--time is for a model that was fitted with it, and this one was not. Fit it again "
            "with --time, or keep the column with --meta."
        )
    export, tenant = exported(table.columns), TenantReader(table, request).column
    fields = with_kinds(table, request, find_parts(table, request, RECORD))
    targets = find_parts(table, request, OUTPUTS) if request.labelled else {}
    nested = export and (export.kind == "record" or export.task == "several")
    if not (layout := export) or nested or fields or targets or _overruled(layout, table, request):
        layout = _Chooser(table, request, tenant, fields, targets).layout()
    same_input = export and (layout.inputs == export.inputs or export.kind == "record")
    if export and same_input and (layout.label == export.label or export.task == "several"):
        task = export.task if layout.label == export.label else _task_of(table, layout.label)
        task = None if task == "several" and not targets else task
        layout = layout._replace(task=task, time=layout.time or export.time)
    if tenant in (*layout.inputs, *layout.labels, *table.gathered):
        cause = f"column {tenant!r} names the customer, so it cannot be the input or the label"
        raise InputError(f"{table.name}: {cause}. Name another with --tenant, --text or --label.")
    if schema and layout.kind != schema.kind:
        cause = f"gives {layout.kind} inputs, but the model takes {schema.kind} inputs"
        raise InputError(f"{table.name} {cause}. Name their columns with {_FLAGS[schema.kind]}.")
    return layout


def _task_of(table: Table, output: str) -> Any:
    return stated_kinds(table, OUTPUTS).get(output)


def _columns(parts: Mapping[str, Part]) -> tuple[str, ...]:
    return tuple(part.column for part in parts.values() if part.column)


def _overruled(export: Layout, table: Table, request: Request) -> bool:
    """Say whether the user, or the model, asks for other columns of an export than its own."""
    options, schema = request.options, request.schema
    added = {fold(c) for c in table.columns} - FIELDS.keys()
    asked = names.asked_names(request).union(map(fold, schema.meta_columns if schema else ()))
    inputs = options.inputs in ((), export.inputs) and options.time in (None, export.time)
    label = as_columns(options.label) in ((), (export.label,))
    return bool(added & asked) or not (inputs and label)


class _Chooser:
    def __init__(
        self,
        table: Table,
        request: Request,
        tenant: str | None,
        fields: Mapping[str, Part],
        targets: Mapping[str, Part],
    ) -> None:
        self.fields, self.targets = fields, targets
        self.table, self.options, self.schema = table, request.options, request.schema
        self.labelled, self.kind = request.labelled, self.schema.kind if self.schema else None
        self.task, self.sample = request.task, table.peek(200 if request.labelled else 1)
        self.free, self.by_fold = dict.fromkeys(table.columns), by_fold(table.columns)
        if table.columns[:1] == ("1",) and table.columns[1:2] not in ((), ("2",)):
            del self.free["1"]  # a frame's index, which is saved with no name
        remembered = self.schema.tenant_column if self.schema else None
        for column in (tenant, *(self._called([fold(remembered)]) if remembered else ())):
            self.free.pop(column or "", None)

    def layout(self) -> Layout:
        table, options, schema = self.table, self.options, self.schema
        spare = not self.labelled  # Labels are then only set aside, so their name may repeat.
        if self.fields:
            inputs = self._keep(_columns(self.fields)) or (RECORD,)
        else:
            inputs = self._take([table.input_column] if table.input_column else options.inputs)
        if self.targets:
            label = (OUTPUTS, *self._keep(_columns(self.targets)))
        else:
            label = self._take(as_columns(table.label_column or options.label))
        if both := [column for column in inputs if column in label[bool(self.targets) :]]:
            raise InputError(f"{table.name}: column {both[0]!r} cannot be both input and label.")
        key, meta = self._take(as_columns(options.id)), self._take(as_columns(options.meta))
        time = self._take(as_columns(options.time))
        if schema:
            inputs = inputs or self._take(self._recalled(schema.input_columns, self.free))
            if not label and (inputs or len(self.free) > 1):
                label = self._take(self._recalled(schema.label_column, self.free), spare=spare)
            key = key or self._take(self._recalled(schema.key_column, table.columns))
            if schema.time_column and self.labelled:
                time = time or self._take(self._recalled(schema.time_column, table.columns))
                time = time or self._take(self._called([TIME]))
            kept = (m for m in schema.meta_columns if m != schema.tenant_column)
            meta = meta or self._take(m for m in kept if fold(m) in self.by_fold)
        if self.labelled:
            key, meta = key or self._default("key"), meta or self._default("meta")
        inputs = inputs or self._take(self._named_inputs())
        label = label or self._take(self._named_label(), spare=spare)
        if self.task == "entities" and not inputs + label and {"name", "type"} <= {*self.by_fold}:
            inputs, label = self._take(["name"]), self._take(["type"])
        inputs = inputs or self._take(self._other_inputs(label_found=bool(label)))
        if not self.labelled:
            return Layout(self._kind(inputs, None), inputs, fields=self.fields)
        label = label or self._take(self._other_label())
        kind = self._kind(inputs, label[0])
        roles = label[0], next(iter(key), None), meta, next(iter(time), None)
        return Layout(kind, inputs, *roles, fields=self.fields, targets=self.targets)

    def _keep(self, columns: tuple[str, ...]) -> tuple[str, ...]:
        for column in columns:
            self.free.pop(column, None)
        return columns

    def _take(self, wanted: Iterable[Column], *, spare: bool = False) -> tuple[str, ...]:
        groups = [find_columns(self.table, column) for column in wanted]
        self._keep(tuple(chain(*groups)))
        return tuple(g[0] if spare else only_column(self.table, g, "its number") for g in groups)

    def _default(self, name: str) -> tuple[str, ...]:
        called = self._called([name])
        return self._take([name] if name in called else called[:1])

    def _recalled(self, remembered: object, pool: Container[str]) -> tuple[Column, ...]:
        """Give the model's columns if all are among these."""
        matches = (self.by_fold.get(fold(column), ()) for column in as_columns(remembered))
        return (
            as_columns(remembered)
            if all(any(c in pool for c in group) for group in matches)
            else ()
        )

    def _called(self, group: Iterable[str]) -> list[str]:
        return [c for name in group for c in self.by_fold.get(name, ()) if c in self.free]

    def _named_inputs(self) -> Sequence[str]:
        kind = self.kind
        for pair in names.PAIRS if kind in (None, "pair") else ():
            if all(self._called([name]) for name in pair):
                return [only_column(self.table, self._called([name]), "--text") for name in pair]
        groups = list(names.INPUTS)
        if any(self._holds_tags(column) for column in self._called(("nertags", "tags", "labels"))):
            groups.insert(0, groups[1])  # Tags belong to the tokens, even beside a text.
        for group in groups:
            if columns := self._called(name for name in group if kind in (None, group[name])):
                return [
                    only_column(
                        self.table, columns, _FLAGS[kind] if kind else "--text, --image or --vector"
                    )
                ]
        return ()

    def _named_label(self) -> Sequence[str]:
        for group in ([TARGET_FIELDS[self.task]] if self.task else [], *names.LABELS):
            if columns := self._called(group):
                return [only_column(self.table, columns, "--label")] if self.labelled else columns
        return ()

    def _others(self) -> list[str]:
        """Give the columns with no role yet, less ids, row numbers and empty ones."""
        idle = (*names.IDS, names.PARTIAL) if self.task == "entities" else names.IDS
        others = [c for c in self.free if fold(c) not in idle and c not in self.table.ignored]
        return [*filter(self._values, others)] if len(others) > 1 and self.labelled else others

    def _other_inputs(self, *, label_found: bool) -> Sequence[str]:
        others, kind = self._others(), self.kind
        if self.labelled and not label_found:
            if len(others) == 2 and kind != "pair" and (column := self._input_of_two(others)):
                return [column]
        elif len(others) == (2 if kind == "pair" else 1) or (
            kind in (None, "vector") and others and all(map(self._holds_numbers, others))
        ):
            return others
        flags = _FLAGS[kind] if kind else "--text (twice for a pair), --image or --vector"
        flags += ", or each of a record's with --field" * (not kind)
        also = ", and the label's with --label" * (self.labelled and not label_found)
        raise self._undecided("input", f"Name it with {flags}{also}.")

    def _input_of_two(self, columns: list[str]) -> str | None:
        """Tell a text from its label: it is no number, repeats less, and has more words."""
        cells = {column: self._values(column) for column in columns}
        parsed = (as_list(value) for column in columns for value in cells[column])
        if not any(is_list(value) or isinstance(value, Mapping) for value in parsed):
            signs = (
                {c: not self._holds_numbers(c) for c in columns},
                {c: len(set(map(str, cells[c]))) for c in columns},
                {c: mean([len(str(v).split()) for v in cells[c]] or [0]) // 3 for c in columns},
            )
            for sign in signs:
                less, more = sorted(columns, key=sign.__getitem__)
                if sign[more] > 2 * sign[less]:
                    return more
        return "1" if columns == ["1", "2"] and not self._holds_numbers("1") else None

    def _other_label(self) -> Sequence[str]:
        if len(others := self._others()) != 1:
            advice = "Name it with --label." if others else "Each input needs a label beside it."
            if others and all(map(self._holds_numbers, others)):
                advice += " If each label has a column of 0 and 1, pass --task multilabel."
            raise self._undecided("label", advice)
        return others

    def _undecided(self, role: str, advice: str) -> InputError:
        if len(self.table.columns) == 1 and not self.table.input_column:
            advice += " If the file has more columns, check --delimiter and --format."
        cause = f"holds the {role}; the columns are {listing(self.table.columns, 40)}"
        return InputError(f"{self.table.name}: cannot tell which column {cause}. {advice}")

    def _values(self, column: str) -> list[Any]:
        return [row.cells[column] for row in self.sample if not is_blank(row.cells.get(column))]

    def _holds_numbers(self, column: str) -> bool:
        """Most is enough, so that the odd bad cell is refused by its line."""
        values = self._values(column)
        return 2 * sum(map(is_number, values)) > len(values)

    def _holds_tags(self, column: str | None) -> bool:
        values = [as_list(value) for value in self._values(column)] if column else []
        return any(is_list(value) and any(str(tag) == "O" for tag in value) for value in values)

    def _kind(self, inputs: tuple[str, ...], label: str | None) -> Kind:
        options = self.options
        if self.fields:
            one_text = [part.kind for part in self.fields.values()] == ["text"]
            return "text" if one_text and not self.schema else "record"
        if options.text:
            return "pair" if len(inputs) == 2 else "text"
        if options.inputs:
            return "vector" if options.vector else "image"
        if self.schema:
            return "image" if self.table.input_column == "image" else self.schema.kind
        if len(inputs) > 1:
            return "vector" if all(map(self._holds_numbers, inputs)) else "pair"
        values = self._values(inputs[0])
        named = next((g[fold(inputs[0])] for g in names.INPUTS if fold(inputs[0]) in g), None)
        if named or not values:
            return named or "text"
        if all(is_image(v) or names_image(v) or getattr(v, "ndim", 0) > 1 for v in values):
            return "image"
        if not is_list(first := as_list(values[0])):
            return "text"
        if not any(isinstance(part, str) for part in first):
            return "vector"
        return "text" if self._holds_tags(label) or options.task == "entities" else "pair"
