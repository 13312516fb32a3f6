"""Reading files: the public sets' counts, how the cost grows, and what a refusal costs.

python -m benchmarks.reading DATA
"""

import argparse
import csv
import gzip
import json
import logging
import subprocess
import sys
import time
import tracemalloc
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks import provenance
from nearfit.core import limits
from nearfit.core.records import Example, Schema, Span
from nearfit.formats.readers import ReadOptions, read_examples
from nearfit.formats.writers import write_examples

MOST_GROWTH = 12
MOST_SECONDS, MOST_MEGABYTES = 5, 1000

# For each set: the options that it needs, and the rows that its makers state for each file.
SETS: dict[str, tuple[dict[str, Any], dict[str, int]]] = {
    "conll2003": ({}, {"eng.train.gz": 14_041, "eng.testa": 3_250, "eng.testb": 3_453}),
    "sst2": ({}, {"train.tsv.gz": 67_349, "dev.tsv": 872}),
    "rte": ({}, {"train.tsv": 2_490, "dev.tsv": 277}),
    "banking77": ({}, {"train.csv": 10_003, "test.csv": 3_080}),
    "trec": (
        {"format": "label-first", "encoding": "latin-1"},
        {"train_5500.label": 5_452, "TREC_10.label": 500},
    ),
    "wnut17": (
        {},
        {"wnut17train.conll": 3_394, "emerging.dev.conll": 1_009, "emerging.test.annotated": 1_287},
    ),
    "ja-ner": ({}, {"ner.json.gz": 5_343}),
    "stsb": (
        {"header": False, "text": (6, 7), "label": 5},
        {"sts-train.csv": 5_749, "sts-dev.csv": 1_500, "sts-test.csv": 1_379},
    ),
    "asap": (
        {"text": "essay", "label": "domain1_score"},
        {f"fold{n}.tsv.gz": rows for n, rows in enumerate((2_598, 2_597, 2_596, 2_594, 2_593))},
    ),
    "goemotions": (
        {"header": False, "text": 1, "label": 2, "label_separator": ","},
        {"train.tsv.gz": 43_410, "dev.tsv": 5_426, "test.tsv": 5_427},
    ),
}
CLINC = {"train": 15_000, "val": 3_000, "test": 4_500}
CLINC |= {"oos_train": 100, "oos_val": 100, "oos_test": 1_000}

# Run in a process of its own, so that its peak memory is the refusal's alone.
REFUSE = """
import sys
from benchmarks.memory import peak
from nearfit.core.errors import InputError
from nearfit.formats.readers import read_examples
try:
    read_examples(sys.argv[1])
except InputError as error:
    print(error)
print(peak())
"""


def counts(data: Path) -> Iterator[tuple[bool, str]]:
    files = [
        (f"{folder}/{name}", options, rows)
        for folder, (options, names) in SETS.items()
        for name, rows in names.items()
    ]
    files += [("clinc150/data_full.json.gz", {"sheet": key}, rows) for key, rows in CLINC.items()]
    for name, options, rows in files:
        start = time.process_time()
        schema, examples = read_examples(data / name, options=ReadOptions(**options))
        spent = time.process_time() - start
        line = f"{len(examples):6} of {rows:6}  {schema.kind:4} {schema.task:10} {spent:5.2f} s"
        yield len(examples) == rows, f"{name:32} {line}"


def write_sample(path: Path, rows: int, words: int) -> None:
    texts = [f"Oslo {row} " + 'a "b", c ' * (words // 3) + "end" for row in range(rows)]
    if path.suffix == ".conll":
        examples = [Example(text, (Span(0, 4, "LOC"),)) for text in texts]
        write_examples(path, Schema("text", "entities"), examples)
    elif path.suffix == ".txt":
        path.write_text("".join(f"__label__x {text}\n" for text in texts))
    elif path.suffix == ".parquet":
        import pandas as pd

        pd.DataFrame({"text": texts, "label": "x"}).to_parquet(path)
    else:
        write_examples(path, Schema("text", "class"), [Example(text, "x") for text in texts])


def costs(paths: list[Path]) -> list[tuple[float, int]]:
    """Give each file's best processor time of five, taken in turns, and peak of Python's heap."""
    times: list[list[float]] = [[] for _ in paths]
    for _ in range(5):
        for path, spent in zip(paths, times, strict=True):
            start = time.process_time()
            read_examples(path)
            spent.append(time.process_time() - start)
    peaks = []
    for path in paths:
        tracemalloc.start()
        read_examples(path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return list(zip(map(min, times), peaks, strict=True))


def growth(folder: Path) -> Iterator[tuple[bool, str]]:
    sizes = {"rows": [(1_000, 9), (10_000, 9)], "length": [(10, 1_000), (10, 10_000)]}
    for suffix in ("csv", "tsv", "jsonl", "json", "txt", "conll", "xlsx", "parquet"):
        for what, both in sizes.items():
            paths = [folder / f"{rows}x{words}.{suffix}" for rows, words in both]
            for path, size in zip(paths, both, strict=True):
                write_sample(path, *size)
            small, large = costs(paths)
            slower, larger = large[0] / small[0], large[1] / small[1]
            line = f"{suffix:8} 10x the {what:7} time {slower:4.1f}x  memory {larger:4.1f}x"
            yield max(slower, larger) <= MOST_GROWTH, line


def oversized(folder: Path) -> Iterator[tuple[str, Path]]:
    """Write files that each pass one limit, and give that limit as its message states it."""
    import pandas as pd
    from PIL import Image

    def text(name: str, content: str) -> Path:
        (folder / name).write_text(content)
        return folder / name

    length, long = f"{limits.MAX_TEXT_CHARACTERS:,}", "word " * (limits.MAX_LINE_CHARACTERS // 6)
    yield length, text("text.csv", f'text,label\n"{long}",x\n')
    yield length, text("text.tsv", f'text\tlabel\n"{long}\tx\n')
    yield length, text("text.jsonl", json.dumps({"text": long, "label": "x"}))
    yield length, text("text.txt", f"__label__x {long}")
    yield length, text("text.conll", "word O\n" * limits.MAX_TEXT_CHARACTERS)
    yield f"{limits.MAX_LINE_CHARACTERS:,}", text("line.csv", long * 2)
    yield f"{limits.MAX_JSON_DEPTH} levels", text("depth.json", "[" * 10**7)
    with (folder / "labels.csv").open("w", newline="") as stream:
        rows = (("a", n) for n in range(2 * limits.MAX_LABELS))
        csv.writer(stream).writerows([("text", "label"), *rows])
    yield f"{limits.MAX_LABELS:,}", folder / "labels.csv"

    for name, limit in (("pixels", limits.MAX_PIXELS), ("bytes", limits.MAX_IMAGE_BYTES)):
        (folder / name / "x").mkdir(parents=True)
        size, suffix = ((20_000, 8_000), "png") if name == "pixels" else ((8_000, 8_000), "bmp")
        Image.new("L", size).save(folder / name / "x" / f"a.{suffix}")
        yield f"{limit:,}", folder / name

    unpacked, block = f"{limits.MAX_UNPACKED_BYTES:,}", b"word,x\n" * 10**6
    blocks = limits.MAX_UNPACKED_BYTES // len(block) + 1
    (folder / "packed.csv.gz").write_bytes(gzip.compress(block) * blocks * 10)
    yield unpacked, folder / "packed.csv.gz"
    with zipfile.ZipFile(folder / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for number in range(blocks):
            archive.writestr(f"x/{number}.png", block)
    yield unpacked, folder / "a.zip"
    yield unpacked, (folder / "a.zip").rename(folder / "a.xlsx")
    repeated = pd.Categorical(["word " * 20_000] * 50_000)
    pd.DataFrame({"text": repeated, "label": "x"}).to_parquet(folder / "a.parquet")
    yield unpacked, folder / "a.parquet"


def refusals(folder: Path) -> Iterator[tuple[bool, str]]:
    for limit, path in oversized(folder):
        start = time.perf_counter()
        output = subprocess.check_output([sys.executable, "-c", REFUSE, path], text=True)
        spent = time.perf_counter() - start
        message, _, gigabytes = output.strip().rpartition("\n")
        size = 1000 * float(gigabytes)
        met = limit in message and spent <= MOST_SECONDS and size <= MOST_MEGABYTES
        yield met, f"{path.name:14} limit {limit:12} {spent:4.1f} s {size:5.0f} MB"


def main() -> int:
    parts: dict[str, Callable[[Path], Iterator[tuple[bool, str]]]]
    parts = {"counts": counts, "growth": growth, "refusals": refusals}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--only", choices=parts)
    arguments = parser.parse_args()
    logging.basicConfig(format="     %(message)s")
    print(provenance.caption())
    missed = 0
    with TemporaryDirectory() as scratch:
        for name in [arguments.only] if arguments.only else parts:
            for met, line in parts[name](arguments.data if name == "counts" else Path(scratch)):
                print("ok  " if met else "MISS", line, flush=True)
                missed += not met
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
