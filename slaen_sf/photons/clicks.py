"""Threshold detectors in bright light, where clicks are cheaper to draw than the counts behind them."""

import math

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.jit import kernel

MOST_MODES = 30
"""The time doubles with each detector that clicks."""


def click(means: Floats, covariances: Floats, shots: int, rng: np.random.Generator) -> Indices:
    """As `count`, one detector after the other. Shots that agree so far share the work."""
    modes = means.shape[1] // 2
    limits.enforce("the number of entangled modes in bright light", modes, MOST_MODES, "detect fewer modes")
    spreads, clicks = covariances + VACUUM_VARIANCE * np.eye(2 * modes), np.zeros((shots, modes), np.intp)
    together = [np.arange(shots)] if len(means) == len(spreads) == 1 else np.arange(shots)[:, None]
    branches = [(group, 1.0) for group in together]
    for mode in range(modes):
        parents, branches = branches, []
        for group, chance in parents:
            pattern = clicks[group[0], : mode + 1]
            rows = np.add.outer(np.argsort(pattern), [0, modes]).ravel()
            mean, spread = means[group[0] % len(means)], spreads[group[0] % len(spreads)]
            dark = _chance(mean[rows], spread[rows[:, None], rows], len(pattern) - pattern.sum())
            clicks[group, mode] = fired = rng.random(len(group)) * chance >= dark
            parts = (group[~fired], dark), (group[fired], chance - dark)
            branches += [part for part in parts if len(part[0])]
    return clicks


@kernel(error_model="numpy")
def _chance(mean: Floats, spread: Floats, dark: int) -> float:
    """That the first `dark` modes are empty and the others are not, for Husimi moments in xpxp order.

    It is an alternating sum over which of the others are empty too. The Walrus's `threshold_detection_prob`
    gives the same, but compiles for half a minute in every process.
    """
    size = len(mean)
    given, weights = np.empty((size // 2 + 1, size + 1, size)), np.ones(size // 2 + 1)
    for j in range(size):  # the last row is the mean
        for i in range(size + 1):
            given[0, i, j] = spread[i, j] if i < size else mean[j]
    chosen, depth, mode, total = np.empty(size // 2, np.intp), 0, 0, 0.0
    while True:
        if 2 * mode == size:
            depth -= 1
            if depth < dark:
                return total
            mode = chosen[depth] + 1
            continue
        weight, old, new = weights[depth] * (1 if mode < dark else -1), given[depth], given[depth + 1]
        for row in 2 * mode, 2 * mode + 1:
            variance = old[row, row]
            weight *= math.exp(-(old[size, row] ** 2) / (2 * variance)) / math.sqrt(2 * variance)
            for i in range(row + 1, size + 1):
                for j in range(row + 1, min(i + 1, size)):
                    new[i, j] = old[i, j] - old[i, row] * old[j, row] / variance
            old = new
        chosen[depth], weights[depth + 1] = mode, weight
        depth, mode = depth + 1, mode + 1
        if depth >= dark:
            total += weight
