"""The time to start, to fit and to add, beside the first release."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import common, rivals, sets
from benchmarks.common import timed
from benchmarks.footprint import ROOT
from benchmarks.jobs import Job
from benchmarks.tables import table
from nearfit.formats.writers import write_examples

EARLIER = "51ba237"  # the last commit that answers with torch
ROUNDS = 5
ADD_EACH = """import json, statistics, sys, time, nearfit
model, seconds = nearfit.load(sys.argv[1]), []
for text in json.loads(sys.argv[2]):
    began = time.perf_counter()
    model.add([text], ["card_arrival"])
    seconds.append(time.perf_counter() - began)
print(statistics.median(seconds))"""


def beside_earlier(data: Path) -> dict[str, Any]:
    """Both are run from the shell, on a grown model of their own making."""
    found, seconds = sets.load(data, "banking77"), {}
    with tempfile.TemporaryDirectory() as scratch:
        archive = subprocess.check_output(["git", "archive", EARLIER, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=scratch, check=True)
        for name, part in zip(("first", "rest"), common.tenth(found.train), strict=True):
            write_examples(Path(scratch, f"{name}.jsonl"), found.schema, part)
        sources = {"now": ROOT / "src", "then": Path(scratch, "src")}

        def python(model: str, *words: str) -> bytes:
            own = {"PYTHONPATH": str(sources[model]), "PYTHONDONTWRITEBYTECODE": ""}
            how = {"cwd": scratch, "env": os.environ | own, "stderr": subprocess.DEVNULL}
            return subprocess.check_output([sys.executable, *words], **how)

        def run(model: str, verb: str, *words: str) -> float:
            named = [*words, "-o", model] if verb == "fit" else [model, *words]
            return timed(lambda: python(model, "-m", "nearfit", verb, *named))[1]

        seconds["`fit`, fine-tuning on 1,000 texts"] = [
            run(m, "fit", "first.jsonl") for m in sources
        ]
        seconds["`add` of 9,000 more"] = [run(model, "add", "rest.jsonl") for model in sources]
        asked = ("predict", "--input", "my card never came")
        rounds = [[run(model, *asked) for model in sources] for _ in range(ROUNDS)]
        seconds["A first answer"] = np.median(rounds, 0).tolist()
        texts = json.dumps(rivals.texts(found.test[::15]))
        seconds["The median `add` of one example, in Python"] = [
            float(python(model, "-c", ADD_EACH, model, texts)) for model in sources
        ]
    return {"seconds": seconds}


JOBS = [Job(beside_earlier)]


def tables() -> dict[str, str]:
    rows = [
        [what, f"{now:.3g}", f"{then:.3g}", f"{now / then:.2f}"]
        for what, (now, then) in Job(beside_earlier).result().get("seconds", {}).items()
    ]
    return {"earlier": table(["From the shell", "Seconds", f"At {EARLIER}", "Ratio"], rows)}
