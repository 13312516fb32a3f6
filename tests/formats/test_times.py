"""Examples that have times of their own."""

import io
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pytest

from nearfit.core.errors import InputError
from nearfit.core.records import Example, Schema
from nearfit.formats.readers import ReadOptions, read_examples
from nearfit.formats.writers import write_examples

MORNING, MIDNIGHT = "2026-03-01T09:30:00+00:00", "2026-03-01T00:00:00+00:00"
DATED = Schema("text", "class", ("text",), "label", time_column="Created")
ROW = {"text": "late", "label": "slow"}


def metas(source, schema=None, **options):
    return [e.meta for e in read_examples(source, None, ReadOptions(**options), schema)[1]]


@pytest.mark.parametrize(
    ("cell", "time"),
    [
        ("2026-03-01T10:30:00+01:00", MORNING),
        ("2026-03-01 04:30:00 -0500", MORNING),
        ("2026-03-01T09:30:00.000Z", MORNING),
        ("2026-03-01 09:30:00 UTC", MORNING),
        (" 2026-03-01 09:30 ", MORNING),
        ("2026/03/01", MIDNIGHT),
        (20260301, MIDNIGHT),
        (date(2026, 3, 1), MIDNIGHT),
        (datetime(2026, 3, 1, 11, 30, tzinfo=timezone(timedelta(hours=2))), MORNING),
        (pd.Timestamp("2026-03-01 09:30"), MORNING),
        (np.datetime64("2026-03-01T09:30", "ns"), MORNING),
        ("1772357400", MORNING),
        (1772357400.0, MORNING),
        (1772357400000, MORNING),
        *((blank, None) for blank in (" ", None, np.nan, pd.NaT, np.datetime64("NaT", "s"))),
    ],
)
def test_a_time_is_kept_in_utc(cell, time):
    assert metas([ROW | {"at": cell}], time="at") == [{"time": time} if time else {}]


@pytest.mark.parametrize(
    "cell",
    ["01/02/2024", "1.2.24", "2024", "45352", "2026-02-30", "2026-03-01+02:00", "09:30", "soon"],
)
def test_a_time_that_is_unclear_is_refused_by_its_line(refusal, cell):
    message = refusal("a.csv", f"text,label,at\na,x,2026-03-01\nb,y,{cell}\n", time="at")
    assert f"a.csv, line 3: the time '{cell}'" in message and "Write it as 2026-03-01" in message


def test_the_dates_of_workbooks_and_frames_are_read(file):
    frame = pd.DataFrame([ROW | {"at": datetime(2026, 3, 1, 9, 30)}, ROW])
    frame.to_excel(sheet := io.BytesIO(), index=False)
    saved = {"a.xlsx": sheet.getvalue(), "a.parquet": frame.to_parquet()}
    for source in (frame, *(file(name, content) for name, content in saved.items())):
        assert metas(source, time="at") == [{"time": MORNING}, {}]


def test_a_dated_model_finds_the_times_of_later_examples(file):
    path = file("a.csv", "Created,text,team\n2026-03-01,late,slow\n")
    schema, _ = read_examples(path, options=ReadOptions(time="created"))
    assert schema.time_column == "Created"
    for more in ({"CREATED": 1772357400}, {"time": 1772357400}, {"meta": {"time": 1772357400}}):
        assert metas([ROW | more, ROW], schema) == [{"time": MORNING}, {}]


def test_a_time_does_not_overwrite_other_metadata():
    with pytest.raises(InputError, match="item 1: the time differs"):
        metas([ROW | {"created": MORNING, "meta": {"time": MIDNIGHT}}], DATED)


def test_a_model_that_is_not_dated_takes_no_times():
    rows, schema = [ROW | {"time": "soon"}], Schema("text", "class")
    assert metas(rows, schema, meta="time") == [{"time": "soon"}]
    with pytest.raises(InputError, match="Fit it again with --time"):
        metas(rows, schema, time="time")


@pytest.mark.parametrize("suffix", ["jsonl", "json", "csv", "xlsx"])
@pytest.mark.parametrize("schema", [DATED, Schema("text", "class")])
def test_an_export_is_dated_if_its_model_was(tmp_path, schema, suffix):
    examples = [Example("a", "x"), Example("b", "y", meta={"time": MORNING, "shop": "Oslo"})]
    write_examples(path := tmp_path / f"a.{suffix}", schema, examples)
    refitted, copies = read_examples(path)
    assert bool(refitted.time_column) == bool(schema.time_column)
    assert [copy.meta for copy in copies] == [example.meta for example in examples]
