"""Threshold detectors in bright light, where clicks are cheaper to draw than the counts behind them.

The chance that n modes are empty is pi^n times their Husimi function at zero. That of a pattern of clicks
follows by inclusion and exclusion, as the Torontonian of Quesada, Arrazola and Killoran, Phys. Rev. A 98,
062322 (2018).
The Walrus's `threshold_detection_prob` gives the same, but compiles for half a minute in every process.
"""

import math

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.jit import kernel


def click(means: Floats, covariances: Floats, shots: int, rng: np.random.Generator) -> Indices:
    """As `counting.count`, one detector after the other. Shots that agree so far share the work."""
    n_modes = means.shape[1] // 2
    limits.enforce(
        "the number of entangled modes in bright light", n_modes, limits.MAX_CLICKS, "detect fewer modes"
    )
    husimi = covariances + VACUUM_VARIANCE * np.eye(2 * n_modes)
    clicks = np.zeros((shots, n_modes), np.intp)
    same_state = [np.arange(shots)] if len(means) == len(husimi) == 1 else np.arange(shots)[:, None]
    groups = [(members, 1.0) for members in same_state]  # each with the chance of its pattern so far
    for mode in range(n_modes):
        divided: list[tuple[np.ndarray, float]] = []
        for members, chance in groups:
            shot = members[0]
            pattern = clicks[shot, : mode + 1]  # if this mode stays dark
            rows = np.add.outer(np.argsort(pattern), [0, n_modes]).ravel()
            mean = means[shot % len(means)][rows]
            covariance = husimi[shot % len(husimi)][rows[:, None], rows]
            chance_if_dark = _chance(mean, covariance, len(pattern) - pattern.sum())
            fired = rng.random(len(members)) * chance >= chance_if_dark
            clicks[members, mode] = fired
            divided += (members[~fired], chance_if_dark), (members[fired], chance - chance_if_dark)
        groups = [(members, chance) for members, chance in divided if len(members)]
    return clicks


@kernel(error_model="numpy")
def _chance(mean: Floats, covariance: Floats, n_dark: int) -> float:
    """That the first `n_dark` modes are empty and the others are not, for Husimi moments in xpxp order.

    It sums, over every set of the others, (-1)^(size of the set) times the chance that those are empty too.
    The sets are visited depth first, and each conditions its parent's moments on one more mode being at zero.
    """
    size = len(mean)
    n_modes = size // 2
    # For each depth: the conditional covariance with the mean as a last row, and the signed chance so far.
    moments = np.empty((n_modes + 1, size + 1, size))
    weights = np.ones(n_modes + 1)
    chosen = np.empty(n_modes, np.intp)
    for j in range(size):
        for i in range(size + 1):
            moments[0, i, j] = covariance[i, j] if i < size else mean[j]
    depth = mode = 0
    total = 0.0
    while True:
        if mode == n_modes:  # back up, and try the next mode in the place of the last one chosen
            depth -= 1
            if depth < n_dark:
                return total
            mode = chosen[depth] + 1
            continue
        weight = weights[depth] * (1 if mode < n_dark else -1)
        old, new = moments[depth], moments[depth + 1]
        for row in 2 * mode, 2 * mode + 1:
            variance = old[row, row]
            weight *= math.exp(-(old[size, row] ** 2) / (2 * variance)) / math.sqrt(2 * variance)
            for i in range(row + 1, size + 1):
                for j in range(row + 1, min(i + 1, size)):
                    new[i, j] = old[i, j] - old[i, row] * old[j, row] / variance
            old = new
        chosen[depth] = mode
        depth += 1
        mode += 1
        weights[depth] = weight
        if depth >= n_dark:
            total += weight
