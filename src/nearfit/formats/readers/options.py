"""What the user says about a file, where it cannot be inferred."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeAlias, get_args

from nearfit.core.errors import InputError, check_choice
from nearfit.core.limits import MAX_FIELDS, MAX_OUTPUTS
from nearfit.core.records import Field, FieldKind, Schema, TargetColumn, Task

Column: TypeAlias = str | int  # a name, or a number from 1
# Columns, each alone or as COL:KIND; or a dictionary of them and their kinds.
Parts: TypeAlias = Column | Sequence[Column] | Mapping[Any, str | None]

FORMATS = "csv tsv jsonl json yaml xlsx parquet conll fasttext label-first lines zip npy".split()  # noqa: SIM905
_TASKS = [task for task in get_args(Task) if task != "several"]
_CHOICES = {"task": _TASKS, "format": FORMATS, "quoting": ("csv", "none")}
_PARTS = {
    "fields": ("--field", get_args(FieldKind), MAX_FIELDS),
    "targets": ("--target", _TASKS, MAX_OUTPUTS),
}


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `fit` and `add`, and the flags of the commands. See docs/files.md."""

    task: Task | None = None
    text: Column | Sequence[Column] = ()
    label: Column | Sequence[Column] | None = None
    id: Column | None = None
    meta: Column | Sequence[Column] = ()
    image: Column | None = None
    vector: Column | Sequence[Column] = ()
    format: str | None = None
    header: bool | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quoting: str | None = None
    label_separator: str | None = None
    sheet: str | int | None = None
    partial: bool = False
    time: Column | None = None
    tenant: Column | None = None
    fields: Parts = ()
    targets: Parts = ()

    def __post_init__(self) -> None:
        for name in ("text", "label", "meta", "vector"):
            object.__setattr__(self, name, as_columns(getattr(self, name)))
        for name in _PARTS:
            object.__setattr__(self, name, _as_parts(name, getattr(self, name)))
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None:
                check_choice(name, value, choices)
        if len(as_columns(self.text)) > 2:
            raise InputError("--text names one column, or two for a pair. For more, use --field.")
        if sum(map(bool, (self.text, as_columns(self.image), self.vector, self.fields))) > 1:
            flags = "--text, --image or --vector, or --field for each part of a record"
            raise InputError(f"A model takes one kind of input: give {flags}.")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter is one character or 'tab', not {self.delimiter!r}.")
        if self.label_separator == "":
            raise InputError("--label-separator is empty. Give what stands between the labels.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding!r} is unknown. Try cp1252.") from None

    def parts(self, group: str) -> dict[Column, Any]:
        """Give the `fields` or the `targets`, each with the kind that was stated, or None."""
        return getattr(self, group)

    @property
    def inputs(self) -> tuple[Column, ...]:
        """The input columns that were named, of whichever kind."""
        return sum(map(as_columns, (self.text, self.image, self.vector, self.fields)), ())

    def stated_schema(self) -> Schema:
        """Give that of a model with no examples to tell by. It has texts and classes by default."""
        options = self.suited(None)
        time, tenant = (None if c is None else str(c) for c in (self.time, self.tenant))
        fields = tuple(Field(str(c), kind or "text") for c, kind in self.parts("fields").items())
        targets = tuple(
            TargetColumn(
                str(c), task or "class", self.label_separator if task == "multilabel" else None
            )
            for c, task in options.parts("targets").items()
        )
        if any("=" in column.name for column in targets):
            raise InputError("An output's name cannot have an = in it. Give it another.")
        fields = () if [field.kind for field in fields] == ["text"] else fields
        inputs = as_columns(self.fields or self.text)
        return Schema(
            "record" if fields else "pair" if len(inputs) == 2 else "text",
            "several" if targets else options.task or "class",
            tuple(map(str, inputs)) if all(isinstance(name, str) for name in inputs) else (),
            options.label if isinstance(options.label, str) else None,
            time_column=time,
            tenant_column=tenant,
            fields=fields,
            targets=targets,
        )

    def suited(self, schema: Schema | None) -> "ReadOptions":
        """One target is a label and one field a text, unless the model has several."""
        options, targets = self, self.parts("targets")
        if self.targets and self.label:
            raise InputError("Give --label for one output, or --target for each; not both.")
        if self.task and len(as_columns(self.targets)) > 1:
            raise InputError("--task is for one output. Write each one's as --target COL:TASK.")
        if schema and schema.targets:
            options = replace(
                options, label=None, targets=targets or dict.fromkeys(as_columns(self.label))
            )
        elif len(targets) == 1:
            ((label, task),) = targets.items()
            options = replace(options, targets=(), label=label, task=task or self.task)
        elif schema and targets:
            raise InputError("This model has one output. Give --target once, or fit a new model.")
        if schema and schema.kind == "record" and self.text:
            return replace(options, text=(), fields=dict.fromkeys(as_columns(self.text)))
        if schema and schema.kind != "record" and self.fields:
            if len(as_columns(self.fields)) != {"text": 1, "pair": 2}.get(schema.kind):
                cause = f"This model takes {schema.kind} inputs, and not records"
                raise InputError(f"{cause}. Leave out --field, or fit a new model.")
            return replace(options, fields=(), text=as_columns(self.fields))
        return options


def _as_parts(group: str, given: Any) -> dict[Column, str | None]:
    flag, kinds, _ = _PARTS[group]
    parts: dict[Column, str | None] = dict(given) if isinstance(given, Mapping) else {}
    for entry in () if isinstance(given, Mapping) else as_columns(given):
        if not isinstance(entry, str | Integral):
            raise InputError(f"{flag} takes a column's name or number, not {entry!r}.")
        name, colon, kind = str(entry).rpartition(":")
        column = name if (said := colon and kind in kinds) else entry
        if column in parts:
            raise InputError(f"{flag} names the column {column!r} twice.")
        parts[column] = kind if said else None
    check_parts(group, parts)
    return parts


def check_parts(group: str, parts: Mapping[Any, str | None], place: str = "") -> None:
    _, kinds, most = _PARTS[group]
    if len(parts) > most:
        cause = f"{len(parts):,} {group} are more than the limit of {most}"
        raise InputError(f"{place}{cause}. Keep those that matter.")
    for name, kind in parts.items():
        if kind is not None and kind not in kinds:
            raise InputError(f"{place}{name!r} cannot be {kind!r}. Choose from {', '.join(kinds)}.")


def as_columns(value: Any) -> tuple[Column, ...]:
    if value is None:
        return ()
    return (value,) if isinstance(value, str | int | Integral) else tuple(value)  # type: ignore[return-value]
