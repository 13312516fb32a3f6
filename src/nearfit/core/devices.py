"""Whether there is a GPU, and how much it can take."""

import ctypes
import logging
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from nearfit.core.errors import has_torch

if TYPE_CHECKING:
    import torch

log = logging.getLogger("nearfit")

P = ParamSpec("P")
T = TypeVar("T")

_FIRST_PID = os.getpid()
_GPU_ERROR = re.compile(r"\b(CUDA|HIP|cuDNN|CUDNN|CUBLAS|HIPBLAS|MIOpen)")  # in torch's errors
_given_up = False
MOST_TOKENS = 32_768


def gpu() -> str | None:
    """Give torch's name for the GPU, if there is one. A forked process cannot use its parent's."""
    return _gpu() if os.getpid() == _FIRST_PID and not _given_up else None


@cache
def _gpu() -> str | None:
    # torch takes seconds to import, so it is asked only where there is a driver.
    driver = Path("/dev/kfd").exists()  # AMD's
    with suppress(OSError):
        driver = bool(ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1"))
    if not driver or os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not has_torch():
        return None
    import torch

    if not torch.cuda.is_available():
        return None
    try:  # A card that is full, or too old for this torch, counts as available.
        ones = torch.ones(8, 8, device="cuda")
        (ones @ ones).sum().item()
    except RuntimeError as error:
        _give_up(error)
        return None
    return "cuda"


def _give_up(error: RuntimeError) -> None:
    global _given_up
    if not _given_up:
        log.warning(
            "The GPU cannot be used (%s), so this process goes on with the CPU. "
            "CUDA_VISIBLE_DEVICES chooses another card, or none.",
            str(error).strip().partition("\n")[0][:200],
        )
    _given_up = True


def or_on_cpu(work: Callable[P, T]) -> Callable[P, T]:
    """If the GPU fails, give it up and do the work again. It must be safe to repeat."""

    @wraps(work)
    def attempted(*arguments: P.args, **keywords: P.kwargs) -> T:
        could_use_gpu = not _given_up
        try:
            return work(*arguments, **keywords)
        except RuntimeError as error:
            # If the GPU was given up midway, the work has failed on tensors that lie on both.
            if not (could_use_gpu and (_given_up or _GPU_ERROR.search(str(error))) and _gpu()):
                raise
            _give_up(error)
        return work(*arguments, **keywords)

    return attempted


def on_gpu(values: object) -> "torch.Tensor":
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
