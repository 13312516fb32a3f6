"""When each example and each named label came: by the order of changes, or by the user's dates."""

from dataclasses import dataclass, field, replace

import numpy as np

from nearfit.arrays import Floats, Ints
from nearfit.records import TIME
from nearfit.store.database import Database

_SECONDS = "(julianday({}) - 2440587.5) * 86400"
_DATE = _SECONDS.format(f"json_extract(meta, '$.{TIME}')")
# A label that was corrected is as new as the correction, whatever the date of its row.
_RELABELLED = """SELECT max(at) FROM versions JOIN changes ON change = changes.id
    WHERE subject = examples.id AND versions.target != examples.target AND undone_by ISNULL
    AND kind IN ('add', 'edit')"""


@dataclass(frozen=True, eq=False)
class Timeline:
    """Examples that came in one change have one time, unless they have dates. It never changes."""

    dated: bool = False
    # For the first fit and then for each change: the store's clock at its end, and its time.
    clocks: Ints = field(default_factory=lambda: np.array([np.iinfo(np.int64).max]))
    times: Floats = field(default_factory=lambda: np.zeros(1))
    serials: Ints = field(default_factory=lambda: np.zeros(0, np.int64))  # rising; those with dates
    dates: Floats = field(default_factory=lambda: np.zeros(0))
    named: dict[int, float] = field(default_factory=dict)  # by id: labels that came later, by name

    @classmethod
    def read(cls, db: Database, dated: bool) -> "Timeline":
        timeline = cls(dated).extended(db)
        return timeline._with_dates(db, "") if dated and len(timeline.clocks) == 1 else timeline

    def of(self, serials: Ints, first_serials: Ints) -> Floats:
        """`first_serials` are those that the examples had before an undo restored them."""
        times = self.times.take(self.clocks.searchsorted(first_serials), mode="clip")
        if not len(self.serials):
            return times
        places = self.serials.searchsorted(serials).clip(max=len(self.serials) - 1)
        return np.where(self.serials[places] == serials, self.dates[places], times)

    def extended(self, db: Database) -> "Timeline":
        """Take in the changes that were logged since."""
        known = len(self.clocks) - 1
        when = _SECONDS.format("at") if self.dated else "id"
        query = f"SELECT clock, {when} FROM changes WHERE id > ? ORDER BY id"
        if not (rows := db.has_history() and db.rows(query, known)):
            return self
        ends, whens = zip(*rows, strict=True)
        clocks = np.append(self.clocks if known else _end_of_first_fit(db), ends)
        times = np.append(self.times, whens)
        made = "subject < 0 AND notes = 'null' AND +change > ?"  # The plus picks the other index.
        query = f"SELECT -subject, change FROM versions WHERE {made}"
        named = {label: float(times[change]) for label, change in db.rows(query, known)}
        timeline = replace(self, clocks=clocks, times=times, named=named | self.named)
        touched = f"WHERE id IN (SELECT subject FROM versions WHERE change > {known})"
        return timeline._with_dates(db, touched if known else "") if self.dated else timeline

    def _with_dates(self, db: Database, condition: str) -> "Timeline":
        corrected = _SECONDS.format(f"({_RELABELLED})")
        query = f"SELECT serial, coalesce({corrected}, {_DATE}) FROM examples {condition}"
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
