"""When each example and each named label came: by the order of changes, or by the user's dates."""

from dataclasses import dataclass, field, replace

import numpy as np

from nearfit.core.arrays import Floats, Ints
from nearfit.core.records import TIME
from nearfit.store.database import Database

_SECONDS = "julianday({}) * 86400"  # They count from 4714 BC, so that none is negative.
_FIRST_SERIAL = (
    "coalesce((SELECT rank FROM restored WHERE serial = examples.serial), examples.serial)"
)
# A row that was changed and kept its date is a correction, and is as new as that change.
_DATE = f"""CASE WHEN NOT EXISTS (
    SELECT 1 FROM versions WHERE subject = examples.id AND versions.serial < {_FIRST_SERIAL}
    AND json_extract(versions.meta, '$.{TIME}') = json_extract(examples.meta, '$.{TIME}')
) THEN {_SECONDS.format(f"json_extract(examples.meta, '$.{TIME}')")} END"""
STORED_AT = f"SELECT at FROM changes WHERE clock >= {_FIRST_SERIAL} ORDER BY id LIMIT 1"
WHEN = f"coalesce({_DATE}, {_SECONDS.format(f'({STORED_AT})')})"  # of a row of a dated model


@dataclass(frozen=True, eq=False)
class Timeline:
    """Examples that came in one change have one time, unless they have dates. It never changes."""

    dated: bool = False
    batches: int = 1  # of the first fit. An export keeps apart what came in different changes.
    # For each batch of the first fit, and then for each change: the clock at its end, and its time.
    clocks: Ints = field(default_factory=lambda: np.array([np.iinfo(np.int64).max]))
    times: Floats = field(default_factory=lambda: np.zeros(1))
    serials: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # rising; those with dates
    dates: Floats = field(default_factory=lambda: np.zeros(0))
    named: dict[int, float] = field(default_factory=dict)  # by id: labels that came later, by name

    @classmethod
    def read(cls, db: Database, dated: bool) -> "Timeline":
        clocks = np.array([*db.get("batches", []), np.iinfo(np.int64).max])
        first = cls(dated, len(clocks), clocks, np.arange(len(clocks)) / len(clocks))
        timeline = first.extended(db)
        return timeline._with_dates(db, "") if dated and timeline is first else timeline

    def of(self, serials: Ints, first_serials: Ints) -> Floats:
        """`first_serials` are those that the examples had before an undo restored them."""
        times = self.times.take(self.clocks.searchsorted(first_serials), mode="clip")
        if not len(self.serials):
            return times
        places = self.serials.searchsorted(serials).clip(max=len(self.serials) - 1)
        return np.where(self.serials[places] == serials, self.dates[places], times)

    def extended(self, db: Database) -> "Timeline":
        """Take in the changes that were logged since."""
        known = len(self.clocks) - self.batches
        when = _SECONDS.format("at") if self.dated else "id"
        # A teacher errs, so its answers correct nothing: they count as old as the first examples.
        when = f"CASE kind WHEN 'teacher' THEN 0 ELSE {when} END"
        query = f"SELECT clock, {when} FROM changes WHERE id > ? ORDER BY id"
        if not (rows := db.has_history() and db.rows(query, known)):
            return self
        ends, whens = zip(*rows, strict=True)
        clocks = np.append(self.clocks, ends)
        if not known:
            clocks[self.batches - 1] = _end_of_first_fit(db)
        times = np.append(self.times, whens)
        # These labels had no description before. The plus keeps SQLite off the other index.
        made = "subject < 0 AND json_extract(notes, '$[1]') ISNULL AND +change > ?"
        query = f"SELECT -subject, change FROM versions WHERE {made} ORDER BY +change DESC"
        of_changes = times[self.batches - 1 :]
        named = {label: float(of_changes[change]) for label, change in db.rows(query, known)}
        timeline = replace(self, clocks=clocks, times=times, named=named | self.named)
        touched = f"WHERE id IN (SELECT subject FROM versions WHERE change > {known})"
        return timeline._with_dates(db, touched if known else "") if self.dated else timeline

    def _with_dates(self, db: Database, condition: str) -> "Timeline":
        query = f"SELECT serial, {_DATE} FROM examples {condition}"
        rows = np.array(db.rows(query), float).reshape(-1, 2)
        serials, firsts = np.unique(np.append(rows[:, 0], self.serials), return_index=True)
        dates = np.append(rows[:, 1], self.dates)[firsts]
        known = ~np.isnan(dates)
        return replace(self, serials=serials[known].astype(np.int64), dates=dates[known])


def _end_of_first_fit(db: Database) -> int:
    """The first fit is not in the log, so this is the clock before the first change."""
    added = "coalesce(json_extract(details, '$.added'), 0)"
    ((end, start),) = db.rows(f"SELECT clock, clock - {added} FROM changes WHERE id = 1")
    noted = db.value("SELECT 1 FROM sqlite_master WHERE name = 'lineage'") and db.value(
        "SELECT max(clock) FROM lineage WHERE clock < ?", end
    )
    return int(noted or start)
