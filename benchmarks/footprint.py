"""The light install's size and memory."""

import json
import re
import signal
import subprocess
import tempfile
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.request import Request, urlopen

from benchmarks import common, rivals, sets
from benchmarks.jobs import Job
from benchmarks.memory import peak
from benchmarks.tables import table

ROOT = Path(__file__).parent.parent
REQUESTS = 500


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


JOBS = [Job(light)]


def tables() -> dict[str, str]:
    found = Job(light).result()
    sizes = {
        "A new virtual environment with `nearfit-light`, on disk": "size",
        "Its server with 10,000 examples, at its peak": "memory",
    }
    return {
        "light": table(["", "MB"], [[k, f"{found[v]:.0f}"] for k, v in sizes.items() if found]),
    }
