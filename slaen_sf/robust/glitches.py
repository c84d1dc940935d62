"""Keeps wild cells, such as a logger's -9999, from steering a fit.

`find` says which cells of a table are glitches. `tail_weights` tempers the rows in a long tail, which are
data. `trust` does both, as one weight for each row.

A column's *bulk* starts as its shortest half, which no minority of the cells can carry away (Rousseeuw,
"Least median of squares regression", JASA 79, 871 (1984)). It then takes in all that lies within its *fence*,
until it grows no further. Its *width* is the distance from the centre that 90% of it keeps. Beyond the fence,

- one value that repeats, with no other near it, is a *sentinel*: a glitch;
- many different values that lie together are a second *mode*, such as a switch's other state: data;
- what the bulk's own tail can reach is data;
- the rest are glitches.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Floats

SHARE = 0.02
"""Up to this share of a column, far cells are too few to be a mode, or to set the length of its tail."""

_FEWEST_ROWS = 8
"""Among fewer, half of the cells often lie close together by chance."""
_WIDTH_QUANTILE = 0.9
"""Leaves room for the few wild values that happen to fall inside the fence."""
_FENCE = 6
"""In widths. That is 10 standard deviations of normal data."""
_FEW_ROWS = 10
"""A fence from n rows is uncertain, so it is wider by the factor 1 + _FEW_ROWS / n."""
_FEWEST_REPEATS = 3
"""Of a sentinel. Two equal cells may just be a row that was written twice."""
_FEWEST_LEVELS = 10
"""A bulk with fewer distinct values belongs to a switch or a counter, all of whose values repeat."""
_WIDEST_MODE = 200
"""In widths. Bright light is noisier than the dark, but cells that scatter more than this are wild."""
_DYNAMIC_RANGE = 4096
"""In widths, and that of a 12-bit converter. Further out, a sensor could not also resolve the bulk."""
_GAP = 2
"""Far cells lie together unless one is this many times as far out as the one before."""
_NORMAL_TAIL = 2.44
"""The width of normal data over their median distance from the centre."""
_TAIL_POWER = 2.5
"""A tail that is k times as long moves the fence by k to this power, which clears log-normal data."""
_WHOLE_CLASS = 0.9
"""If this share of a class is beyond the fence, that is where the class lies."""
_BY_CHANCE = 0.01
"""Unless glitches, at their rate in the other classes, would hit all of it as often as this."""

_TAIL_FENCE = 4
"""Times the distance from the median that all but `SHARE` keep: 9 standard deviations of normal data."""
_TAIL_FALLOFF = 4.0
"""A row's weight falls as this power of its distance, so that even its square counts for ever less."""
_FEWEST_IN_A_GROUP = 3
"""Of two rows, either may be the far one."""
_ROUNDING = 1e-12


class _Bulk(NamedTuple):
    """Of one column, or of each. `median` is that of the distances from the `centre`, like the `width`."""

    centre: Floats
    median: Floats
    width: Floats
    fence: Floats


def find(values: ArrayLike, groups: np.ndarray | None = None, same_units: bool = False) -> np.ndarray:
    """Which cells of `values` (n, columns) are glitches, in any share under a half of a column.

    Args:
        groups: each row's class. One that lies far out as a whole is judged on its own.
        same_units: whether the columns can be compared. A column of just two values has no width of its own,
            and is then measured against the widest.

    Examples:
        >>> from slaen_sf.robust import glitches
        >>> column = np.append(np.arange(12.0), [-9999] * 8)
        >>> np.flatnonzero(glitches.find(column[:, None])).tolist()
        [12, 13, 14, 15, 16, 17, 18, 19]
    """
    values = np.asarray(values, float)
    found = np.zeros(values.shape, bool)
    if len(values) < _FEWEST_ROWS:
        return found
    ordered = np.sort(np.ascontiguousarray(values.T))
    if _all_compact(ordered):
        return found
    bulks = _bulks(ordered)
    if same_units:
        bulks = _with_borrowed_widths(bulks, ordered)
    beyond = np.abs(values - bulks.centre) > bulks.fence
    for index in np.flatnonzero(beyond.any(0)):
        column = values[:, index]
        found[:, index] = _in_column(column, _Bulk(*(part[index] for part in bulks)))
        if groups is not None and found[:, index].any():
            for members in _distant_classes(groups, beyond[:, index], found[:, index]):
                found[members, index] = find(column[members, None])[:, 0]
    return found


def tail_weights(values: Floats, groups: np.ndarray | None = None, same_units: bool = False) -> Floats:
    """A weight for each row of `values` (n, columns): 1, unless a cell lies far outside all but a few others.

    It is min(1, fence / distance)^4 for the row's furthest cell, with distances from the median. Rows are
    compared within their group, so that a rare class keeps its weight. Columns in the `same_units` are all
    measured against the widest.
    """
    weights = np.ones(len(values))
    columns = np.ascontiguousarray(values.T)
    ordered = np.sort(columns)
    few = min(math.ceil(SHARE * len(values)), len(values) - 1)
    # Half the span without the few extremes is within the reach, so most columns need no closer look.
    span = ordered[:, -1] - ordered[:, 0]
    inner_span = ordered[:, -1 - few] - ordered[:, few]
    tailed = span > _TAIL_FENCE * inner_span / 2
    if not tailed.any():
        return weights
    reach = _distances(columns)[1].max() if same_units else _distances(columns[tailed])[1]
    for members in _classes(groups, len(values)):
        n = np.count_nonzero(members)
        if n >= _FEWEST_IN_A_GROUP:
            distances, own_reach = _distances(columns[tailed].compress(members, 1))
            fence = _TAIL_FENCE * (1 + _FEW_ROWS / n) * np.maximum(own_reach, reach)
            excess = np.divide(distances, fence, out=np.zeros_like(distances), where=fence > 0)
            weights[members] = np.maximum(excess.max(0), 1) ** -_TAIL_FALLOFF
    return weights


def trust(values: Floats, groups: np.ndarray | None = None, same_units: bool = False) -> Floats:
    """A weight for each row of `values` (n, columns): 0 if it has a glitch, and else its `tail_weights`."""
    sound = ~find(values, groups, same_units).any(1)
    if sound.all():
        return tail_weights(values, groups, same_units)
    for members in _classes(groups, len(values)):
        if not sound[members].any():  # a fit needs some weight in each class
            sound[members] = True
    weights = np.zeros(len(values))
    weights[sound] = tail_weights(values[sound], None if groups is None else groups[sound], same_units)
    return weights


def refuse_common(values: Floats, groups: np.ndarray | None = None, same_units: bool = False) -> None:
    """Raise a ValueError if more than `SHARE` of the rows have a glitch. The arguments are those of `find`.

    A learner sees only noisy readings, in which no value repeats. It outvotes a few glitches, but takes many
    for a second mode.
    """
    glitched = find(values, groups, same_units)
    rows = np.flatnonzero(glitched.any(1))
    columns = np.flatnonzero(glitched.any(0))
    if len(rows) > math.ceil(SHARE * len(values)):
        raise ValueError(
            f"X has glitches, such as a logger's -9999, in {len(rows):,} of its {len(values):,} rows: "
            f"rows {checks.shown(rows)}, in columns {checks.shown(columns)}. Training "
            f"withstands {SHARE:.0%}, so leave out the rows where slaen_sf.robust.glitches.find(X).any(1). "
            "If those values are real, pass sl.SimulatedInstrument(network, X) in place of X"
        )


def centre_and_variance(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weighted mean and variance of each column of `values` (n, columns).

    With shares p = weights / sum(weights), the variance sum(p (x - mean)^2) / (1 - sum(p^2)) is unbiased.
    """
    shares = weights / weights.sum()
    centre = shares @ values
    return centre, shares @ (values - centre) ** 2 / max(1 - float(shares @ shares), _ROUNDING)


def _spans_of_halves(ordered: Floats) -> Floats:
    """Of every run of just over half the cells, in each of the sorted columns (columns, n)."""
    n = ordered.shape[1]
    return ordered[:, n // 2 :] - ordered[:, : n - n // 2]


def _all_compact(ordered: Floats) -> bool:
    """Whether no sorted column has a gap or a span that is wide beside its shortest half.

    Most tables pass this quick test, which matters since trainers screen every batch of readings.
    """
    shortest = _spans_of_halves(ordered).min(1) * (1 + _FEW_ROWS / ordered.shape[1])
    gaps = (ordered[:, 1:] - ordered[:, :-1]).max(1)
    spans = ordered[:, -1] - ordered[:, 0]
    return bool(((gaps <= 2 * shortest) & (spans <= 2 * _FENCE * shortest)).all())


def _bulks(ordered: Floats) -> _Bulk:
    """The bulk of each of the sorted columns (columns, n)."""
    n_columns, n = ordered.shape
    each = np.arange(n_columns)
    half = n // 2 + 1
    first = _spans_of_halves(ordered).argmin(1)
    centre = ordered[each, first] / 2 + ordered[each, first + half - 1] / 2
    distances = np.sort(np.abs(ordered - centre[:, None]))

    # Cells right at the centre, such as a counter's many zeros, say nothing of the width.
    ties = np.count_nonzero(distances == 0, axis=1)
    size = np.maximum(half, ties + np.minimum(_FEWEST_ROWS, (n - ties + 1) // 2))

    def quantile(share: float) -> Floats:
        rank = ties + np.ceil(share * (size - ties)).astype(int) - 1
        return distances[each, rank]

    while True:
        width = quantile(_WIDTH_QUANTILE)
        fence = _FENCE * (1 + _FEW_ROWS / np.maximum(size - ties, 1)) * width
        inside = np.count_nonzero(distances <= fence[:, None], axis=1)
        if np.all(inside <= size):
            return _Bulk(centre, quantile(1 / 2), width, fence)
        size = np.maximum(size, inside)


def _with_borrowed_widths(bulks: _Bulk, ordered: Floats) -> _Bulk:
    """Gives each of the sorted columns that has just two values the width of the widest other one."""
    steps = np.count_nonzero(np.diff(ordered), axis=1)
    if not np.any(steps > 1):
        return bulks
    widest = np.where(steps > 1, bulks.width, 0).argmax()
    return _Bulk(bulks.centre, *(np.where(steps == 1, part[widest], part) for part in bulks[1:]))


def _in_column(column: Floats, bulk: _Bulk) -> np.ndarray:
    """Which cells of one column (n,) are glitches, by the rules at the top of this module."""
    levels, level_of_cell, counts = np.unique(column, return_inverse=True, return_counts=True)
    offsets = levels - bulk.centre
    distances = np.abs(offsets)
    beyond = distances > bulk.fence
    if np.count_nonzero(~beyond) < _FEWEST_LEVELS:
        beyond = distances > _WIDEST_MODE * bulk.width

    gaps = np.diff(levels, prepend=-np.inf, append=np.inf)
    isolated = np.minimum(gaps[:-1], gaps[1:]) > bulk.fence / 2
    sentinel = beyond & isolated & (counts >= _FEWEST_REPEATS)

    in_a_mode = np.zeros(len(levels), bool)
    for cluster in _clusters(offsets, beyond & ~sentinel, _WIDEST_MODE * bulk.width):
        cells = levels[cluster].repeat(counts[cluster])
        if len(cells) > math.ceil(SHARE * len(column)):
            width = np.quantile(np.abs(cells - np.median(cells)), _WIDTH_QUANTILE)
            in_a_mode[cluster] = width < _WIDEST_MODE * bulk.width

    tail_length = np.clip(bulk.width / bulk.median / _NORMAL_TAIL, 1, _DYNAMIC_RANGE)
    in_the_tail = distances <= bulk.fence * tail_length**_TAIL_POWER
    out_of_range = distances > _DYNAMIC_RANGE * bulk.width
    return (sentinel | out_of_range | (beyond & ~in_a_mode & ~in_the_tail))[level_of_cell]


def _clusters(offsets: Floats, chosen: np.ndarray, widest_gap: Floats) -> list[np.ndarray]:
    """The indices of the `chosen` among sorted offsets from the centre, split at the centre and at gaps."""
    indices = np.flatnonzero(chosen)
    ratios = offsets[indices[1:]] / offsets[indices[:-1]]
    apart = (ratios > _GAP) | (ratios < 1 / _GAP) | (np.diff(offsets[indices]) > widest_gap)
    return np.split(indices, 1 + np.flatnonzero(apart))


def _distant_classes(groups: np.ndarray, beyond: np.ndarray, glitched: np.ndarray) -> list[np.ndarray]:
    """The members of each class that lies `beyond` a column's fence as a whole, and not by chance."""
    distant = [rows for rows in _classes(groups, len(groups)) if beyond[rows].mean() >= _WHOLE_CLASS]
    others = ~np.any([np.zeros_like(beyond), *distant], axis=0)
    rate = glitched[others].mean() if others.any() else 0.0
    return [rows for rows in distant if rate ** np.count_nonzero(rows) < _BY_CHANCE]


def _classes(groups: np.ndarray | None, n: int) -> list[np.ndarray]:
    """A mask (n,) of each class's members. Without groups, all rows are one class."""
    return [np.ones(n, bool)] if groups is None else [groups == label for label in np.unique(groups)]


def _distances(columns: Floats) -> tuple[Floats, Floats]:
    """From the median of each of `columns` (columns, n), and the reach: the largest of all but `SHARE`."""
    n = columns.shape[1]
    distances = np.abs(columns - np.median(columns, axis=1, keepdims=True))
    rank = n - 1 - math.ceil(SHARE * n)
    return distances, np.partition(distances, rank)[:, rank, None]
