"""What the user says about a file, where it cannot be inferred."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, TypeAlias, get_args

from nearfit.core.errors import InputError, check_choice
from nearfit.core.records import Task

Column: TypeAlias = str | int  # a name, or a number from 1

FORMATS = "csv tsv jsonl json yaml xlsx parquet conll fasttext label-first lines zip npy".split()  # noqa: SIM905
_CHOICES = {"task": get_args(Task), "format": FORMATS, "quoting": ("csv", "none")}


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

    def __post_init__(self) -> None:
        for name in ("text", "label", "meta", "vector"):
            object.__setattr__(self, name, as_columns(getattr(self, name)))
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) is not None:
                check_choice(name, value, choices)
        if len(as_columns(self.text)) > 2:
            raise InputError("--text names one column, or two for a pair; not more.")
        if sum(map(bool, (self.text, as_columns(self.image), self.vector))) > 1:
            raise InputError("A model takes one kind of input: give --text, --image or --vector.")
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise InputError(f"--delimiter is one character or 'tab', not {self.delimiter!r}.")
        if self.label_separator == "":
            raise InputError("--label-separator is empty. Give what stands between the labels.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding {self.encoding!r} is unknown. Try cp1252.") from None

    @property
    def inputs(self) -> tuple[Column, ...]:
        """The input columns that were named, of whichever kind."""
        return as_columns(self.text) + as_columns(self.image) + as_columns(self.vector)


def as_columns(value: Any) -> tuple[Column, ...]:
    if value is None:
        return ()
    return (value,) if isinstance(value, str | int | Integral) else tuple(value)  # type: ignore[return-value]
