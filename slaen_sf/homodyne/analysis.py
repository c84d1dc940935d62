"""The default analysis of a record: outlier states, rails, offset and drift, and what is left to doubt."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slaen_sf.arrays import Floats
from slaen_sf.homodyne.findings import Findings, OutlierState, among_given
from slaen_sf.homodyne.frame import Frame, Record
from slaen_sf.homodyne.trends import ACROSS, ALONG, OFFSET, Correction, Removal, Trends
from slaen_sf.robust import correlation, separation
from slaen_sf.robust.calibration import Calibration
from slaen_sf.robust.mixture import VARIANCE, Mixture, StateMoments

_ROUNDS = 10
_HINTS = {
    OFFSET: "the record hints at a detector offset",
    ALONG: "the record hints at a drift",
    ACROSS: "the record hints at a drift",
}


class Rival(NamedTuple):
    reason: str
    moments: StateMoments


@dataclass(frozen=True)
class Analysis:
    """Moments here are those of the true state: its mean coefficients, then its variance coefficients."""

    record: Record
    frame: Frame
    separation: separation.Separation
    trends: Trends

    @property
    def converged(self) -> bool:
        return self.separation.best.converged and self.trends.settled

    @cached_property
    def best(self) -> StateMoments:
        """From the simplest mixture that explains the record."""
        return self._corrected(self.separation.best.moments, self.trends.found)

    @cached_property
    def loose(self) -> StateMoments:
        """From that mixture with all its values set free."""
        return self._corrected(self.separation.loose_moments, self.trends.found)

    def rivals(self, loose: bool = False) -> list[Rival]:
        """Each reading but the best, or but the loose one, that the record does not rule out."""
        found, split = self.trends.found, self.separation
        own = split.loose_moments if loose else split.best.moments
        rivals = [Rival(reason, self._corrected(moments, found)) for reason, moments in split.rivals]
        if not loose and len(split.best.weights) > 1:
            rivals.append(Rival(separation.OVERLAP, self.loose))
        return rivals + [
            Rival(_HINTS[min(set(doubt.terms) - set(found.terms))], self._corrected(own, doubt))
            for doubt in self.trends.suspected
        ]

    def autocorrelation_time(
        self, directions: Floats, loose: bool = False, per_radian: Floats | None = None
    ) -> Floats:
        """That of the moments' error along each row of `directions`, and its degrees of freedom: (2, rows).

        If the directions are those of phases, `per_radian` is how far a radian moves the moments along each.
        A slow wander is then looked for too.
        """
        fit = self.separation.loose if loose else self.separation.best
        by_cell, members = directions @ fit.influence, self.frame.cells.members

        def pulls(shots: slice) -> Floats:
            own = by_cell.take(members[shots], 1)
            return own + self.trends.influence(directions, shots) if self.trends.found.terms else own

        return correlation.autocorrelation_time_in_pieces(pulls, len(members), per_radian)[:2]

    def calibration_covariance(self, calibration: Calibration | None) -> Floats:
        """What the calibration adds to the moments' covariance. A fitted offset has its own error."""
        if calibration is None:
            return np.zeros_like(self.best.covariance)
        frame, values, means = self.frame, self.best.values, len(self.frame.mean_map)
        by_offset = self.trends.response[OFFSET] * (OFFSET not in self.trends.found.terms)
        by_gain = np.append(values[:means], 2 * values[means:])
        turning, (_, cos, sin) = (
            1j * frame.amplitude(values),
            np.linalg.pinv(frame.variance_map) @ values[means:],
        )
        by_angle = np.append(
            frame.mean_map @ [turning.real, turning.imag], frame.variance_map @ [0, -2 * sin, 2 * cos]
        )
        return calibration.covariance(by_offset, by_gain, by_angle)

    def findings(self, valid: NDArray[np.bool_], effective_shots: float, notes: list[str]) -> Findings:
        """`valid` marks the record's shots among those that were given."""
        fit, frame, found = self.separation.best, self.frame, self.trends.found
        chance = among_given((1 - fit.chances[:, fit.main]).clip(0)[frame.cells.members], valid)
        offset, along, across = (
            (float(found.sizes[term]), float(found.stderr[term])) if term in found.terms else None
            for term in (OFFSET, ALONG, ACROSS)
        )
        modulus, shots = abs(frame.amplitude(self.best.values)), len(self.record.outcomes)
        return Findings(
            outlier_chance=chance,
            outlier_fraction=float(chance.sum() / shots),
            outlier_states=tuple(self._outlier_state(k) for k in separation.outliers(fit)),
            effective_shots=float(effective_shots),
            railed_fraction=float(np.count_nonzero(self.record.sides) / shots),
            offset=offset,
            drift=across and (across[0] / modulus, across[1] / modulus),
            amplitude_drift=along,
            notes=tuple(notes),
        )

    def _corrected(self, moments: StateMoments, correction: Correction) -> StateMoments:
        return StateMoments(
            self.frame.rough + moments.values + correction.shift, moments.covariance + correction.covariance
        )

    def _outlier_state(self, k: int) -> OutlierState:
        frame, fit = self.frame, self.separation.best
        design, coefficients = frame.cells.design, fit.coefficients(k)
        apart, moved = coefficients[: len(frame.mean_map)], frame.amplitude(coefficients)
        # Within a sector of a scan, the state's own mean varies, which is no part of its noise.
        squares = (
            design.variances @ frame.variance_map @ [abs(moved) ** 2, (moved**2).real, (moved**2).imag] / 2
        )
        variances = (fit.local[:, k, VARIANCE] - squares + (design.means @ apart) ** 2) / design.uniform
        scale = math.sqrt(max(np.average(variances, weights=frame.cells.sizes), 0))
        return OutlierState(frame.amplitude(frame.rough + coefficients), scale, float(fit.weights[k]))


def needed_analysis(record: Record, **options: Any) -> Analysis:
    """`analyse`, for what needs the variance and so cannot fall back on reweighting."""
    if len(record.outcomes) < separation.FEWEST:
        raise ValueError(f"a variance needs at least {separation.FEWEST} shots, got {len(record.outcomes)}")
    analysis = analyse(record, **options)
    if analysis is None:
        raise ValueError(
            "the outcomes do not show their noise: it is absent or below their quantisation step, "
            "or one of two quadratures has fewer than 16 shots or lies beyond a rail"
        )
    return analysis


def analyse(
    record: Record,
    is_lobe: Callable[[Frame, Mixture], bool] | None = None,
    shift: Floats | float = 0.0,
    wanted: Sequence[int] = (OFFSET, ALONG, ACROSS),
) -> Analysis | None:
    """None if the outcomes are too few, too coarse or too alike, or a quadrature lies beyond a rail.

    Args:
        is_lobe: as for `separation.separate`.
        shift: what is known to have been added to each outcome.
        wanted: the terms of `trends` to look for.
    """
    wanted = [term for term in wanted if term != OFFSET or record.shows_offset()]
    removed, amplitude, is_rough = np.zeros(3), 0j, True
    removed[OFFSET] = record.gross_offset() if OFFSET in wanted else 0.0
    for turn in range(_ROUNDS):
        outcomes = Removal(record, amplitude, removed).outcomes()
        frame = record.frame(outcomes - shift if np.any(shift) else outcomes)
        if frame is None:
            return None
        amplitude = amplitude if removed[[ALONG, ACROSS]].any() else frame.amplitude(frame.rough)
        trends_after = partial(Trends, frame, Removal(record, amplitude, removed), wanted)
        # A large trend would be taken for many states, so it comes off before any are looked for.
        if is_rough := is_rough and frame.cells.redundancy > 1.2 and turn < _ROUNDS // 2:
            trends = trends_after(separation.lone(frame.cells))
            is_rough = trends.step > 0.3
        if not is_rough:
            found = separation.separate(frame.cells, is_lobe and partial(is_lobe, frame))
            trends = trends_after(found.best)
            if trends.settled:
                break
        removed, amplitude = trends.found.sizes, frame.amplitude(frame.rough + trends.found.shift)
    assert frame is not None
    return None if found.best.is_hidden() else Analysis(record, frame, found, trends)
