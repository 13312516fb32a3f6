"""The space in which neighbours are found."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

FEWEST_ROWS = 20
MOST_MEAN = 0.5  # the squared length of the rows' mean, as a share of their variance


def whitening(rows: Tensor, groups: Tensor, shrink: float) -> Tensor:
    """Give the map that plays down the ways in which rows with one target differ."""
    # rows: [R, D], groups: [R] -> [D, D]
    identity = torch.eye(rows.shape[1], device=rows.device)
    if len(rows) < FEWEST_ROWS:
        return identity
    rows, sizes = F.normalize(rows), groups.bincount()
    means = rows.new_zeros(len(sizes), rows.shape[1]).index_add_(0, groups, rows) / sizes[:, None]
    scatter = rows - means[groups]
    values, axes = torch.linalg.eigh((scatter.T @ scatter).double())
    relative = values.clamp(min=0) / values.mean().clamp(min=1e-6)
    matrix = ((axes * (relative + shrink).rsqrt()) @ axes.T).float()
    # Some encoders put all inputs in a narrow cone, where every cosine is near 1.
    mapped = rows @ matrix
    mean = mapped.mean(0)
    ratio = float(MOST_MEAN * mapped.var(0).sum() / mean.square().sum().clamp(min=1e-12))
    axis = F.normalize(mean, dim=0)
    return matrix @ (identity - (1 - math.sqrt(min(1, max(ratio, 1e-3)))) * axis.outer(axis))


class Space(nn.Module):
    """Joins a row's views, each whitened: the last layer, and for text its words out of context."""

    maps: Tensor
    shares: Tensor

    def __init__(self, width: int, views: int = 1) -> None:
        super().__init__()
        self.register_buffer("maps", torch.eye(width).repeat(views, 1, 1))
        self.register_buffer("shares", torch.full((views,), 1 / views))

    @classmethod
    def fitted(cls, views: Tensor, groups: Tensor, shrink: float, words: float) -> "Space":
        # views: [R, V, D]
        shares = [1 - words, words] if words and views.shape[1] > 1 else [1.0]
        space = cls(views.shape[2], len(shares)).to(views.device)
        space.shares.copy_(torch.tensor(shares))
        for view in range(len(shares)):
            space.maps[view] = whitening(views[:, view], groups, shrink)
        return space

    @property
    def width(self) -> int:
        return self.maps.shape[0] * self.maps.shape[1]

    def forward(self, views: Tensor) -> Tensor:
        # [R, V, D] -> [R, V * D], of unit length
        mapped = F.normalize(views[:, : len(self.maps)].transpose(0, 1) @ self.maps, dim=2)
        return (mapped * self.shares.sqrt()[:, None, None]).transpose(0, 1).flatten(1)

    def last_layer(self, vectors: Tensor) -> Tensor:
        """Get back the direction that each row had in the encoder's last layer."""
        inverse = torch.linalg.inv(self.maps[0].double()).float()
        return F.normalize(vectors[:, : len(inverse)] @ inverse)
