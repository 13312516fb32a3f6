"""Each limit lets its largest value through, and refuses the next."""

import io
import json
import re
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

from nearfit.core import limits
from nearfit.core.errors import InputError
from nearfit.core.records import Schema
from nearfit.formats.readers import as_inputs, read_examples


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("a.csv", "text,label\n{},x"),
        ("a.jsonl", '{{"text": "{}", "label": "x"}}'),
        ("a.conll", "{} O"),
        ("a.txt", "__label__x {}"),
    ],
)
def test_the_length_of_a_text_is_limited(read, refusal, name, form):
    text = "a" * limits.MAX_TEXT_CHARACTERS
    assert read(name, form.format(text))[0][0] == text
    assert f"{limits.MAX_TEXT_CHARACTERS:,}" in refusal(name, form.format(text + "a"))


def test_the_depth_of_json_is_limited(read, refusal):
    def nested(depth):
        return '{"text": "a", "label": "x", "more": ' + "[" * (depth - 1) + "]" * (depth - 1) + "}"

    assert read("a.jsonl", nested(limits.MAX_JSON_DEPTH)) == [("a", "x")]
    for depth in (limits.MAX_JSON_DEPTH + 1, 100_000):
        assert "line 1: the data is nested deeper" in refusal("a.jsonl", nested(depth))


def test_the_number_of_labels_is_limited(monkeypatch):
    monkeypatch.setattr("nearfit.formats.readers.targets.MAX_LABELS", 10_000)
    names = [f"n{number}" for number in range(10_001)]
    assert len(read_examples(["a"], [names[1:]])[1][0].target) == 10_000
    with pytest.raises(InputError, match="more different labels than the limit of 10,000"):
        read_examples(["a"], [names])


@pytest.mark.parametrize("height", [8_001, 20_000])  # The second is past Pillow's own limit too.
def test_the_pixels_of_an_image_is_limited(height):
    buffer = io.BytesIO()
    Image.new("1", (10_000, height)).save(buffer, "PNG", compress_level=1)
    with pytest.raises(InputError, match=f"{limits.MAX_PIXELS:,} pixels"):
        as_inputs(buffer.getvalue(), Schema("image", "class"))


def test_the_bytes_of_an_image_is_limited():
    with pytest.raises(InputError, match=f"{limits.MAX_IMAGE_BYTES:,} bytes"):
        as_inputs(bytes(limits.MAX_IMAGE_BYTES + 1), Schema("image", "class"))


def test_the_length_of_a_line_is_limited(refusal, monkeypatch):
    monkeypatch.setattr("nearfit.formats.readers.containers.textfile.MAX_LINE_CHARACTERS", 20)
    assert "line 2 is longer" in refusal("a.jsonl", "\n" + json.dumps({"text": "a" * 20}))


def test_the_unpacked_size_is_limited(refusal, monkeypatch):
    monkeypatch.setattr("nearfit.formats.readers.table.MAX_UNPACKED_BYTES", 10_000)
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        writer.writestr("red/a.png", bytes(10_001))
    repeated = pd.DataFrame({"text": ["a" * 100] * 200, "label": "x"})
    for name, content in {
        "a.csv.gz": repeated.to_csv(),
        "a.zip": archive.getvalue(),
        "a.xlsx": archive.getvalue(),
        "a.parquet": repeated.to_parquet(),
        "b.parquet": repeated.astype("category").to_parquet(),
    }.items():
        assert "unpacks to more than" in refusal(name, content)


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[2] / "docs" / "files.md").read_text(encoding="utf-8")
    stated = set(re.findall(r"\| ([\d,]+) ", manual.split("## Limits")[1]))
    assert {f"{n:,}" for name, n in vars(limits).items() if name.startswith("MAX_")} <= stated
