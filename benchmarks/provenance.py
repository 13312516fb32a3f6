"""What made a figure: the code, its commit and the machine."""

import ast
import hashlib
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import nearfit

HERE = Path(__file__).parent
CACHES = Path(os.environ.get("BENCH_CACHE", Path.home() / ".cache" / "nearfit-bench"))


def digest(folder: Path, files: Iterable[Path]) -> str:
    contents = sorted((file.relative_to(folder).as_posix(), file.read_bytes()) for file in files)
    return hashlib.sha256(repr(contents).encode()).hexdigest()[:12]


def _library() -> str:
    folder = Path(nearfit.__file__).parent
    files = (file for file in folder.rglob("[!.]*") if "__pycache__" not in file.parts)
    return digest(folder, filter(Path.is_file, files))


@cache
def code(module: str) -> str:
    """Hash a module of the benchmarks, with those that it imports and the versions they pin."""
    files, names = set(), [module]
    while names:
        package, *parts = names.pop().split(".")
        file = HERE.joinpath(*parts[:-1], f"{parts[-1]}.py") if parts else HERE
        if package != HERE.name or file in files or not file.is_file():
            continue
        files |= {file, *file.parent.glob(f"{file.stem}.txt")}
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module:
                names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return digest(HERE, files)


def _output(*command: str) -> str:
    try:
        return subprocess.run(command, cwd=HERE, capture_output=True, text=True).stdout.strip()
    except OSError:
        return ""


def _commit() -> str:
    """Give the last commit that changed the library."""
    changed = _output("git", "status", "--porcelain", "--", "../src", ".", ":!results")
    commit = _output("git", "log", "-1", "--format=%h", "--", "../src")
    return commit + "-dirty" * bool(changed) if commit else "unknown"


# Taken at the start, since the files may be edited during a run.
LIBRARY, COMMIT = _library(), _commit()


def _processor() -> str:
    if sys.platform == "darwin":
        return _output("sysctl", "-n", "machdep.cpu.brand_string")
    info = Path("/proc/cpuinfo")
    pattern = re.compile(r"^model name\s*: *(.+)", re.IGNORECASE | re.MULTILINE)
    # On ARM, only lscpu knows the name.
    found = pattern.search(info.read_text() if info.exists() else "") or pattern.search(
        _output("lscpu")
    )
    return found[1] if found else platform.processor() or platform.machine()


def hardware() -> str:
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
    torch = sys.modules.get("torch")  # A GPU is used only through torch.
    gpu = f", {torch.cuda.get_device_name()}" if torch and torch.cuda.is_available() else ""
    return f"{_processor()}, {cores} cores{gpu}"


def stamp() -> dict[str, str]:
    return {"commit": COMMIT, "hardware": hardware()}


def caption() -> str:
    return f"Commit {COMMIT}, on {hardware()}."
