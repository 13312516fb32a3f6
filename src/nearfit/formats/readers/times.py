"""An example's own time, from a cell to ISO 8601 in UTC."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np

from nearfit.formats.readers.table import Fault, brief, is_blank

# Python alone would take any character for the T, and so read 2026-03-01+02:00 as two o'clock.
_ISO = re.compile(r"(\d{4}([-/])\d\d\2\d\d|\d{8})([T ]\d\d:?\d\d.*)?")
# Seconds, or milliseconds as pandas writes them. A shorter number may be a year or Excel's day.
_UNIX = re.compile(r"(\d{9,10}|(?P<milliseconds>\d{13}))(\.\d+)?")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def read_time(cell: object) -> str | None:
    """Give None for a blank cell. A time that names no zone is in UTC."""
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if is_blank(cell) or (isinstance(cell, datetime) and str(cell) == "NaT"):
        return None
    spelling = re.sub(" ?UTC$", "Z", str(cell).strip().upper())
    with suppress(ValueError, OverflowError):
        if unix := _UNIX.fullmatch(spelling):
            seconds = float(spelling) / (1000 if unix["milliseconds"] else 1)
            return (_EPOCH + timedelta(seconds=seconds)).isoformat()
        if _ISO.fullmatch(spelling):
            moment = datetime.fromisoformat(spelling.replace("/", "-"))
            return moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC).isoformat()
    ambiguous = re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d", spelling)
    cause = "does not say which number is the month" if ambiguous else "cannot be read as a date"
    raise Fault(
        f"the time {brief(cell)} {cause}. Write it as 2026-03-01, as 2026-03-01T09:30:00+01:00, "
        "or in Unix seconds."
    )
