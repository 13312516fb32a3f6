"""Rows that a file itself calls no example: those rejected, skipped or superseded, and a total."""

import re
from collections.abc import Mapping
from functools import lru_cache

from nearfit.readers.cells import as_items, as_list, mark
from nearfit.readers.columns import Layout
from nearfit.readers.names import fold
from nearfit.readers.table import Table, warn

_VOID = "reject(ed)?|skip(ped)?|ignored?|discard(ed)?|deleted?|superseded|excluded?|obsolete"
_HINT = f"{_VOID}|cancell?ed|replaced|removed|duplicate|deprecated|outdated|invalid|withdrawn"
_STATUS, _SET = "status|state|answer|decision|verdict|review|action", "(?!(0|no?|none|null)$).+"
# Each is matched to `name=value`. A sure sign takes a row out, and a likely one gets a warning.
_SURE = re.compile(
    f".*({_STATUS})=({_VOID})|(is)?(accepted|approved|latest)=(0|no?)"
    f"|(is|was)?({_VOID}|cancell?ed|replaced)(by|at)?={_SET}"
)
_LIKELY = re.compile(
    rf".*=({_VOID})|.*({_STATUS}|outcome|result)=({_HINT}|not accepted)\b.*"
    f"|(is|was)?({_HINT})[^=]*={_SET}|(is)?(valid|keep|include|active|current|use)d?=(0|no?)"
)
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt)\s*:?( [-+]?\d\S*)*( rows)?")


def leave_out_void(table: Table, layout: Layout) -> None:
    last, *others = reversed(table.peek(None))
    words = " ".join(filter(None, map(mark, last.cells.values())))
    if others and not table.input_column and _TOTAL.fullmatch(words):
        table.leave_out(lambda row: row is last and "that is a total")
    learnt = {*layout.inputs, layout.label, layout.key, layout.time, *table.ignored}
    for column in (column for column in table.columns if column not in learnt):
        _judge(table, column, kept=column in layout.meta)


def _judge(table: Table, column: str, kept: bool) -> None:
    signs = {id(row): _sign(column, row.cells.get(column)) for row in table.rows}
    if not kept and 2 in signs.values():
        advice = f" To learn such rows too, pass --meta {column!r}."
        table.leave_out(lambda row: signs[id(row)] == 2 and f"marked in {column!r}", advice)
    if found := [row.place for row in table.rows if signs[id(row)]]:
        doubt = f"{column!r} seems to take this row back ({len(found):,} in all)"
        warn(f"{found[0]}: {doubt}. Such rows are learnt even so; remove any that should not be.")


def _sign(name: str, cell: object) -> int:
    """Give 2 for a sure sign and 1 for a likely one. An object's own fields count too."""
    fields = whole if isinstance(whole := as_list(cell), Mapping) else {name: whole}
    parts = ((key, part) for key, own in fields.items() for part in as_items(own)[:9])
    return max((_weight(key, mark(part)[:40]) for key, part in parts), default=0)


@lru_cache
def _weight(name: str, word: str) -> int:
    pair = f"{fold(name)}={word}"
    return 2 if _SURE.fullmatch(pair) else int(bool(_LIKELY.fullmatch(pair)))
