"""Mixtures worth trying next, from the ways in which a fitted one misses its samples."""

from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.robust.mixture import MEAN, VARIANCE, WEIGHT, Form, Mixture

type Proposal = tuple[Form, Floats]
"""A form, and the local values to start it from."""

_HINT = 8.0
"""A misfit is followed up from this chi-squared on."""


def larger(fit: Mixture) -> Iterator[Proposal]:
    """With one more component. A clean record gives none."""
    cells, (counts, skew, kurtosis) = fit.cells, _shapes(fit)
    form = Form((*fit.form.heavy, False))
    strays = cells.counts * (1 - fit.chances.sum(1))
    if strays.sum() > 2.5:
        yield form, _with_strays(fit, strays)

    if len(fit.weights) == 1 and fit.local[:, 0, VARIANCE].max() > 2:  # it has grown out of the rough fit
        start = np.repeat(fit.local, 2, 1)
        start[:, 0] = np.log(0.6), 0, 1
        start[:, 1] = [np.log(0.4), 0, 0] + start[:, 1] * [0, 2, 1.5]
        yield form, start

    hints = [_best_split(fit, k, counts[:, k], skew[:, k], kurtosis[:, k]) for k in range(len(fit.weights))]
    k = int(np.argmax([gain for gain, _, _ in hints]))
    gain, share, apart = hints[k]
    if gain > _HINT * cells.redundancy:
        narrowing = 1 - share * (1 - share) * np.mean(apart**2)
        shared = len(fit.weights) == 1 or fit.form.shared
        yield form._replace(shared=shared), _split(fit, k, share, apart, narrowing, narrowing)

    tails = kurtosis.sum(0) / np.sqrt(24 * counts.sum(0) + 1)
    k = int(np.argmax(tails))
    if tails[k] > np.sqrt(_HINT * cells.redundancy) and strays.sum() < 0.02 * cells.sizes.sum():
        yield form, _split(fit, k, 0.25, hints[k][2] / 3, 0.5, 2.5)


def reshaped(fit: Mixture) -> Iterator[Proposal]:
    """With a Cauchy component in place of the widest normal one."""
    form, local = _main_first(fit)
    cells, (counts, _, kurtosis) = fit.cells, _shapes(fit)
    widths = np.where(form.heavy, 0, local[..., VARIANCE].mean(0))
    k = 1 + int(np.argmax(widths[1:])) if len(widths) > 1 else 0
    tails = (kurtosis.sum(0) / np.sqrt(24 * counts.sum(0) + 1)).max()
    if widths[k] and (tails > 2 or cells.counts @ (1 - fit.chances.sum(1)) > 2.5):
        start = local.copy()
        start[:, k, VARIANCE] *= 0.4
        yield Form(tuple(heavy or j == k for j, heavy in enumerate(form.heavy))), start


def mirrored(fit: Mixture) -> Iterator[Proposal]:
    """With the two heaviest components changing sides in one group, which only their weights rule out."""
    if not fit.cells.design.is_saturated or len(fit.cells.sizes) < 2 or fit.form.ties:
        return
    pair = [fit.main, max(set(range(len(fit.weights))) - {fit.main}, key=fit.weights.__getitem__)]
    weights = fit.weights[pair] / fit.weights[pair].sum()
    for g, (means, variances) in enumerate(fit.local[:, pair, MEAN:].transpose(0, 2, 1)):
        if weights[1] > 0.38 or np.ptp(means) ** 2 < 4 * variances.mean():
            start = fit.local.copy()
            start[g, pair, VARIANCE] = variances[::-1]
            start[g, pair, MEAN] = means[::-1] if weights[1] > 0.38 else 2 * weights @ means - means
            yield fit.form, start


def constrained(fit: Mixture) -> Iterator[Proposal]:
    """With the variances tied in each other way."""
    form, local = _main_first(fit)
    can_share, can_vary = form.heavy.count(False) > 1, fit.cells.design.variances.shape[1] > 1
    variances = np.log(local[..., VARIANCE] / fit.cells.design.uniform[:, None])
    for shared, uniform in product({False, can_share}, {False, can_vary}):
        hopeless = (shared and np.ptp(variances[:, ~np.array(form.heavy)].mean(0)) > 1.5) or (
            uniform and np.ptp(variances[:, 0]) > 1.5
        )
        if (shared, uniform) != (form.shared, form.uniform) and not hopeless:
            yield form._replace(shared=shared, uniform=uniform), _evened(fit, local) if uniform else local


def regrouped(fit: Mixture) -> Iterator[Proposal]:
    """With means that nearly coincide made equal, or with each group's own weights."""
    form, local = _main_first(fit)
    design = fit.cells.design
    close = (local[..., MEAN] - local[:, :1, MEAN]) ** 2 < 0.75 * (
        local[..., VARIANCE] + local[:, :1, VARIANCE]
    )
    if not design.is_saturated:
        close = np.tile(close.all(0), (design.means.shape[1], 1))
    if ties := frozenset((int(k), int(j)) for j, k in np.argwhere(close) if k):
        yield form._replace(ties=ties), local
    if design.is_saturated and len(local) > 1:
        yield form._replace(uneven=True), local


def paired(fit: Mixture) -> list[Proposal]:
    """Each group's own weights leave open which components go together: the heaviest ones must."""
    if not fit.form.uneven:
        return []
    tops = np.where(fit.form.heavy, -np.inf, fit.local[..., WEIGHT]).argmax(1)
    if not np.ptp(tops):
        return []
    local = fit.local.copy()
    for g, top in enumerate(tops):
        local[g, [tops[0], top]] = local[g, [top, tops[0]]]
    return [(Form(fit.form.heavy, fit.form.shared, uneven=uneven), local) for uneven in (False, True)]


def merged(fit: Mixture, other: int) -> Proposal:
    """With `other` made a part of the main component."""
    local, pair = fit.local.copy(), fit.local[:, [fit.main, other]]
    weights = np.exp(pair[..., WEIGHT])
    mean = np.average(pair[..., MEAN], 1, weights)
    variance = np.average(pair[..., VARIANCE] + (pair[..., MEAN] - mean[:, None]) ** 2, 1, weights)
    local[:, fit.main] = np.column_stack([np.log(weights.sum(1)), mean, variance])
    heavy = [heavy and k != fit.main for k, heavy in enumerate(fit.form.heavy) if k != other]
    return Form(tuple(heavy)), np.delete(local, other, 1)


def _main_first(fit: Mixture) -> Proposal:
    order = sorted(range(len(fit.weights)), key=lambda k: (k != fit.main, -fit.weights[k]))
    heavy = tuple(fit.form.heavy[k] for k in order)
    return Form(heavy, fit.form.shared, fit.form.uniform), fit.local[:, order]


def _evened(fit: Mixture, local: Floats) -> Floats:
    """Where the first two components nearly coincide, part them until they are as narrow as elsewhere."""
    design, local = fit.cells.design, local.copy()
    if design.is_saturated and local.shape[1] > 1:
        weights = np.exp(local[0, :2, WEIGHT]) / np.exp(local[0, :2, WEIGHT]).sum()
        variances, apart = local[:, 0, VARIANCE], local[:, 1, MEAN] - local[:, 0, MEAN]
        excess = variances - design.uniform * np.min(variances / design.uniform)
        further = np.copysign(np.sqrt(apart**2 + excess / weights.prod().clip(0.02)), apart) - apart
        local[:, :2, MEAN] += np.outer(further * (apart**2 < variances), weights[::-1] * [-1, 1])
    return local


def _shapes(fit: Mixture) -> Floats:
    """Each normal component's samples in each group, and their sums of the Hermite polynomials 3 and 4."""
    cells, local = fit.cells, fit.local[fit.cells.group]
    scale = np.sqrt(local[..., VARIANCE])
    z = (cells.mean[:, None] - local[..., MEAN]) / scale
    square, left = z * z, 1 - cells.variance[:, None] / local[..., VARIANCE]
    third, fourth = z * (square - 3 * left), square * (square - 6 * left) + 3 * left**2
    if cells.side.any():  # beyond a rail, their expected values
        from scipy.special import erfcx

        side = cells.side[:, None]
        hazard = side * np.sqrt(2 / np.pi) / erfcx((side * z).clip(-20) / np.sqrt(2))
        third, fourth = (
            np.where(side, hazard * (square - 1), third),
            np.where(side, hazard * z * (square - 3), fourth),
        )
    counts = cells.counts[:, None] * fit.chances * ~np.array(fit.form.heavy)
    return np.add.reduceat(np.array([counts, counts * third, counts * fourth]), cells.starts[:-1], 1)


def misfit(fit: Mixture) -> tuple[Floats, Floats]:
    """The main component's samples in each group, and their skewness and kurtosis in standard errors."""
    counts, *sums = _shapes(fit)[..., fit.main]
    return counts, sums / np.sqrt(np.outer([6, 24], counts + 1e-9) * fit.cells.redundancy)


@cache
def _splits(coefficients: int) -> tuple[Floats, Floats, Floats, Floats]:
    """A grid: directions, the lesser part's shares with its distances, and the terms of their gains."""
    turn = np.arange(16) * np.pi / 8
    directions = np.array([np.cos(turn), np.sin(turn)]).T if coefficients == 2 else np.array([[1.0], [-1.0]])
    share = np.array([0.05, 0.05, 0.05, 0.2, 0.2, 0.2, 0.4, 0.4, 0.5])
    distance = np.array([1.3, 1.9, 2.8, 1, 1.4, 2, 1.2, 1.75, 1.95])
    mixing = share * (1 - share)
    third, fourth = mixing * (1 - 2 * share) * distance**3, mixing * (1 - 6 * mixing) * distance**4
    return (
        directions,
        share,
        distance,
        np.column_stack([third / 3, fourth / 12, -(third**2) / 6, -(fourth**2) / 24]),
    )


def _best_split(
    fit: Mixture, k: int, counts: Floats, skew: Floats, kurtosis: Floats
) -> tuple[float, float, Floats]:
    """The split of a component that best explains its skewness and kurtosis.

    Returns twice the likelihood's expected gain, the lesser share, and how far apart the parts are in each
    group, in the component's standard deviations.
    """
    design = fit.cells.design.means / np.sqrt(fit.local[:, k, VARIANCE, None])
    directions, share, distance, terms = _splits(design.shape[1])
    apart = directions @ np.linalg.solve(np.linalg.cholesky(design.T @ design), design.T)
    apart /= np.abs(apart).max(1, keepdims=True)
    third = apart * apart * apart
    fourth = third * apart
    gains = terms @ [third @ skew, fourth @ kurtosis, third**2 @ counts, fourth**2 @ counts]
    size, direction = divmod(int(gains.argmax()), len(directions))
    return gains[size, direction], share[size], distance[size] * apart[direction]


def _split(fit: Mixture, k: int, share: float, apart: Floats, *variance_factors: float) -> Floats:
    local = np.concatenate([fit.local, fit.local[:, [k]]], 1)
    distance = apart * np.sqrt(local[:, k, VARIANCE])
    local[:, [k, -1], WEIGHT] += np.log([1 - share, share])
    local[:, [k, -1], MEAN] += distance[:, None] * [-share, 1 - share]
    local[:, [k, -1], VARIANCE] *= variance_factors
    return local


def _with_strays(fit: Mixture, strays: Floats) -> Floats:
    """A new component, near the median of the samples that no other explains."""
    cells, chosen = fit.cells, strays > 0.01
    design, values, strays = cells.design.means[cells.group[chosen]], cells.mean[chosen], strays[chosen]
    ridge = 1e-6 * cells.design.means.T @ cells.design.means
    distances = 1 + np.abs(values)
    for _ in range(6):
        weighted = design.T * (strays / distances)
        coefficients = np.linalg.solve(weighted @ design + ridge / distances.max(), weighted @ values)
        distances = np.hypot(values - design @ coefficients, np.sqrt(cells.variance[chosen] + 0.25))
    order = np.argsort(distances)
    typical = distances[order][np.searchsorted(np.cumsum(strays[order]), strays.sum() / 2)]
    new = np.empty((len(cells.sizes), 1, 3))
    new[:] = np.log(strays.sum() / cells.sizes.sum()), 0, (1.5 * typical) ** 2
    new[:, 0, MEAN] = cells.design.means @ coefficients
    return np.concatenate([fit.local, new], 1)
