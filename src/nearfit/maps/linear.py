"""Maps with a closed form. Each takes paired rows x [N, S] and y [N, D].

A map is a matrix for the source, and one for the target unless that stays as it is.
"""

import numpy as np

from nearfit.maps.space import Floats

Matrices = tuple[Floats, Floats | None]


def _spectrum(rows: Floats) -> tuple[Floats, Floats]:
    """The eigenvectors [width, rank] and non-zero eigenvalues of rowsᵀ rows."""
    rows = rows.astype(np.float64)
    # Through the smaller Gram matrix: 60 brain scans may have 20,000 voxels each.
    wide = len(rows) < rows.shape[1]
    values, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    kept = values > 1e-10 * values[-1]
    values, vectors = values[kept], vectors[:, kept]
    return (rows.T @ vectors / np.sqrt(values) if wide else vectors), values


def _divide(rows: Floats, shrink: float, matrix: Floats) -> Floats:
    """(rowsᵀ rows + shrink I)⁻¹ matrix, for a matrix whose columns lie in the rows' span."""
    basis, values = _spectrum(rows)
    return basis / (values + shrink) @ (basis.T @ matrix)


def _svd(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """u, s and v, less the directions of strength zero, which the data leave arbitrary."""
    u, s, vt = np.linalg.svd(matrix.astype(np.float64), full_matrices=False)
    kept = s >= 1e-6 * s.max(initial=0)
    return u[:, kept], s[kept], vt[kept].T


def ridge(x: Floats, y: Floats, shrink: float) -> Matrices:
    return _divide(x, shrink, x.T @ y), None


def reverse(x: Floats, y: Floats, shrink: float) -> Matrices:
    """Ridge from the labels into the source space (Shigeto et al. 2015)."""
    back, _ = ridge(y, x, shrink)  # [D, S]
    if x.shape[1] <= y.shape[1]:
        return np.eye(x.shape[1]), back
    # The mapped labels span at most D directions. Working in those keeps them small, and changes
    # each query's cosines by one factor.
    u, s, v = _svd(back)
    return v, u * s


def orthogonal(x: Floats, y: Floats, shrink: float) -> Matrices:
    """The rotation that takes x nearest to y. It has nothing to shrink."""
    basis, _ = _spectrum(x)
    u, _, v = _svd((x @ basis).T @ y)
    return basis @ u @ v.T, None


def _canonical(x: Floats, y: Floats, shrink: float, dewhiten: bool) -> Matrices:
    (x_basis, x_values), (y_basis, y_values) = _spectrum(x), _spectrum(y)
    x_spread, y_spread = np.sqrt(x_values + shrink), np.sqrt(y_values + shrink)
    x_white, y_white = x_basis / x_spread, y_basis / y_spread
    u, correlation, v = _svd(x_white.T @ (x.T @ y) @ y_white)
    if not dewhiten:
        return x_white @ u * correlation, y_white @ v * correlation
    weight = np.sqrt(correlation)
    return (
        x_white @ u * weight @ (u.T * x_spread @ u),
        y_white @ v * weight @ (v.T * y_spread @ v),
    )


def whitened(x: Floats, y: Floats, shrink: float) -> Matrices:
    """Whiten both sides, rotate, re-weight, and undo the whitening (Artetxe et al. 2018)."""
    return _canonical(x, y, shrink, dewhiten=True)


def cca(x: Floats, y: Floats, shrink: float) -> Matrices:
    """Both sides in their canonical directions, each weighted by its correlation."""
    return _canonical(x, y, shrink, dewhiten=False)


def bilinear(x: Floats, y: Floats, shrink: float) -> Matrices:
    """Ridge on both sides: x W yᵀ should be 1 for a pair and 0 for every other seen label.

    After Romera-Paredes and Torr 2015.
    """
    forward, _ = ridge(x, y, shrink)
    labels = np.array(list({row.tobytes(): row for row in y}.values()))
    return _divide(labels, 1.0, forward.T).T, None


CLOSED_FORMS = {fit.__name__: fit for fit in (ridge, reverse, orthogonal, whitened, cca, bilinear)}
