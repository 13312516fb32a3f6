"""Weights that play down the source's noisy dimensions, such as voxels that ignore the word."""

import numpy as np

from nearfit.maps.space import Floats

SHARPNESS = 4.0


def weights(x: Floats, y: Floats) -> Floats:
    """[S]: exp(4 r), where r correlates a column of x with its leave-one-out ridge fit from y."""
    x, y = x - x.mean(axis=0), y - y.mean(axis=0, dtype=np.float64)
    solved = np.linalg.solve(y.T @ y + np.eye(y.shape[1]), y.T)  # [D, N]
    leverage = np.einsum("ij,ji->i", y, solved)[:, None]
    predicted = (y @ (solved @ x) - leverage * x) / (1 - leverage)
    scale = np.linalg.norm(predicted, axis=0) * np.linalg.norm(x, axis=0)
    correlation = np.einsum("ij,ij->j", predicted, x) / np.maximum(scale, 1e-12)
    return np.exp(SHARPNESS * (correlation - correlation.max())).astype(np.float32)
