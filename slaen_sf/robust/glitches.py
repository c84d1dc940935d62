"""Keeps a few wild cells, such as a logger's -9999, from steering a fit."""

import math

import numpy as np

from slaen_sf.arrays import Floats

SHARE = 0.02
"""Values that are more common than this are data, however far out they lie."""
_FENCE = 4


def trust(values: Floats, groups: np.ndarray | None = None, same_units: bool = False) -> Floats:
    """A weight for each row of `values` (n, inputs): 1, unless a cell lies far outside all but a few others.

    Rows are compared within their group, so that a rare class is no glitch. The weight falls as the fourth
    power of the distance: a glitch then counts for nothing, even in a variance, and a long tail still counts.
    Columns in the `same_units` are all measured against the widest.
    """
    weights, reach = np.ones(len(values)), _deviations(values)[1]
    reach = reach.max() if same_units else reach
    for group in [np.s_[:]] if groups is None else (groups == label for label in np.unique(groups)):
        if (n := len(values[group])) > 2:
            deviations, own = _deviations(values[group])
            fence = (_FENCE + 40 / n) * np.maximum(own, reach)
            excess = np.divide(deviations, fence, out=np.zeros_like(deviations), where=fence > 0)
            weights[group] = np.maximum(excess.max(1), 1) ** -4.0
    return weights


def centre_and_variance(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Of each column, unbiased under these weights."""
    shares = weights / weights.sum()
    centre = shares @ values
    return centre, shares @ (values - centre) ** 2 / max(1 - shares @ shares, 1e-12)


def _deviations(values: Floats) -> tuple[Floats, Floats]:
    """From each column's median, and the largest once the few largest are left out."""
    deviations, rank = (
        abs(values - np.median(values, axis=0)),
        len(values) - 1 - math.ceil(SHARE * len(values)),
    )
    return deviations, np.partition(deviations, rank, axis=0)[rank]
