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
    weights, columns = np.ones(len(values)), np.ascontiguousarray(values.T)
    ordered, few = np.sort(columns), min(math.ceil(SHARE * len(values)), len(values) - 1)
    # Half the span without the few extremes is within the reach, so most columns need no closer look.
    wild = ordered[:, -1] - ordered[:, 0] > _FENCE * (ordered[:, -1 - few] - ordered[:, few]) / 2
    if not wild.any():
        return weights
    reach = _deviations(columns)[1].max() if same_units else _deviations(columns[wild])[1]
    for group in [weights > 0] if groups is None else (groups == label for label in np.unique(groups)):
        if (n := np.count_nonzero(group)) > 2:
            deviations, own = _deviations(columns[wild].compress(group, 1))
            fence = (_FENCE + 40 / n) * np.maximum(own, reach)
            excess = np.divide(deviations, fence, out=np.zeros_like(deviations), where=fence > 0)
            weights[group] = np.maximum(excess.max(0), 1) ** -4.0
    return weights


def centre_and_variance(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Of each column, unbiased under these weights."""
    shares = weights / weights.sum()
    centre = shares @ values
    return centre, shares @ (values - centre) ** 2 / max(1 - float(shares @ shares), 1e-12)


def _deviations(columns: Floats) -> tuple[Floats, Floats]:
    """From each column's median, and the largest once the few largest are left out."""
    deviations, n = abs(columns - np.median(columns, axis=1, keepdims=True)), columns.shape[1]
    rank = n - 1 - math.ceil(SHARE * n)
    return deviations, np.partition(deviations, rank)[:, rank, None]
