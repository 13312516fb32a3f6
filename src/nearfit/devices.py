"""Whether there is a GPU, and how much it can take."""

import ctypes
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from nearfit.errors import has_torch

_HOME = os.getpid()
MOST_TOKENS = 32_768


def gpu() -> str | None:
    """Give torch's name for the GPU, if there is one. A forked process cannot use its parent's."""
    return _gpu() if os.getpid() == _HOME else None


@cache
def _gpu() -> str | None:
    # torch takes seconds to import, so it is asked only where there is a driver.
    driver = Path("/dev/kfd").exists()  # AMD's
    with suppress(OSError):
        driver = bool(ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1"))
    if not driver or os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not has_torch():
        return None
    import torch

    return "cuda" if torch.cuda.is_available() else None


def on_gpu(values: Any) -> Any:
    import torch

    return torch.as_tensor(values, device=gpu())


def tokens_that_fit(free_bytes: int, depth: int, width: int) -> int:
    """Give the tokens that a step can take, in half of a card's free memory."""
    # Training keeps about 80 bytes for each token, layer and coordinate.
    return min(MOST_TOKENS, free_bytes // 2 // (80 * depth * width))


def _after_fork() -> None:
    if "torch" in sys.modules:  # It would wait for ever for its parent's threads.
        sys.modules["torch"].set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
