"""The peak of a process's memory, on Linux."""

import re
from pathlib import Path


def peak(process: int | str = "self") -> float:
    """Give it in GB. getrusage would count the parent's too, as a process begins as a copy."""
    (kilobytes,) = re.findall(r"VmHWM:(.*)kB", Path(f"/proc/{process}/status").read_text())
    return int(kilobytes) * 1024 / 1e9
