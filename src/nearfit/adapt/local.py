"""The local fit: kernel ridge regression on each query's nearest rows, solved exactly."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from nearfit.adapt.bank import FLOATS_AT_ONCE, Bank
from nearfit.adapt.points import Points
from nearfit.adapt.settings import Settings
from nearfit.tasks.columns import Columns

QUERIES_AT_ONCE = {"cpu": 256, "cuda": 8192}
FADE = 0.02  # the widest band of cosines in which the last neighbours fade out
VOTERS, VOTE_TEMPERATURE = 32, 0.05


@dataclass(frozen=True)
class Neighbours:
    rows: Tensor  # [Q, K], nearest first
    cosines: Tensor
    weights: Tensor


def in_blocks(queries: Tensor, fit: Callable[[Tensor], Neighbours]) -> Neighbours:
    parts = [fit(block) for block in queries.split(QUERIES_AT_ONCE[queries.device.type])]
    if len(parts) == 1:
        return parts[0]
    return Neighbours(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


def ridge_weights(near: Tensor, queries: Tensor, presence: Tensor, settings: Settings) -> Tensor:
    """Solve (G + ridge / presence²) w = g for each query."""
    # near: [Q, K, D], queries: [Q, D], presence: [Q, K] -> [Q, K]
    presence, cosines = presence.double(), (queries[:, None] @ near.mT)[:, 0]
    gram = (near @ near.mT).double().sub_(1).mul_(settings.gamma).exp_()
    gram.mul_(presence[:, :, None]).mul_(presence[:, None, :])
    gram.diagonal(dim1=1, dim2=2).add_(settings.ridge)
    kernel = (settings.gamma * (cosines.double() - 1)).exp() * presence
    lower = torch.linalg.cholesky_ex(gram).L
    half = torch.linalg.solve_triangular(lower, kernel[..., None], upper=False)
    return (torch.linalg.solve_triangular(lower.mT, half, upper=True)[..., 0] * presence).float()


def weigh(
    bank: Bank, queries: Tensor, cosines: Tensor, rows: Tensor, settings: Settings
) -> Neighbours:
    """Fit on the first `k` of these rows, for queries that were gathered with their context.

    They fade out toward the next one, so that rounding, which can swap the last neighbour
    for the next, does not move the answer.
    """
    k = settings.k
    presence = torch.ones_like(cosines[:, :k])
    if rows.shape[1] > k:
        margins = cosines[:, :k] - cosines[:, k, None]
        presence = (margins / (margins[:, :1] / 4).clamp(1e-5, FADE)).clamp(max=1)
    cosines, rows = cosines[:, :k], rows[:, :k]
    size = rows.shape[1] * max(rows.shape[1], queries.shape[1])
    step = max(1, FLOATS_AT_ONCE[rows.device.type] // 4 // max(1, size))
    parts = zip(rows.split(step), queries.split(step), presence.split(step), strict=True)
    weights = [ridge_weights(bank.gather(r, settings.context), q, p, settings) for r, q, p in parts]
    return Neighbours(rows, cosines, torch.cat(weights))


def local_fit(bank: Bank, queries: Points, settings: Settings) -> Neighbours:
    def fit(part: Tensor) -> Neighbours:
        cosines, rows = bank.nearest(queries.gather(part), settings.k + 1)
        return weigh(bank, queries.gather(part, settings.context), cosines, rows, settings)

    return in_blocks(queries.numbers(), fit)


def vote(bank: Bank, queries: Tensor, k: int) -> Neighbours:
    def fit(part: Tensor) -> Neighbours:
        cosines, rows = bank.nearest(part, k)
        return Neighbours(rows, cosines, (cosines / VOTE_TEMPERATURE).softmax(1))

    return in_blocks(queries, fit)


def weighted_targets(bank: Bank, columns: Columns, rows: Tensor, weights: Tensor) -> Tensor:
    return columns.weighted(bank.codes[rows], weights * bank.values[rows])


def blend(
    bank: Bank, columns: Columns, near: Neighbours, base: Tensor, settings: Settings
) -> Tensor:
    """Mix the neighbours' targets with the base's estimate.

    The base stands in for part of each neighbour that it was fitted with, and for none of the
    others. So what is added later always counts in full, however good the base was at first.
    """
    seen = bank.serials(near.rows) <= bank.seen
    if columns.any_novel:
        seen &= ~columns.are_novel(bank.codes[near.rows])
    yielded = near.weights * seen * (1 - settings.mix)
    share = yielded.sum(1, keepdim=True)
    if columns.output.per_label:
        share = share.clamp(min=1e-3)  # With no neighbour near, the base breaks the tie.
    else:  # A score is not drawn toward zero when the weights fall short of one.
        share = share + 1 - near.weights.sum(1, keepdim=True)
    mixed = weighted_targets(bank, columns, near.rows, near.weights - yielded) + share * base
    if settings.reach:
        # This is the share of the query that its neighbours explain, as in a Gaussian process.
        covered = (near.weights * (settings.gamma * (near.cosines - 1)).exp()).sum(1, keepdim=True)
        mixed = base.lerp(mixed, (covered / settings.reach).clamp(0, 1) ** 3)
    return mixed
