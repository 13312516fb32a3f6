"""The peak of a process's memory, on Linux."""

import re
from pathlib import Path


def peak() -> float:
    """Give this process's, in GB. getrusage would count its parent's too, as it began as a copy."""
    (kilobytes,) = re.findall(r"VmHWM:(.*)kB", Path("/proc/self/status").read_text())
    return int(kilobytes) * 1024 / 1e9
