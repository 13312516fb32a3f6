"""The light install's size and memory, and the time to start and to fit beside an older commit."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

import numpy as np

from benchmarks import common, rivals, sets
from benchmarks.common import timed
from benchmarks.jobs import Job
from benchmarks.memory import peak
from benchmarks.tables import table
from nearfit.formats.writers import write_examples

ROOT = Path(__file__).parent.parent
EARLIER = "51ba237"  # the last commit that answers with torch
ROUNDS, REQUESTS = 5, 500
ADD_EACH = """import json, statistics, sys, time, nearfit
model, seconds = nearfit.load(sys.argv[1]), []
for text in json.loads(sys.argv[2]):
    began = time.perf_counter()
    model.add([text], ["card_arrival"])
    seconds.append(time.perf_counter() - began)
print(statistics.median(seconds))"""


def _megabytes(folder: Path) -> float:
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) * 1024 / 1e6


@contextmanager
def served(command: list[Any]) -> Iterator[tuple[int, Callable[..., None]]]:
    """Give a server's process, and a way to post to it."""
    with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True) as server:
        if not (address := re.search(r"http://\S+", said := server.stderr.readline())):
            raise RuntimeError(said + server.stderr.read())

        def post(route: str, **body: Any) -> None:
            headers = {"Content-Type": "application/json"}
            urlopen(Request(address[0] + route, json.dumps(body).encode(), headers)).read()

        try:
            yield server.pid, post
        finally:
            server.send_signal(signal.SIGTERM)


def _serving_peak(command: list[Any], texts: list[str]) -> float:
    """Ask one by one and a hundred at once, and store examples. Gives megabytes."""
    with served(command) as (process, post):
        for number, text in enumerate(texts[:REQUESTS]):
            post("/predict", inputs=[text], method=("single", "fast")[number % 2])
            if not number % 50:
                post("/predict", inputs=texts[number : number + 100])
                post("/examples", examples=[{"text": text, "label": "card_arrival"}])
        return 1000 * peak(process)


def light(data: Path) -> dict[str, Any]:
    handle = common.scratch_copy(common.grown_model(data, "banking77"))
    with tempfile.TemporaryDirectory() as scratch:
        venv.create(folder := Path(scratch), with_pip=True)
        pip = [folder / "bin/pip", "install", "--quiet"]
        subprocess.run([*pip, ROOT / "light"], check=True)
        size = _megabytes(folder)
        subprocess.run([*pip, f"{ROOT / 'light'}[server]"], check=True)
        texts = rivals.texts(sets.shuffled(sets.load(data, "banking77").test, 0))
        memory = _serving_peak([folder / "bin/nearfit", "serve", handle.folder.path], texts)
    return {"size": size, "memory": memory}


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


JOBS = [Job(light), Job(beside_earlier)]


def tables() -> dict[str, str]:
    rows = [
        [what, f"{now:.3g}", f"{then:.3g}", f"{now / then:.2f}"]
        for what, (now, then) in Job(beside_earlier).result().get("seconds", {}).items()
    ]
    found = Job(light).result()
    sizes = {
        "A new virtual environment with `nearfit-light`, on disk": "size",
        "Its server with 10,000 examples, at its peak": "memory",
    }
    return {
        "light": table(["", "MB"], [[k, f"{found[v]:.0f}"] for k, v in sizes.items() if found]),
        "earlier": table(["From the shell", "Seconds", f"At {EARLIER}", "Ratio"], rows),
    }
