"""Small operations on arrays. Those that take `Values` work on torch's tensors too.

So pooling, dense layers and the search are written once, for NumPy, for training and for a GPU.
"""

import mmap
import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[Any]
Ints: TypeAlias = NDArray[Any]
Values: TypeAlias = Any  # an array or a tensor
Weights: TypeAlias = dict[str, Floats]

GROUP = 8


def library(values: Values) -> Any:
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


def like(values: Values, other: Values) -> Values:
    """Put values where `other` is."""
    if isinstance(other, np.ndarray):
        return values
    return library(other).as_tensor(values).to(other.device, non_blocking=True)


def room_for(kind: Values, count: int) -> Values:
    """Make room for rows like these, which goes back to the system when it is dropped.

    malloc would keep such blocks for reuse, some for each thread that has ever written.
    """
    if not isinstance(kind, np.ndarray):
        return kind.new_empty(count, *kind.shape[1:])
    row = kind.itemsize * int(np.prod(kind.shape[1:]))
    pages = mmap.mmap(-1, count * row, access=mmap.ACCESS_COPY)
    return np.frombuffer(pages, kind.dtype).reshape(count, *kind.shape[1:])


def to_numpy(values: Values) -> Floats:
    return values if isinstance(values, np.ndarray) else values.detach().cpu().numpy()


def normalize(values: Values) -> Values:
    """Scale the last axis to unit length. Zeros stay zeros."""
    return values / (values * values).sum(-1)[..., None].clip(1e-24) ** 0.5


def add_at(total: Values, places: Ints, values: Values, weights: Floats) -> None:
    """Add each weighted row of `values` to the row of `total` at its place."""
    if not isinstance(total, np.ndarray):
        total.index_add_(0, like(places, total), values * like(weights, total)[:, None])
        return
    touched: slice | Ints = slice(None)
    if len(total) > 8:
        touched, places = np.unique(places, return_inverse=True)
    # A product is several times as quick as np.add.at.
    shares = np.zeros((len(total[touched, :0]), len(places)), np.float32)
    shares[places, np.arange(len(places))] = weights
    total[touched] += shares @ values


def max_at(total: Values, places: Ints, values: Values) -> Values:
    if not isinstance(total, np.ndarray):
        return total.scatter_reduce(
            0, like(places, total)[:, None].expand_as(values), values, "amax"
        )
    np.maximum.at(total, places, values)
    return total


def top(values: Values, k: int) -> tuple[Floats, Ints]:
    """Give the k largest of each row, largest first, and their places."""
    if not isinstance(values, np.ndarray):
        largest = values.topk(k)
        return to_numpy(largest.values), to_numpy(largest.indices)
    rows, width = np.arange(len(values))[:, None], values.shape[1]
    if k and (groups := width // GROUP) > 4 * k:
        # The largest lie in the groups whose own largest are, and those are quick to find.
        maxima = values[:, : groups * GROUP].reshape(len(values), GROUP, groups).max(1)
        chosen = maxima.argpartition(-k, 1)[:, -k:, None] + groups * np.arange(GROUP)
        rest = np.arange(groups * GROUP, width) + 0 * rows
        places = np.concatenate([chosen.reshape(len(values), k * GROUP), rest], 1)
        places = places[rows, values[rows, places].argpartition(-k, 1)[:, -k:]]
    else:
        places = values.argpartition(-k, 1)[:, -k:] if k else np.zeros((len(values), 0), int)
    places = places[rows, (-values[rows, places]).argsort(1)]
    return values[rows, places], places


def runs(starts: Ints, sizes: Ints) -> Ints:
    """Count up from each start, as many numbers as its size, and lay them end to end."""
    shifts = (starts - sizes.cumsum() + sizes).repeat(sizes)
    return shifts + np.arange(len(shifts))


def log_softmax(values: Floats) -> Floats:
    shifted = values - values.max(1, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(1, keepdims=True).clip(1))


def softmax(values: Floats) -> Floats:
    powers = np.exp(values - values.max(-1, keepdims=True, initial=-np.inf))
    return powers / powers.sum(-1, keepdims=True)


def sigmoid(values: Floats) -> Floats:
    return np.exp(-np.logaddexp(0, -values))


def prefixed(prefix: str, weights: Weights) -> Weights:
    return {f"{prefix}.{name}": values for name, values in weights.items()}


def under(prefix: str, weights: Weights) -> Weights:
    """Take back what `prefixed` gave."""
    start = f"{prefix}."
    return {k.removeprefix(start): v for k, v in weights.items() if k.startswith(start)}
