"""Which column holds each field of a record, and each of several outputs."""

import re
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from nearfit.core.errors import InputError
from nearfit.formats.readers import exports
from nearfit.formats.readers.names import (
    IDS,
    INPUT_NAMES,
    LABEL_NAMES,
    OUTPUTS,
    RECORD,
    asked_labels,
    asked_names,
    find_columns,
    fold,
    members,
    only_column,
)
from nearfit.formats.readers.options import Column, check_parts
from nearfit.formats.readers.table import (
    IN_MEMORY,
    Cells,
    Fault,
    Part,
    Request,
    Table,
    listing,
    log,
)

_WORDS = {RECORD: ("field", "--field"), OUTPUTS: ("output", "--target")}


def is_wanted(table: Table, request: Request, group: str) -> bool:
    """Say whether `fields` or `targets` is to be looked for. A plain text or label goes first."""
    options, schema, here = request.options, request.schema, {*map(fold, table.columns)}
    if group == OUTPUTS:
        plain = table.label_column or here & {*LABEL_NAMES, *map(fold, asked_labels(request))}
        return request.several or not (plain or options.label)
    asked = options.inputs or (schema.input_columns if schema else ())
    plain = table.input_column or here & {*map(fold, asked or INPUT_NAMES)}
    return request.records or (not plain and any(c.split(".")[0] == group for c in table.columns))


def find_parts(table: Table, request: Request, group: str) -> dict[str, Part]:
    """Give the fields or the outputs by their names, or none for a plain input or label."""
    asked, known = request.options.parts(group), _known(request, group)
    plain = request.schema or (request.options.inputs if group == RECORD else request.options.label)
    if not (known or asked or (is_wanted(table, request, group) and not plain)):
        return {}
    noun, flag = _WORDS[group]
    if group == RECORD and request.records and table.input_column:
        names = [*(known or asked)]
        raise InputError(
            f"{table.name} holds single values, but a record has the fields {listing(names)}. "
            f"Give a table with those columns, or objects such as {{{names[0]!r}: ...}}."
        )
    offered = members(table.columns, group) or {c: c for c in table.columns}
    stated = exports.stated_kinds(table, group) if request.labelled else {}
    if asked:
        parts = {}
        for wanted, kind in asked.items():
            name, column = _named_column(table, offered, wanted, stated)
            if name in parts:
                raise InputError(f"{table.name}: {flag} names the column {name!r} twice.")
            parts[name] = Part(column, kind or stated.get(name))
        parts = _as_the_models(table, parts, known, group) if known else parts
    elif known:
        columns = {name: _column(table, offered, name) for name in known}
        parts = {name: Part(column, stated.get(name)) for name, column in columns.items()}
        if not (stated or any(columns.values())):
            raise InputError(
                f"{table.name} has none of the model's {noun}s, which are {listing(known, 40)}. "
                f"It has {listing(offered, 40)}. Rename those, or give {flag} for each in order."
            )
    else:
        offered = members(table.columns, group)
        parts = {n: Part(offered.get(n), stated.get(n)) for n in (*stated, *offered)}
        parts = {} if group == OUTPUTS and len(parts) == 1 else parts
        check_parts(group, {name: part.kind for name, part in parts.items()}, f"{table.name}: ")
    if group == OUTPUTS and (odd := [name for name in parts if "=" in name or not name.strip()]):
        cause = f"an output cannot be called {odd[0]!r}, as its labels are written OUTPUT=LABEL"
        raise InputError(f"{table.name}: {cause}. Rename the column.")
    return parts


def _known(request: Request, group: str) -> dict[str, str]:
    """Give the kind of each of the model's fields, or the task of each of its outputs."""
    if not (schema := request.schema):
        return {}
    if group == RECORD:
        return {field.name: field.kind for field in schema.fields}
    return {column.name: column.task for column in schema.targets}


def _column(table: Table, offered: Mapping[str, str], name: str) -> str | None:
    alike = [column for own, column in offered.items() if fold(own) == fold(name)]
    if name in offered and not any(" (column " in column for column in alike):
        return offered[name]
    return only_column(table, alike, "its number") if alike else None


def _named_column(
    table: Table, offered: Mapping[str, str], wanted: Column, stated: Mapping[str, str]
) -> tuple[str, str | None]:
    column = _column(table, offered, wanted) if isinstance(wanted, str) else None
    if column is None and wanted in stated:
        return str(wanted), None
    column = column or only_column(table, find_columns(table, wanted), "its number")
    return next((name for name in offered if offered[name] == column), column), column


def _as_the_models(
    table: Table, parts: Mapping[str, Part], known: Mapping[str, str], group: str
) -> dict[str, Part]:
    """Columns are matched by name. If there is one for each, the others are matched in order."""
    noun, flag = _WORDS[group]
    spelt = {fold(name): name for name in known}
    names = {given: given if given in known else spelt.get(fold(given)) for given in parts}
    others = [given for given, name in names.items() if name is None]
    left = [name for name in known if name not in names.values()]
    if others and len(others) != len(left):
        raise InputError(
            f"The model has no {noun} {others[0]!r}; it has {listing(known, 40)}. Rename the "
            f"column, or give {flag} for each of them in that order."
        )
    found = {name: parts[given] for given, name in names.items() if name}
    for given, name in zip(others, left, strict=False):
        log.info(f"{table.name}: column {given!r} is read as the {noun} {name!r}.")
        found[name] = parts[given]
    for name, (_, kind) in found.items():
        if kind not in (None, known[name]):
            cause = f"The model's {noun} {name!r} is {known[name]}, and not {kind}"
            raise InputError(f"{cause}. Leave that out, or fit a new model.")
    return {name: found[name] for name in known if name in found}


class PartReader:
    """Finds the parts in each row. The objects of one file may differ in their keys."""

    def __init__(
        self, table: Table, request: Request, group: str, parts: Mapping[str, Part]
    ) -> None:
        self.table, self.group, self.parts = table, group, parts
        # Where the user names the columns, any others are left out on purpose.
        self.wary = bool(request.schema) and not request.options.parts(group)
        kept = request.schema.meta_columns if request.schema else ()
        self.idle = {*IDS, *asked_names(request), *map(fold, kept), *map(fold, table.ignored)}
        self.warned = set[str]()
        self._columns = lru_cache(maxsize=256)(self._match)

    def read(self, cells: Cells) -> dict[str, Any]:
        return {name: cells[column] for name, column in self._columns(tuple(cells)).items()}

    def _match(self, keys: tuple[str, ...]) -> dict[str, str]:
        inner = members(keys, self.group)
        offered, own = inner or {key: key for key in keys}, {p.column for p in self.parts.values()}
        spelt = {fold(name): key for name, key in offered.items() if key not in own}
        found = {}
        for name, (column, _) in self.parts.items():
            alike = spelt.get(fold((column or name).removeprefix(f"{self.group}.")))
            if key := column if column in keys else alike:
                found[name] = key
        if self.wary:
            unused = {name: key for name, key in offered.items() if key not in found.values()}
            spare = {n: key for n, key in unused.items() if inner or fold(n) not in self.idle}
            self._check([name for name in self.parts if name not in found], spare, bool(inner))
        return found

    def _check(self, missing: list[str], spare: Mapping[str, str], inner: bool) -> None:
        """What the model does not know may be what it is missing, under another name."""
        noun, flag = _WORDS[self.group]
        known = f"The model's {noun}s are {listing(self.parts, 40)}"
        for name in missing:
            if slip := _slip_for(name, spare):
                raise Fault(
                    f"{slip!r} is no {noun} of the model. Did you mean {name!r}? If not, give "
                    f"{name!r} too, even if it is empty, or choose the columns with {flag}."
                )
        new = [name for name, key in spare.items() if key not in self.table.columns]
        if (inner and self.group == OUTPUTS and spare) or (new and missing == [*self.parts]):
            raise Fault(f"{next(iter(new or spare))!r} is no {noun}. {known}.")
        absent = [n for n in missing if (new or not self.parts[n].column) and n not in self.warned]
        if absent and (spare or (self.group == RECORD and self.table.name != IN_MEMORY)):
            self.warned.update(absent)
            outcome = "read as empty" if self.group == RECORD else "not given"
            log.warning(
                f"{self.table.name} has nothing for the {noun}{'s' * (len(absent) > 1)} "
                f"{listing(absent)}, which {'are' if absent[1:] else 'is'} {outcome}."
                + f" Not used: {listing(spare, 6)}."
                * bool(spare)
            )


def _slip_for(name: str, keys: Iterable[str]) -> str | None:
    """Find a key that is a letter or two from a name. Numbered ones differ by design."""
    word, digits = fold(name), re.findall(r"\d+", name)
    near = {fold(key): key for key in keys if abs(len(fold(key)) - len(word)) < 2}
    close = get_close_matches(word, near, cutoff=0.75)
    return next((near[key] for key in close if re.findall(r"\d+", key) == digits), None)
