"""A detector's offset and a steady drift, found from the mixture's scores."""

import cmath
from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slaen_sf.arrays import Floats
from slaen_sf.homodyne.angles import axes_of, turned
from slaen_sf.homodyne.frame import Frame, Record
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


class Removal(NamedTuple):
    """Terms of these sizes, as they are taken off a record of this amplitude."""

    record: Record
    amplitude: complex
    sizes: Floats

    def outcomes(self) -> Floats:
        """The record's, less the terms."""
        outcomes, (offset, along, across) = self.record.outcomes, self.sizes
        if not self.sizes.any():
            return outcomes
        outcomes, modulus = outcomes - offset, abs(self.amplitude)
        for shots in self.record.pieces() if along or across else ():
            time, (cos, sin) = self._time(shots), self.record.axes(shots)
            moved = (modulus + along * time) * np.exp(1j * self._rate * time) - modulus
            moved += 1j * (across - self._rate * modulus) * time
            moved *= cmath.exp(1j * cmath.phase(self.amplitude))
            outcomes[shots] -= moved.real * cos + moved.imag * sin
        return outcomes

    def slopes(self, shots: slice) -> Floats:
        """The derivative by each term of what they add to an outcome. Shape (3, shots)."""
        time = self._time(shots)
        slopes = np.ones((3, len(time)))
        along, across = np.matmul(
            turned(cmath.phase(self.amplitude)), self.record.axes(shots), out=slopes[1:]
        )
        if self._rate:
            cos, sin = axes_of(self._rate * time)
            slopes[1:] = cos * along + sin * across, cos * across - sin * along
        slopes[1:] *= time
        return slopes

    def _time(self, shots: slice) -> Floats:
        return np.arange(shots.start, shots.stop) / (len(self.record.outcomes) - 1) - 0.5

    @property
    def _rate(self) -> float:
        """A change across the amplitude is a turn, unless the light is too dim for that to mean anything."""
        across, modulus = self.sizes[ACROSS], abs(self.amplitude)
        return across / modulus if abs(across) < _MOST_TURN * modulus else 0.0


class Trends:
    """One Newton step on the terms, from a mixture fitted to the outcomes that `removal` leaves."""

    def __init__(self, frame: Frame, removal: Removal, wanted: Sequence[int], fit: Mixture) -> None:
        self._frame, self._slopes, self._removed = frame, removal.slopes, removal.sizes
        self._scores, self._weights, taken_up, by_group = fit.shifting()
        sums, products, pull = np.zeros((3, len(self._weights))), np.zeros((3, 3)), np.zeros(3)
        for shots in removal.record.pieces():
            places = frame.gains[shots], frame.groups[shots], frame.cells.members[shots]
            _add_up(removal.slopes(shots), *places, self._scores, self._weights, sums, products, pull)
        self.response = sums @ by_group
        """How far a unit of each term moves the main coefficients if it is left in."""
        self._information = products - sums @ taken_up @ sums.T
        self._pull, self._power = pull + self._information @ removal.sizes, np.diag(products)
        self._factor = 1.0
        choices = [list(c) for size in range(len(wanted) + 1) for c in combinations(wanted, size)]
        evidence = self._evidence(choices)
        lengths = np.array([len(chosen) for chosen in choices])
        if evidence.max() > _SUSPECTED:  # correlated noise looks like a trend, so count what is left of it
            likeliest = self._correction(choices[int(np.argmax(evidence - 2 * lengths))])
            factors, _, power = correlation.autocorrelation_time_in_pieces(
                partial(self._series, likeliest), len(frame.gains)
            )
            expected = np.diag(self._information).clip(1e-300)
            usable = [term for term in wanted if evidence[choices.index([term])] >= 0]
            self._factor = max(1, *(factors * np.minimum(power, expected) / expected)[usable])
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

    def influence(self, directions: Floats, shots: slice) -> Floats:
        """What each shot adds, through the terms found, to the error along rows of `directions`."""
        chosen = self.found.terms
        weights = np.linalg.solve(self._information[np.ix_(chosen, chosen)], self.response[chosen])
        return -(directions @ weights.T) @ self._series(self.found, shots)[chosen]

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

    def _series(self, correction: Correction, shots: slice) -> Floats:
        """Each term's score in each shot, after the correction and less what the amplitude takes up."""
        frame = self._frame
        means, groups = frame.cells.design.means, frame.groups[shots]
        own = self._slopes(shots) * frame.gains[shots]
        own -= (self.response[:, : means.shape[1]] @ means.T).take(groups, 1)
        left = (correction.sizes - self._removed) @ own
        own *= self._scores.take(frame.cells.members[shots]) - self._weights.take(groups) * left
        return own


@kernel(nogil=True)
def _add_up(
    terms: Floats,
    gains: Floats,
    groups: NDArray[np.int32],
    cells: NDArray[np.int32],
    scores: Floats,
    weights: Floats,
    sums: Floats,
    products: Floats,
    pull: Floats,
) -> None:
    """The terms, in scales: to their `sums` in each group, their weighted `products`, and their `pull`."""
    for i in range(len(gains)):
        g, score, weight = groups[i], scores[cells[i]], weights[groups[i]]
        scaled = terms[0, i] * gains[i], terms[1, i] * gains[i], terms[2, i] * gains[i]
        for j in range(3):
            sums[j, g] += scaled[j]
            pull[j] += scaled[j] * score
            for k in range(3):
                products[j, k] += weight * scaled[j] * scaled[k]
