"""Teach an encoder to put examples of one class together, and apart from those of like classes.

This is the supervised contrastive loss of Khosla et al. 2020. It shapes the space that the local
fit searches, which a head's loss does only by the way.
"""

from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from nearfit.core.arrays import normalize

CLASSES_IN_STEP, EXAMPLES_OF_CLASS = 8, 4
CHOICES = 256  # the runs of examples among which a step's are chosen
TEMPERATURE, JITTER = 0.1, 0.05


def contrast_losses(rows: Tensor, targets: Tensor) -> Tensor:
    """Give each row's loss at picking the others of its class. A row with none costs nothing."""
    # [R, D], [R, C] -> [R]
    rows, diagonal = F.normalize(rows), torch.eye(len(rows), dtype=torch.bool, device=rows.device)
    picks = (rows @ rows.T / TEMPERATURE).masked_fill(diagonal, -1e4).log_softmax(1)
    alike = (targets @ targets.T).masked_fill(diagonal, 0)
    return -(picks * alike).sum(1) / alike.sum(1).clamp(min=1)


def contrast_batches(
    classes: NDArray[np.int64], directions: NDArray[np.float32], random: np.random.Generator
) -> list[list[int]]:
    """Deal the examples into one epoch's steps, each with a few of several like classes."""
    # classes: [N]; directions: [C, D], where each class lies
    order = random.permutation(len(classes))
    order = order[classes[order].argsort(kind="stable")]
    runs = [
        run
        for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1)
        for run in np.array_split(members, max(1, round(len(members) / EXAMPLES_OF_CLASS)))
    ]
    units, steps = normalize(directions), []
    for choices in np.array_split(random.permutation(len(runs)), -(-len(runs) // CHOICES)):
        kinds = np.array([classes[runs[choice][0]] for choice in choices])
        for group in _groups(kinds, units[kinds] @ units[kinds].T, random):
            steps.append([int(number) for choice in choices[group] for number in runs[choice]])
    return [steps[number] for number in random.permutation(len(steps))]


def _groups(
    kinds: NDArray[np.int64], cosines: NDArray[np.float32], random: np.random.Generator
) -> Iterator[NDArray[np.int64]]:
    """Join each run that is left with the nearest others, of different classes while any last."""
    left = np.arange(len(kinds))
    while len(left):
        ranked = left[np.argsort(random.normal(-cosines[left[0], left], JITTER))]
        repeats = np.ones(len(ranked), dtype=bool)
        repeats[np.unique(kinds[ranked], return_index=True)[1]] = False
        ranked = ranked[repeats.argsort(kind="stable")]
        yield ranked[:CLASSES_IN_STEP]
        left = np.sort(ranked[CLASSES_IN_STEP:])
