"""Separates the true state from outliers that overlap it, and keeps each reading that stays possible."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.robust import proposals, tails
from slaen_sf.robust.cells import Cells
from slaen_sf.robust.mixture import MEAN, VARIANCE, Form, Mixture, StateMoments

FEWEST = 50
"""Fewer samples cannot show a mixture."""
MOST_COMPONENTS = 5
NOTABLE = 1.5
"""A result says why its error was widened, if that was by more than this factor."""
_PLAUSIBLE = 6.0
"""A mixture whose cost is within this of the best one's is not ruled out."""
_RESOLVED = 0.15
"""Components nearer than this Bhattacharyya distance, 1.1 standard deviations, are taken as one state."""
TOUCHING = 0.8
"""The distance of 2.5 standard deviations."""

OVERLAP = "the outliers overlap the true state, and the record leaves their shape open"
NO_MAJORITY = "no state has a clear majority, so the record cannot tell which is the true one"
TAIL = "the outliers may reach all the way to the true state, and the nearest then pass for true ones"
SMEARED = "the states run into each other, and may be one that is smeared, as by phase noise"
UNRESOLVED = "the noise is not Gaussian, and may hide outliers that are too close to separate"


class Separation(NamedTuple):
    best: Mixture
    """The simplest mixture that explains the samples."""
    loose: Mixture
    """The same with all its values set free."""
    loose_moments: StateMoments
    """Of its main component."""
    rivals: list[tuple[str, StateMoments]]
    """Other readings of the true state, each with the reason why it stands."""
    has_lobes: bool
    """Whether the main component stands for several that are not separate states."""


def lone(cells: Cells) -> Mixture:
    """One normal component, which ignores only the samples that are far from it."""
    return Mixture(cells, Form(), np.tile([0.0, 0.0, 1.0], (len(cells.sizes), 1, 1)))


def separate(cells: Cells, is_lobe: Callable[[Mixture], bool] | None = None) -> Separation:
    """`is_lobe` tells when a mixture's main component cannot be a state of its own."""
    tried = _search(lone(cells))
    lowest = tried[0]
    # A skewed peak is also a wide state with a narrow one on its flank, but like noise is commoner.
    alike = (fit for fit in tried if fit.form.shared and fit.form.heavy == lowest.form.heavy)
    best = next((fit for fit in alike if fit.cost < lowest.cost + 2 * _PLAUSIBLE), lowest)
    rivals = [
        (OVERLAP if len(best.weights) > 1 else UNRESOLVED, fit)
        for fit in tried
        if fit is not best and fit.cost < lowest.cost + _PLAUSIBLE and len(fit.weights) > 1
    ]
    whole = _merged_while(
        best, lambda fit: bool(distances(fit).min() < _RESOLVED or (is_lobe and is_lobe(fit)))
    )
    if has_lobes := whole is not best:
        best, rivals = whole, [(UNRESOLVED, best)]

    loose, readings = best, [(reason, fit.moments) for reason, fit in rivals]
    if len(best.weights) > 1:
        loose = _refitted(best, Form(best.form.heavy, uneven=best.form.uneven))
        # Means that were made equal can part either way, which free variances may hide in a local maximum.
        untied = best.moments
        if best.form.ties:
            readings.append(
                (
                    OVERLAP,
                    untied := _refitted(best, best.form._replace(uniform=False, ties=frozenset())).profiled(),
                )
            )
        readings += [(TAIL, edge) for edge in tails.edges(best, untied)]
    if len(best.weights) > 2 and best.weights[best.main] < 2 / 3 and _touches(best):
        readings.append((SMEARED, _merged_while(best, _touches).moments))
    moments = loose.profiled() if len(best.weights) > 1 else best.moments
    for fit in best, *(fit for _, fit in rivals):
        readings += [
            (UNRESOLVED if has_lobes and fit is not best else NO_MAJORITY, fit.moments_of(k))
            for k in contenders(fit)
        ]
    return Separation(best, loose, moments, readings, has_lobes)


def is_smooth(scale: float, step: float) -> bool:
    """Whether samples of this scale and quantisation step have a shape that a mixture can be fitted to."""
    return 1e-70 < scale < 1e70 and step < 1.3 * scale


def outliers(fit: Mixture) -> list[int]:
    """The components but the main one, the heaviest first."""
    return [int(k) for k in np.argsort(-fit.weights) if k != fit.main]


def contenders(fit: Mixture) -> list[int]:
    """The components that may be the true state as well as the main one."""
    weights, main = fit.weights, fit.main
    return [
        k
        for k, weight in enumerate(weights)
        if k != main and weight > weights[main] / 2 and (weights[main] < 0.47 or fit.lead(k) < 3)
    ]


def _search(single: Mixture) -> list[Mixture]:
    """Add components while they pay. Returns all the mixtures that were tried, the best first."""
    cells, tried = single.cells, [single]

    def improved(fit: Mixture, starts: Iterable[proposals.Proposal], slack: float) -> Mixture:
        """The best of `starts`, and of `fit` itself if that has as many components."""
        found: list[Mixture] = []
        for form, local in starts:
            new = Mixture(cells, form, local, min(other.cost for other in (fit, *found)) + slack)
            found += [Mixture(cells, *start) for start in proposals.paired(new)] or [new]
        tried.extend(found := [new for new in found if math.isfinite(new.cost)])
        peers = found if found and len(found[0].weights) > len(fit.weights) else [fit, *found]
        return min(peers, key=_cost)

    # A mixture that just fails to pay is still built on once: outliers on both sides need two components.
    latest, failures = single, 0
    while len(latest.weights) < MOST_COMPONENTS and failures < 2 and cells.sizes.sum() >= FEWEST:
        fit = improved(latest, proposals.larger(latest), 30)
        if fit is latest or fit.cost > latest.cost + 40:
            break
        if latest is single and (fit.cost > single.cost - 500 or cells.design.is_saturated):
            improved(single, [*proposals.constrained(single), *proposals.reshaped(single)], 0)
        to_beat = min(other.cost for other in tried if len(other.weights) < len(fit.weights))
        for vary in proposals.reshaped, proposals.constrained, proposals.mirrored, proposals.regrouped:
            fit = improved(fit, vary(fit), _PLAUSIBLE)
        latest, failures = fit, 0 if fit.cost < to_beat else failures + 1 + (len(fit.weights) > 2)
    return sorted(tried, key=_cost)


def _merged_while(fit: Mixture, is_part: Callable[[Mixture], bool]) -> Mixture:
    """With the nearest component joined to the main one, again and again."""
    while len(fit.weights) > 1 and is_part(fit):
        fewer = Mixture(fit.cells, *proposals.merged(fit, int(distances(fit).argmin())))
        if not math.isfinite(fewer.cost):
            break
        fit = fewer
    return fit


def _touches(fit: Mixture) -> bool:
    return bool(distances(fit).min() < TOUCHING)


def _refitted(fit: Mixture, form: Form) -> Mixture:
    """In a form with more freedom, if that can be fitted."""
    freed = fit if form == fit.form else Mixture(fit.cells, form, fit.local)
    return freed if math.isfinite(freed.cost) else fit


def _cost(fit: Mixture) -> float:
    return fit.cost


def distances(fit: Mixture) -> Floats:
    """Bhattacharyya's, from the main component to each other one. A Cauchy one is always far."""
    means, variances, main = fit.local[..., MEAN], fit.local[..., VARIANCE], [fit.main]
    both = variances + variances[:, main]
    each = (means - means[:, main]) ** 2 / (4 * both) + np.log(
        both**2 / (4 * variances * variances[:, main])
    ) / 4
    apart = fit.cells.sizes @ each / fit.cells.sizes.sum() + 1e3 * np.array(fit.form.heavy)
    apart[main] = np.inf
    return apart
