"""Check that a GPU answers as a CPU does, and time both.

`pack` needs the network and the data sets. `check` needs only what was packed. With no GPU, the
CPU stands in for one: torch then encodes and searches, and is compared with ONNX Runtime and NumPy.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import nearfit
from benchmarks import common, sets
from benchmarks.tables import table
from nearfit.api import changes
from nearfit.core import devices
from nearfit.formats.writers import write_examples

MOST_BYTES = 60_000_000
# The training and test examples that are packed, and the least score of a model grown on them.
SETS = {"banking77": (10_003, 3_080, 0.92), "conll2003": (4_000, 500, 0.8)}
SMALL, LEAST_IN_SMALL = (400, 60), 0.5
COMPARED, STEPPED = 48, 3  # inputs
# Gradient steps magnify rounding.
TOLERANCES = dict.fromkeys(("base", "vote", "single", "fast"), 1e-4) | {"top": 2e-3, "all": 2e-3}


def pack(folder: Path, data: Path) -> None:
    import transformers

    draft = Path(tempfile.mkdtemp())
    transformers.AutoModel.from_pretrained(common.ENCODER).half().save_pretrained(draft / "encoder")
    transformers.AutoTokenizer.from_pretrained(common.ENCODER).save_pretrained(draft / "encoder")
    for name, (train, test, _) in SETS.items():
        found = sets.load(data, name)
        for part, examples in (("train", found.train), ("test", found.test)):
            some = sets.shuffled(examples, 0)[: train if part == "train" else test]
            write_examples(draft / f"{name}-{part}.jsonl", found.schema, some)
    size = sum(file.stat().st_size for file in draft.rglob("*") if file.is_file())
    if size > MOST_BYTES:
        raise SystemExit(f"The files take {size:,} bytes, over the limit of {MOST_BYTES:,}.")
    shutil.copytree(draft, folder, dirs_exist_ok=True)
    shutil.rmtree(draft)
    print(f"Packed {size / 1e6:.0f} MB in {folder}.")


def _figures(answers: list[nearfit.Prediction]) -> list[float]:
    rows = (
        [a.score, *a.scores.values(), *(n for e in a.entities for n in (e.start, e.end, e.score))]
        for a in answers
    )
    return [number for row in rows for number in row]


def _gap(ours: list[float], theirs: list[float]) -> float:
    return float(np.abs(np.subtract(ours, theirs)).max()) if len(ours) == len(theirs) else np.inf


def answer(path: Path, inputs: list[str]) -> dict[str, Any]:
    """Give each method's figures, and the seconds of `single` in bulk and for one input."""
    model = nearfit.load(path)
    info, found = model.info(), {}
    for method in TOLERANCES if info["input"] == "text" else ("base", "single"):
        if method != "fast" or info["task"] == "class":
            some = inputs[: STEPPED if method in ("top", "all") else COMPARED]
            found[method] = _figures(model.predict(some, method=method))
    alone, seconds = common.timed(lambda: [model.predict([x])[0] for x in inputs[:COMPARED]])
    times = {
        "in bulk": common.timed(lambda: model.predict(inputs))[1] / len(inputs),
        "alone": seconds / len(alone),
    }
    return {"figures": found, "alone": _figures(alone), "seconds": times}


def _compared(name: str, path: Path, inputs: list[str]) -> Iterator[tuple[str, str, bool]]:
    command = [sys.executable, "-m", __spec__.name, "answer", path]
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    cpu = json.loads(
        subprocess.check_output(command, input=json.dumps(inputs), env=hidden, text=True)
    )
    gpu = answer(path, inputs)
    for method, figures in gpu["figures"].items():
        gap = _gap(figures, cpu["figures"][method])
        yield f"{name}: `{method}` against the CPU's", f"{gap:.0e}", gap <= TOLERANCES[method]
    gap = _gap(gpu["alone"], gpu["figures"]["single"])
    yield f"{name}: alone against a batch", f"{gap:.0e}", gap <= TOLERANCES["single"]
    for how, seconds in gpu["seconds"].items():
        ratio = seconds / cpu["seconds"][how]
        slow = how == "in bulk" and devices.gpu() == "cuda" and ratio > 1 and name in SETS
        yield (
            f"{name}: `single` {how}",
            f"{1000 * seconds:.2f} ms, {ratio:.2f} of the CPU's",
            not slow,
        )


def _texts(folder: Path, name: str, scratch: Path) -> Iterator[tuple[str, str, bool]]:
    (schema, train), (_, test) = (
        sets.read(folder / f"{name}-{p}.jsonl") for p in ("train", "test")
    )
    first, least, epochs = len(train) // 10, SETS[name][2], None
    if devices.gpu() != "cuda":
        train, test = train[: SMALL[0]], test[: SMALL[1]]
        first, least, epochs = len(train) // 2, LEAST_IN_SMALL, 2
    how = {"encoder": str(folder / "encoder"), "epochs": epochs}
    handle, seconds = common.timed(lambda: common.fit(schema, train[:first], **how))
    changes.add(handle, train[first:])
    score = common.scores(handle, test, "single")["single"]["score"]
    yield (
        f"{name}: fitted on {first:,} in {seconds:.0f} s, then grown",
        f"{score:.1%}",
        score >= least,
    )
    nearfit.Model(handle).save(scratch / name)
    yield from _compared(name, scratch / name, [example.input for example in test])


def _images(scratch: Path) -> Iterator[tuple[str, str, bool]]:
    """A real encoder of images would not fit in the pack, so this one has random weights."""
    import transformers
    from PIL import Image

    shape = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    transformers.ViTModel(transformers.ViTConfig(**shape)).save_pretrained(scratch / "vit")
    transformers.ViTImageProcessor().save_pretrained(scratch / "vit")
    files, random = [scratch / f"{number}.png" for number in range(40)], np.random.default_rng(0)
    for number, file in enumerate(files):
        Image.fromarray(random.integers(0, 128 << number % 2, (8, 8, 3), np.uint8)).save(file)
    pictures, labels = [*map(Image.open, files[:30])], ["dark", "light"] * 15
    nearfit.fit(pictures, labels, encoder=scratch / "vit").save(scratch / "images")
    yield from _compared("images", scratch / "images", [*map(str, files[30:])])


def check(folder: Path) -> bool:
    import torch

    if not devices.gpu():
        print("There is no GPU, so the CPU stands in for one, on a small sample.")
        devices._gpu = lambda: "cpu"
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for name in SETS for row in _texts(folder, name, Path(scratch))]
        rows += _images(Path(scratch))
    if devices.gpu() == "cuda":
        peak, total = torch.cuda.max_memory_allocated(), torch.cuda.mem_get_info()[1]
        rows.append(("The card's peak memory", f"{peak / 1e9:.1f} GB", peak < 0.75 * total))
    shown = [(what, found, "ok" if well else "FAILED") for what, found, well in rows]
    print(common.hardware(), table(["Check", "Found", ""], shown), sep="\n\n")
    return all(well for *_, well in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("pack", "check", "answer"))
    parser.add_argument("folder", type=Path)
    parser.add_argument("data", type=Path, nargs="?", default=Path("data"))
    arguments = parser.parse_args()
    if arguments.step == "pack":
        pack(arguments.folder, arguments.data)
    elif arguments.step == "answer":
        print(json.dumps(answer(arguments.folder, json.load(sys.stdin))))
    else:
        sys.exit(not check(arguments.folder))
