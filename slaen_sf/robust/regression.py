"""A robust linear regression, by a fixed number of steps of iteratively reweighted least squares."""

from collections.abc import Callable

import numpy as np

from slaen_sf.arrays import Floats


def reweighted(
    outcomes: Floats,
    design: Floats,
    start: Floats,
    weights_of: Callable[[Floats], Floats],
    steps: int,
    ridge: Callable[[Floats], float],
) -> tuple[Floats, Floats]:
    """Fits outcomes = coefficients @ design. Leading axes hold separate regressions.

    Each step weighs the shots by their residuals r, and moves the coefficients by the solution of

        (design W design^T + ridge) step = design W r.

    Args:
        outcomes: (..., shots).
        design: (..., terms, shots).
        start: the first coefficients, (..., terms).
        weights_of: maps the residuals to the weights W.
        ridge: maps the weights to what keeps the equations solvable where the design does not fix a term.

    Returns:
        The coefficients and the residuals.
    """
    coefficients = start
    identity = np.eye(start.shape[-1])
    for _ in range(steps):
        residuals = outcomes - np.vecmat(coefficients, design)
        weights = weights_of(residuals)
        weighted = design * weights[..., None, :]
        matrix = weighted @ design.mT + ridge(weights) * identity
        coefficients = coefficients + np.linalg.solve(matrix, weighted @ residuals[..., None])[..., 0]
    return coefficients, outcomes - np.vecmat(coefficients, design)
