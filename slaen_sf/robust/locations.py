"""Robust location of batches of samples."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike, NDArray

from slaen_sf import checks, limits
from slaen_sf.arrays import Array, Floats, Indices
from slaen_sf.display import html_summary
from slaen_sf.robust import correlation, iteration, reweighting, separation
from slaen_sf.robust.cells import FEWEST_AT_RAIL, Design, gather, railed
from slaen_sf.robust.estimators import Adaptive, Estimator, resolve

NAN_POLICIES = ("raise", "omit", "propagate")
OUTLIER_SCALES = 3.5
"""Without a mixture, a sample further than this from its expected value is called an outlier."""
_FEWEST = 100
"""Shorter rows tend to come in their thousands, as a sensor's repeats do, and a mixture takes too long."""


class Cluster(NamedTuple):
    """A group of outliers: its centre and width, in the samples' units, and its share of all samples.

    Examples:
        >>> samples = np.random.default_rng(0).normal(size=1000) + 10 * (np.arange(1000) % 4 == 0)
        >>> [cluster] = sl.robust.location(samples).outlier_clusters
        >>> print(f"{cluster.share:.0%} at {cluster.center:.0f} +- {cluster.scale:.0f}")
        25% at 10 +- 1
    """

    center: float
    scale: float
    share: float


@dataclass(frozen=True, eq=False)
class Location:
    """What `location` found. Each field has the shape of the samples less the axis, unless it says otherwise.

    Attributes:
        value: the centre.
        scale: the standard deviation of one sample, as the estimator sees it.
        stderr: of `value`, with correlation along the axis counted. It is infinite for a single sample.
        effective_samples: the number of independent samples that would give the same `stderr`.
        iterations: the steps that the estimator took.
        converged: whether it came to rest.
        outlier_fraction: the share of outliers. This and the rest are None but for the default estimator.
        outlier_chance: each sample's chance of being an outlier, in the shape of the samples.
        outlier_clusters: a tuple of `Cluster`, the largest first.
        notes: a tuple of sentences, on a rail or on why `stderr` was widened.

    Examples:
        >>> found = sl.robust.location([[1.0, 2.0, 3.0], [5.0, 5.0, 50.0]])
        >>> found.value.round(3), found.outlier_chance[1]
        (array([2., 5.]), array([0., 0., 1.]))
    """

    value: Array
    scale: Array
    stderr: Array
    effective_samples: Array
    iterations: Array
    converged: Array
    outlier_fraction: Array = None
    outlier_chance: Array = field(default=None, repr=False)
    outlier_clusters: Array = None
    notes: Array = None

    def _repr_html_(self) -> str:
        shown = {name: value for name, value in vars(self).items() if value is not None}
        return html_summary("Location", {name: shown[name] for name in shown if name != "outlier_chance"})


def location(
    samples: ArrayLike,
    estimator: Any = "adaptive",
    axis: int | tuple[int, ...] | None = -1,
    nan_policy: str = "raise",
) -> Location:
    """Estimate the centre of `samples` along `axis`.

    Args:
        samples: in the order in which they were taken, so that the error can count their correlation.
            Samples that are sorted by value count as independent.
        estimator: a name in `ESTIMATORS`, an object such as `Huber(k=1.5)`, or a weight function.
        axis: one axis, a tuple of them, or None for all. Several are read in turn, the last one fastest.
        nan_policy: "raise", "omit" or "propagate", as in SciPy.

    Examples:
        >>> float(sl.robust.location([1.0] * 11 + [10.0]).value)
        1.0
        >>> sl.robust.location(np.ones((2, 3, 4)), axis=(0, 2)).value
        array([1., 1., 1.])
    """
    estimator, samples = resolve(estimator), checks.floats("samples", samples)
    checks.one_of("nan_policy", nan_policy, NAN_POLICIES)
    axes = sorted(normalize_axis_tuple(range(samples.ndim) if axis is None else axis, samples.ndim, "axis"))
    order = [*(i for i in range(samples.ndim) if i not in axes), *axes]
    batch = samples.transpose(order)
    shape, n = batch.shape[: samples.ndim - len(axes)], math.prod(samples.shape[i] for i in axes)
    if not n:
        raise ValueError(f"samples is empty along axis {axis}: its shape is {samples.shape}")
    rows = batch.reshape(-1, n)
    found = _Rows(len(rows), n, estimator)
    for block in limits.chunks(len(rows), n):
        given = np.ascontiguousarray(rows[block])
        if found.fill(block, given):
            continue
        if nan_policy == "raise":
            where = np.argwhere(np.isnan(samples))[0].tolist()
            raise ValueError(f'samples has NaN at {where}: pass nan_policy="omit" to leave such values out')
        present = ~np.isnan(given)
        counts = present.sum(1)
        for count in np.unique(counts).tolist() if nan_policy == "omit" else {n} & set(counts.tolist()):
            if not count:
                raise ValueError("samples is empty once its NaN are omitted")
            kept = present & (counts == count)[:, None]
            chosen = block.start + np.flatnonzero(counts == count)
            found.fill(chosen, given[kept].reshape(-1, count), kept[counts == count])

    fields = [*found.numbers[:4], found.numbers[4].astype(np.intp), found.numbers[5].astype(bool)]
    shaped = [field.reshape(shape)[()] for field in fields]
    if not isinstance(estimator, Adaptive):
        return Location(*shaped)
    fraction, clusters, notes = (part.reshape(shape)[()] for part in (found.numbers[6], *found.remarks))
    chance = found.chance.reshape(batch.shape).transpose(np.argsort(order))
    return Location(*shaped, fraction, chance, clusters, notes)  # type: ignore[call-arg]


class _Rows:
    """The fields of `Location`, as they are filled in. A row that is left out stays NaN."""

    def __init__(self, rows: int, n: int, estimator: Estimator) -> None:
        self.estimator, self.numbers = estimator, np.full((7, rows), np.nan)
        self.numbers[4:6] = 0
        if isinstance(estimator, Adaptive):
            self.chance, self.remarks = np.full((rows, n), np.nan), np.empty((2, rows), object)
            self.remarks.fill(())

    def fill(self, chosen: Any, rows: Floats, present: Any = None) -> bool:
        """Estimate the `chosen` rows, whose samples are `present` in the whole. False if any is NaN."""
        if not isinstance(self.estimator, Adaptive):
            return self._reweight(chosen, rows)
        if np.isnan(rows).any():
            return False
        places, chance = np.arange(len(self.chance))[chosen], np.zeros(rows.shape)
        plain = np.full(len(rows), rows.shape[1] < _FEWEST)
        if rows.shape[1] >= _FEWEST:
            for i in np.flatnonzero(~self._average(places, rows)):
                plain[i] = not self._separate(places[i], rows[i], chance[i])
        if plain.any():
            self._reweight(places[plain], rows[plain])
            value, scale = self.numbers[:2, places[plain], None]
            chance[plain] = np.abs(rows[plain] - value) > OUTLIER_SCALES * scale
        self.numbers[6, chosen] = chance.mean(1)
        if present is None:
            self.chance[chosen] = chance
        else:
            row, column = present.nonzero()
            self.chance[places[row], column] = chance.ravel()
        return True

    def _average(self, places: Indices, rows: Floats) -> NDArray[np.bool_]:
        """Which rows are plainly normal. Their mixture would be their mean, so they get that at once."""
        n, ends = rows.shape[1], np.array([rows.min(1), rows.max(1)])
        with np.errstate(all="ignore"):
            mean = rows.mean(1)
            residuals = rows - mean[:, None]
            squares = residuals * residuals
            variance = squares.mean(1)
            skew, kurtosis = (
                np.vecdot(squares, residuals) / variance**1.5,
                np.vecdot(squares, squares) / variance**2,
            )
            normal = skew**2 / 6 + (kurtosis - 3 * n) ** 2 / 24 < 9 * n
            normal &= np.abs(ends - mean).max(0) < (math.sqrt(2 * math.log(n)) + 1) * np.sqrt(variance)
        normal &= np.count_nonzero(rows == ends[..., None], 2).max(0) < FEWEST_AT_RAIL
        if not normal.all():
            places, rows, residuals, mean, variance = (
                part[normal] for part in (places, rows, residuals, mean, variance)
            )
        factor, scale = _inflation(rows, residuals), np.sqrt(variance * n / (n - 1))
        self.numbers[:4, places] = mean, scale, scale * np.sqrt(factor / n), n / factor
        self.numbers[5, places] = True
        return normal

    def _reweight(self, chosen: Any, rows: Floats) -> bool:
        ordered, n = np.sort(rows), rows.shape[1]
        if np.isnan(ordered[:, -1]).any():
            return False
        found, factor = reweighting.solve(ordered, self.estimator), np.ones(len(rows))
        if n >= correlation.FEWEST:
            factor = _inflation(rows, reweighting.scores(rows, self.estimator, found, out=ordered))
        stderr = found.stderr * np.sqrt(factor)
        self.numbers[:6, chosen] = *found[:2], stderr, n / factor, *found[3:]
        return True

    def _separate(self, place: int, row: Floats, chance: Floats) -> bool:
        """Fit the mixture to one row. False if its samples are too coarse or too alike for that."""
        sides = railed(row)
        at_rail = np.count_nonzero(sides)
        center, scale, step = iteration.main_cluster(row[sides == 0] if at_rail else row)
        if not separation.is_smooth(scale, step):
            return False
        design = Design(np.array([[1 / scale]]), np.array([[scale**-2]]), np.array([scale**-2]))
        cells = gather((row - center) / scale, np.zeros(len(row), np.int32), sides, design, step)
        best, _, loose, rivals, _ = separation.separate(cells)
        (shift, variance), covariance = best.moments
        [factor] = _inflation(row[None], best.influence[:1].take(cells.members, 1))
        stderr = own = math.sqrt(covariance[0, 0] * factor)
        notes = [f"{at_rail / len(row):.1%} of the samples are at a rail"] if at_rail else []
        if rivals := [*rivals, (separation.OVERLAP, loose)] if len(best.weights) > 1 else rivals:
            stderr, reason = max(
                (abs(other[0] - shift) / 1.96 + math.sqrt(spread[0, 0] * factor), reason)
                for reason, (other, spread) in rivals
            )
            notes += [f"stderr is widened: {reason}"] if stderr > separation.NOTABLE * own else []
        clusters = [
            Cluster(float(center + values[0]), math.sqrt(max(values[1], 0)), float(best.weights[k]))
            for k in separation.outliers(best)
            for values in [best.coefficients(k)]
        ]
        (1 - best.chances[:, best.main]).take(cells.members, out=chance)
        self.numbers[:6, place] = (
            center + shift, math.sqrt(max(variance, 0)), max(stderr, own), len(row) / factor, best.iterations,
            best.converged,
        )  # fmt: skip
        self.remarks[0, place], self.remarks[1, place] = tuple(clusters), tuple(notes)
        return True


def _inflation(rows: Floats, scores: Floats) -> Floats:
    factor = correlation.autocorrelation_time(scores)[0]
    for i in np.flatnonzero(factor > 2):  # sorted samples have lost their order in time
        if (rows[i, 1:] >= rows[i, :-1]).all() or (rows[i, 1:] <= rows[i, :-1]).all():
            factor[i] = 1
    return factor
