"""A server in its own process, and a client light enough to leave it the cores."""

import asyncio
import json
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"


@contextmanager
def serving(model: Path) -> Iterator[tuple[Path, int]]:
    """Serve a copy of a model. Gives the copy and the port."""
    with tempfile.TemporaryDirectory() as folder:
        copy, log = Path(shutil.copytree(model, Path(folder, "model"))), Path(folder, "log")
        command = [sys.executable, "-m", "nearfit", "serve", str(copy), "--port", "0"]
        with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as process:
            try:
                while not (port := re.search(r"http://\S+:(\d+)\n", log.read_text())):
                    try:
                        process.wait(0.2)
                    except subprocess.TimeoutExpired:
                        continue
                    raise RuntimeError(log.read_text())
                yield copy, int(port[1])
            finally:
                process.terminate()


class Client:
    """Keeps its connections open, and makes another whenever all are busy."""

    def __init__(self, port: int) -> None:
        self.port = port
        self._idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def send(self, method: str, path: str, body: Any = None) -> tuple[int, bytes]:
        while self._idle and self._idle[-1][0].at_eof():  # The server closes long-idle ones.
            self._idle.pop()[1].close()
        link = self._idle.pop() if self._idle else await asyncio.open_connection(HOST, self.port)
        data = b"" if body is None else json.dumps(body).encode()
        link[1].write(
            f"{method} {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(data)}\r\n\r\n".encode()
            + data
        )
        head = await link[0].readuntil(b"\r\n\r\n")
        reply = await link[0].readexactly(int(re.findall(rb"content-length: (\d+)", head)[0]))
        self._idle.append(link)
        return int(head.split()[1]), reply

    async def call(self, method: str, path: str, body: Any = None) -> Any:
        status, reply = await self.send(method, path, body)
        if status >= 300:
            raise RuntimeError(f"{method} {path} gave {status}: {reply.decode()}")
        return json.loads(reply)

    async def predict(self, text: str, **options: Any) -> dict[str, Any]:
        return (await self.call("POST", "/predict", {"inputs": [text], **options}))["predictions"][
            0
        ]

    async def megabytes(self) -> float:
        metrics = (await self.send("GET", "/metrics"))[1]
        return float(re.findall(rb"\nprocess_resident_memory_bytes (\S+)", metrics)[0]) / 1e6

    def close(self) -> None:
        for _, writer in self._idle:
            writer.close()
