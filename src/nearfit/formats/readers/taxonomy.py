"""A taxonomy from any source: a table, a list of paths, or SKOS."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from nearfit.core.errors import InputError
from nearfit.core.records import Concept
from nearfit.formats.readers import exports, skos
from nearfit.formats.readers.cells import GUARD, as_string
from nearfit.formats.readers.concepts import COLUMNS, Entry, as_taxonomy, check_size, table_entries
from nearfit.formats.readers.formats import format_of, open_table
from nearfit.formats.readers.inputs import DEFAULTS
from nearfit.formats.readers.names import fold
from nearfit.formats.readers.options import ReadOptions
from nearfit.formats.readers.table import Request, Row, Table, at, brief, listing, log

_BETWEEN = " > "
_SEPARATOR = re.compile(r"(?<!\s)>|>(?![\d=])")  # but not the sign in `Screens >50 inches`
_ID = re.compile(r"(?=[^\s\d]*\d)([^\s>]+)\s+[-–](?:\s+|$)")
_FENCE = re.compile("```$")  # ends a table that was pasted from Markdown
_NO_PATH = re.compile(r"\ufeff?\s*(?:#|```|$)")
_MOST_MADE = 100  # parents of one path that have no line; each repeats most of its text


def read_taxonomy(source: object, options: ReadOptions = DEFAULTS) -> dict[str, Concept]:
    """Give each label's concept in the file's order, or raise InputError at the first bad one.

    Only the options `encoding`, `delimiter` and `sheet` apply.
    """
    name, taxonomy, unused = load_taxonomy(source, options)
    count = f"{len(taxonomy):,} label" + "s" * (len(taxonomy) != 1)
    log.info(f"Read {count} from {name}{f'; not used: {listing(unused, 6)}' * bool(unused)}.")
    return taxonomy


def load_taxonomy(
    source: object, options: ReadOptions = DEFAULTS
) -> tuple[str, dict[str, Concept], list[str]]:
    """Give the source's name, its taxonomy, and the columns that were not used."""
    unused = []
    if isinstance(source, str | os.PathLike) and format_of(Path(source)) in skos.SYNTAXES:
        name, taxonomy = str(source), as_taxonomy(skos.entries(Path(source), options.encoding))
    else:
        table = _open(source, options)
        name = table.name
        if table.input_column == "input" or not table.rows:
            taxonomy = as_taxonomy(_path_entries(table))
        elif exports.exported(table.columns):
            taxonomy = exports.taxonomy(table.peek(None))
        else:
            taxonomy = as_taxonomy(table_entries(table))
            unused = [column for column in table.columns if fold(column) not in COLUMNS]
    if not taxonomy:
        raise InputError(f"There is no taxonomy in {name}. Give at least one label.")
    return name, taxonomy, unused


def _open(source: object, options: ReadOptions) -> Table:
    encoding, delimiter, sheet = options.encoding, options.delimiter, options.sheet
    # Columns that are asked for by name show which row is the header, and what parts its cells.
    options = ReadOptions(
        meta=COLUMNS, header=True, encoding=encoding, delimiter=delimiter, sheet=sheet
    )
    table = open_table(source, Request(options, taxonomy=True))
    rows, skipped = [], _NO_PATH if table.input_column == "input" else _FENCE
    for row in table.rows:
        first = next(iter(row.cells.values()), None)
        if not (isinstance(first, str) and skipped.match(first)):
            rows.append(row)
            check_size(row.place, len(rows))
    if table.delimiter and table.columns == COLUMNS:  # written by nearfit
        rows = [Row(p, {k: GUARD.sub("", cells[k]) for k in cells}) for p, cells, _ in rows]
    table.rows = rows
    return table


def _path_entries(table: Table) -> Iterator[Entry]:
    """Give each path, after those above it that have no line."""
    lines = []
    for place, cells, _ in table.rows:
        with at(place):
            lines.append((place, as_string(cells["input"], "the path").lstrip("\ufeff").strip()))
    # Among paths that have no ids, `0 - 3 months` is a name.
    has_ids = 2 * sum(bool(_ID.match(line)) for _, line in lines) >= len(lines)
    listed = []
    for place, line in lines:
        match = _ID.match(line) if has_ids else None
        parts = [part.strip() for part in _SEPARATOR.split(line[match.end() if match else 0 :])]
        if not all(parts) or any("\t" in part for part in parts):
            raise InputError(
                f"{place}: {brief(line)} has an empty part, or a tab. Write a path such as "
                "'Garden > Tools', or begin a table with a header that has the column 'label'."
            )
        listed.append(_path_entry(place, _BETWEEN.join(parts), match[1] if match else None))
    labels = {entry.label for entry in listed}
    for entry in listed:
        chain = [entry]
        while (parent := chain[-1].concept.parent) and parent not in labels:
            if len(chain) > _MOST_MADE:
                cause = f"over {_MOST_MADE} levels above this path have no line"
                raise InputError(f"{entry.place}: {cause}. Shorten it, or add them.")
            labels.add(parent)
            chain.append(_path_entry(entry.place, parent, None))
        yield from reversed(chain)


def _path_entry(place: str, path: str, id: str | None) -> Entry:
    parent, _, name = path.rpartition(_BETWEEN)
    return Entry(place, path, Concept(name, parent=parent or None, id=id))
