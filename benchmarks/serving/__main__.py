"""python -m benchmarks.serving DATA speed|soak|fuzz"""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks import provenance, sets
from benchmarks.common import fit, grown_model, kept_model
from benchmarks.serving import soak, speed
from benchmarks.serving.client import HOST, Client, serving

SLOW_ROUTES = "^/(refit|suspects)$"  # Each call goes through the whole memory.


def _schemathesis(port: int, *routes: str) -> int:
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run"),
        f"http://{HOST}:{port}/openapi.json",
        *("--checks", "not_a_server_error,response_schema_conformance,status_code_conformance"),
        *(*routes, "--max-examples", "50", "--seed", "0"),
    ]
    with tempfile.TemporaryDirectory() as scratch:
        return subprocess.run(command, cwd=scratch).returncode


def fuzz(data: Path, port: int) -> int:
    """Run schemathesis on the server's own document; for the slow routes, with a small memory."""
    failed = _schemathesis(port, "--exclude-path-regex", SLOW_ROUTES)
    found = sets.load(data, "banking77")
    small = kept_model(
        "banking77-small", lambda: fit(found.schema, found.train[:300:5], frozen=True)
    )
    with serving(small) as (_, other):
        return _schemathesis(other, "--include-path-regex", SLOW_ROUTES) or failed


async def load(arguments: argparse.Namespace, path: Path, port: int) -> dict[str, Any]:
    test, client = sets.shuffled(sets.load(arguments.data, "banking77").test, 0), Client(port)
    try:
        if arguments.part == "soak":
            return await soak.measure(client, path, test, 60 * arguments.minutes)
        return await speed.measure(client, path, [example.input for example in test])
    finally:
        client.close()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds banking77")
    parser.add_argument("part", choices=("speed", "soak", "fuzz"))
    parser.add_argument("--minutes", type=float, default=10, help="of the soak")
    arguments = parser.parse_args()
    with serving(grown_model(arguments.data, "banking77")) as (path, port):
        if arguments.part == "fuzz":
            return fuzz(arguments.data, port)
        found = asyncio.run(load(arguments, path, port))
    print(json.dumps(provenance.stamp() | found, indent=2))
    return 0


if __name__ == "__main__":
    sys.exit(main())
