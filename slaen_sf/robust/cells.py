"""Residuals gathered into narrow bins, so that fitting a mixture costs about the same at any length."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slaen_sf.arrays import Floats, Indices
from slaen_sf.jit import kernel
from slaen_sf.robust import correlation

type Sides = NDArray[np.int8]
"""+1 for a sample that is only known to be at least its value, -1 for at most, and 0 for the rest."""

FEWEST_AT_RAIL = 5
_REACH = 30.0
"""Bins widen beyond about this many scales, so that a fixed number of them reaches infinity."""
_ENDLESS = 1e9
"""A residual of this many scales is an outlier without further ado."""
_ORDINARY = 4.0
"""In scales. Larger residuals would drown the correlation of the rest, so they count as 0 in it."""
_STRETCHES, _STRETCH = 8, 4096
"""Of a longer record, so many stretches of so many samples fix the correlation, to better than 0.01."""


class Design(NamedTuple):
    """How a state's mean and variance in each group of samples follow from its coefficients."""

    means: Floats
    """Shape (groups, mean coefficients), of full rank."""
    variances: Floats
    """Shape (groups, variance coefficients), of full rank."""
    uniform: Floats
    """Shape (groups,): a variance of 1 in the samples' own units."""

    @property
    def is_saturated(self) -> bool:
        """Whether each group has a mean of its own. `means` is then diagonal."""
        return self.means.shape[0] == self.means.shape[1]


class Cells(NamedTuple):
    """The occupied bins, group after group. Values are in scales from a rough fit."""

    design: Design
    starts: Indices
    """Where each group's cells begin, and where the last one's end."""
    group: Indices
    counts: Floats
    mean: Floats
    variance: Floats
    side: Sides
    stray: Floats
    """The density of a faint and very broad background, which explains any lone sample."""
    sizes: Floats
    """The number of samples in each group."""
    members: NDArray[np.int32]
    """Each sample's cell."""
    blur: float
    """The variance, in the samples' own units, that was added because they are quantised."""
    redundancy: float
    """How many samples say as much about their distribution's shape as one independent sample."""


def gather(residuals: Floats, groups: NDArray[np.int32], sides: Sides, design: Design, step: float) -> Cells:
    """Bin `residuals`, given in scales and in time order. `step` is that of their quantisation, or 0."""
    n, blur = len(residuals), step**2 / 12
    width = min(0.3, (0.2 if design.is_saturated else 0.3) * (5000 / n) ** 0.25)
    half_steps = step / 2 * np.sqrt(design.uniform)
    index, group, side, (count, mean, variance) = _bin(residuals, groups, sides, half_steps, width)
    stray = np.where(side, 0.5, 10 / np.pi / (100 + mean**2)) * (0.5 / n)
    starts = np.searchsorted(group, np.arange(len(half_steps) + 1))
    variance += blur * design.uniform[group]
    return Cells(
        design, starts, group, count, mean, variance, side, stray, np.bincount(group, count).astype(float),
        index, blur, _redundancy(residuals, groups),
    )  # fmt: skip


def _redundancy(residuals: Floats, groups: NDArray[np.int32]) -> float:
    """The autocorrelation time of the residuals' cubes, since skewness is the first sign of a mixture.

    Neighbours in time share the detector's noise, and neighbours within a group share a drift too.
    """
    if len(residuals) > _STRETCHES * _STRETCH:
        firsts = np.linspace(0, len(residuals) - _STRETCH, _STRETCHES, dtype=np.intp)
        chosen = (firsts[:, None] + np.arange(_STRETCH)).ravel()
        residuals, groups = residuals[chosen], groups[chosen]
    in_time = np.where(np.abs(residuals) < _ORDINARY, residuals, 0)
    by_group = in_time[np.argsort(groups.astype(np.uint16), kind="stable")]
    time = correlation.neighbour_time(np.array([in_time, by_group]))
    cubed = ((time - 1) / (time + 1)) ** 3
    return (1 + cubed) / (1 - cubed)


@kernel(nogil=True, error_model="numpy")
def _bin(
    residuals: Floats, groups: NDArray[np.int32], sides: Sides, half_steps: Floats, width: float
) -> tuple[NDArray[np.int32], Indices, Sides, Floats]:
    half = int(_REACH / width) + 2
    bins = 2 * half + 1
    index, number = np.empty(len(residuals), np.int32), np.zeros(len(half_steps) * 3 * bins, np.int32)
    for i in range(len(residuals)):
        u = residuals[i]
        place = round(u / (width + abs(u) * (width / _REACH))) if abs(u) < _ENDLESS else half
        index[i] = (groups[i] * 3 + sides[i] + 1) * bins + half + place
        number[index[i]] = 1
    cells = 0
    for slot in range(len(number)):
        cells += number[slot]
    group, side, sums = np.empty(cells, np.intp), np.empty(cells, np.int8), np.zeros((3, cells))
    cells = 0
    for slot in range(len(number)):
        if number[slot]:
            number[slot], group[cells], side[cells] = cells, slot // (3 * bins), slot // bins % 3 - 1
            cells += 1

    for i in range(len(residuals)):
        cell = index[i] = number[index[i]]
        if abs(residuals[i]) < _ENDLESS:
            u = residuals[i] - sides[i] * half_steps[groups[i]]
            sums[0, cell] += 1
            shift = u - sums[1, cell]
            sums[1, cell] += shift / sums[0, cell]
            sums[2, cell] += shift * (u - sums[1, cell])
    for cell in range(cells):
        sums[2, cell] /= max(sums[0, cell], 1.0)
        if not sums[0, cell]:
            sums[1, cell] = _ENDLESS
    return index, group, side, sums


def railed(samples: Floats, is_noisy: bool = False) -> Sides:
    """Which samples sit at a rail: a largest or smallest value at which they pile up.

    A majority that stands apart from the rest is taken for the true value, unless that `is_noisy`.
    """
    sides = np.zeros(len(samples), np.int8)
    low, high = samples.min(), samples.max()
    if not np.isfinite(high - low):
        finite = np.isfinite(samples)
        low, high = samples.min(where=finite, initial=np.inf), samples.max(where=finite, initial=-np.inf)
    for side, rail in (-1, low), (1, high):
        at_rail = samples == rail
        if (pile := np.count_nonzero(at_rail)) < FEWEST_AT_RAIL:
            continue
        distances = np.abs(samples[~at_rail] - rail)
        levels, counts = (part[:16] for part in np.unique(distances[distances < np.inf], return_counts=True))
        if len(levels) < 6 or pile < counts[0] + 3 * np.sqrt(counts[0]):
            continue  # the last level of coarsely quantised samples
        adjoins = np.diff(levels, prepend=0).max() < levels[-1] / 2
        if adjoins or ((is_noisy or 2 * pile < len(samples)) and len(levels) >= 12):
            sides[at_rail] = side
    return sides
