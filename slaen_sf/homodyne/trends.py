"""A detector's offset and a steady drift, found from the mixture's scores."""

import cmath
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slaen_sf.arrays import Floats
from slaen_sf.homodyne.angles import axes_of, turned
from slaen_sf.homodyne.frame import Frame
from slaen_sf.jit import kernel
from slaen_sf.robust import correlation
from slaen_sf.robust.mixture import Mixture

OFFSET, ALONG, ACROSS = range(3)
"""The terms: a constant, and the amplitude's change over the record, along itself and across."""
_FOUND = np.array([13.0, 20.0, 19.0])
"""The chi-squared from which each term is taken off. Half a turn of a scan can hardly tell them apart."""
_SUSPECTED = 6.6
"""The chi-squared from which a term at least widens the interval."""
_MOST_TURN = 4.0


class Correction(NamedTuple):
    """What follows from fitting some of the terms."""

    terms: list[int]
    sizes: Floats
    """Of all three terms, with 0 for the others."""
    stderr: Floats
    shift: Floats
    """Of the main component's coefficients."""
    covariance: Floats
    """Added to theirs, for independent shots."""


def effect_of(axes: Floats, amplitude: complex, sizes: Floats) -> Floats | float:
    """What terms of these sizes add to each outcome."""
    if not sizes[[ALONG, ACROSS]].any():
        return sizes[OFFSET]
    modulus, time, rate = abs(amplitude), _time(axes), _rate(amplitude, sizes)
    moved = (modulus + sizes[ALONG] * time) * np.exp(1j * rate * time) - modulus
    moved += 1j * (sizes[ACROSS] - rate * modulus) * time
    moved *= cmath.exp(1j * cmath.phase(amplitude))
    return sizes[OFFSET] + moved.real * axes[0] + moved.imag * axes[1]


def slopes_of(axes: Floats, amplitude: complex, sizes: Floats) -> Floats:
    """The derivative of that effect by each term. Shape (3, shots)."""
    slopes, time = np.ones((3, axes.shape[1])), _time(axes)
    along, across = np.matmul(turned(cmath.phase(amplitude)), axes, out=slopes[1:])
    if rate := _rate(amplitude, sizes):
        cos, sin = axes_of(rate * time)
        slopes[1:] = cos * along + sin * across, cos * across - sin * along
    slopes[1:] *= time
    return slopes


def _time(axes: Floats) -> Floats:
    return np.linspace(-0.5, 0.5, axes.shape[1])


def _rate(amplitude: complex, sizes: Floats) -> float:
    """A change across the amplitude is a turn, unless the light is too dim for that to mean anything."""
    return sizes[ACROSS] / abs(amplitude) if abs(sizes[ACROSS]) < _MOST_TURN * abs(amplitude) else 0.0


class Trends:
    """One Newton step on the terms, from a mixture fitted to the outcomes less the terms' `removed` sizes."""

    def __init__(
        self, frame: Frame, terms: Floats, removed: Floats, wanted: Sequence[int], fit: Mixture
    ) -> None:
        self._frame, self._terms, self._removed = frame, terms, removed
        self._scores, self._weights, taken_up, by_group = fit.shifting()
        sums, products, pull = _sums(
            terms, frame.gains, frame.groups, frame.cells.members, self._scores, self._weights
        )
        self.response = sums @ by_group
        """How far a unit of each term moves the main coefficients if it is left in."""
        self._information = products - sums @ taken_up @ sums.T
        self._pull, self._power = pull + self._information @ removed, np.diag(products)
        self._factor = 1.0
        choices = [list(c) for size in range(len(wanted) + 1) for c in combinations(wanted, size)]
        evidence = self._evidence(choices)
        lengths = np.array([len(chosen) for chosen in choices])
        if evidence.max() > _SUSPECTED:  # correlated noise looks like a trend, so count what is left of it
            series = self._series(self._correction(choices[int(np.argmax(evidence - 2 * lengths))]))
            left = np.vecdot(series, series) / np.diag(self._information).clip(1e-300)
            usable = [term for term in wanted if evidence[choices.index([term])] >= 0]
            self._factor = max(1, *(correlation.inflation(series)[0] * left.clip(max=1))[usable])
            evidence /= self._factor
        best = int(np.argmax(evidence - [_FOUND[chosen].sum() for chosen in choices]))
        self.found = self._correction(choices[best])
        extra = lengths - lengths[best]
        doubts = (extra >= 0) & (evidence - evidence[best] > _SUSPECTED * (extra - (extra == 0)))
        self.suspected = [self._correction(choices[i]) for i in np.flatnonzero(doubts) if i != best]

    @property
    def step(self) -> float:
        """By how many scales, rms, the outcomes change if `found` is taken off in place of `removed`."""
        return float(np.sqrt(self._power @ (self.found.sizes - self._removed) ** 2 / len(self._frame.gains)))

    @property
    def settled(self) -> bool:
        return self.step < 0.05

    def influence(self, directions: Floats) -> Floats:
        """What each shot adds, through the terms found, to the error along rows of `directions`."""
        chosen = self.found.terms
        weights = np.linalg.solve(self._information[np.ix_(chosen, chosen)], self.response[chosen])
        return -(directions @ weights.T) @ self._series(self.found)[chosen]

    def _evidence(self, choices: list[list[int]]) -> Floats:
        """Each choice's chi-squared, or -inf if the angles cannot tell them from the amplitude."""
        chosen = np.array([[term in choice for term in range(3)] for choice in choices])
        size = np.sqrt(self._power + 1e-12 * self._power[OFFSET])
        information = self._information / size / size[:, None]
        values, vectors = np.linalg.eigh(
            np.where(chosen[:, None] & chosen[..., None], information, np.eye(3))
        )
        pulls = np.vecmat(chosen * self._pull / size, vectors)
        return np.where(values[:, 0] > 1e-4, np.sum(pulls**2 / values.clip(1e-4), 1), -np.inf)

    def _correction(self, chosen: list[int]) -> Correction:
        sizes, stderr = np.zeros((2, 3))
        inverse = np.linalg.inv(self._information[chosen][:, chosen])
        sizes[chosen], stderr[chosen] = inverse @ self._pull[chosen], np.sqrt(np.diag(inverse))
        added = self.response[chosen].T @ inverse @ self.response[chosen]
        return Correction(
            chosen, sizes, stderr * np.sqrt(self._factor), (self._removed - sizes) @ self.response, added
        )

    def _series(self, correction: Correction) -> Floats:
        """Each term's score in each shot, after the correction and less what the amplitude takes up."""
        frame = self._frame
        means = frame.cells.design.means
        own = self._terms * frame.gains
        own -= (self.response[:, : means.shape[1]] @ means.T).take(frame.groups, 1)
        left = (correction.sizes - self._removed) @ own
        own *= self._scores[frame.cells.members] - self._weights[frame.groups] * left
        return own - own.mean(1, keepdims=True)


@kernel(nogil=True)
def _sums(
    terms: Floats,
    gains: Floats,
    groups: NDArray[np.int32],
    cells: NDArray[np.int32],
    scores: Floats,
    weights: Floats,
) -> tuple[Floats, Floats, Floats]:
    """The terms, in scales: their sums in each group, their weighted products, and their scores."""
    sums, products, pull = np.zeros((3, len(weights))), np.zeros((3, 3)), np.zeros(3)
    for i in range(len(gains)):
        g, score, weight = groups[i], scores[cells[i]], weights[groups[i]]
        scaled = terms[0, i] * gains[i], terms[1, i] * gains[i], terms[2, i] * gains[i]
        for j in range(3):
            sums[j, g] += scaled[j]
            pull[j] += scaled[j] * score
            for k in range(3):
                products[j, k] += weight * scaled[j] * scaled[k]
    return sums, products, pull
