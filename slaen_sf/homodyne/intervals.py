"""From an amplitude and its rivals to the error and interval of the phase."""

import cmath
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from slaen_sf.arrays import Array, Floats
from slaen_sf.homodyne.analysis import Rival
from slaen_sf.homodyne.angles import turned, wrap
from slaen_sf.robust.mixture import StateMoments
from slaen_sf.robust.separation import NOTABLE


class Uncertainty(NamedTuple):
    covariance: Floats
    """Of the amplitude's real and imaginary parts."""
    stderr: float
    interval: tuple[float, float]
    notes: list[str]


def stretching(directions: Floats, factors: Floats) -> Array:
    """The matrix S for which S C S^T has `factors` times the variance of C along the rows of `directions`."""
    return np.linalg.solve(directions, np.sqrt(factors)[:, None] * directions)


def errors_along(directions: Array, covariance: Floats) -> Floats:
    return np.sqrt(np.abs(np.vecdot(directions @ covariance, directions)))


def widened(
    own: StateMoments, rivals: Sequence[Rival], directions: Floats
) -> tuple[Floats, list[str | None]]:
    """A covariance whose 95% range along each direction takes in every rival's, and why, where notably."""
    errors = errors_along(directions, own.covariance)
    if not rivals or not errors.all():
        return own.covariance, [None] * len(directions)
    reach = np.array(
        [
            np.abs(directions @ (values - own.values)) / 1.96 + errors_along(directions, covariance)
            for _, (values, covariance) in rivals
        ]
    )
    ratios = np.fmax(reach / errors, 1)
    stretch = stretching(directions, ratios.max(0) ** 2)
    reasons = [rivals[column.argmax()].reason if column.max() > NOTABLE else None for column in ratios.T]
    return stretch @ own.covariance @ stretch.T, reasons


def uncertainty(
    own: StateMoments, rivals: Sequence[Rival], added: Floats, freedom: float, confidence: float
) -> Uncertainty:
    """The interval spans those of all the amplitudes, each given as its real and imaginary parts.

    A calibration's covariance is `added` to each of theirs.
    """
    amplitude = complex(*own.values)
    phase = cmath.phase(amplitude)
    if added.any() and np.isfinite(own.covariance).all():
        across = turned(phase)[1]
        ratio = across @ added @ across / max(across @ own.covariance @ across, 1e-100)
        freedom = min(freedom * (1 + ratio) ** 2, 1e9)  # Satterthwaite's
        own = StateMoments(own.values, own.covariance + added)
        rivals = [
            Rival(reason, StateMoments(values, covariance + added)) for reason, (values, covariance) in rivals
        ]
    stderr, (low, high) = fieller(amplitude, own.covariance, freedom, confidence)
    if not rivals or not math.isfinite(stderr):
        return Uncertainty(own.covariance, stderr, (low, high), [])
    width, widest, reason = high - low, 0.0, ""
    for rival in rivals:
        other = complex(*rival.moments.values)
        ends = np.array(fieller(other, rival.moments.covariance, freedom, confidence)[1])
        ends += phase + wrap(cmath.phase(other) - phase) - cmath.phase(other)
        low, high = min(low, float(ends[0])), max(high, float(ends[1]))
        widest, reason = max((widest, reason), (np.abs(ends - phase).max(), rival.reason))
    covariance, _ = widened(own, rivals, turned(phase))
    stderr = max(fieller(amplitude, covariance, freedom, confidence)[0], stderr)
    if high - low >= 2 * math.pi - 1e-9:
        low, high = phase - math.pi, phase + math.pi
    else:
        stderr = max(stderr, min(widest, math.pi / 2) / math.sqrt(special.fdtri(1, freedom, confidence)))
    notes = [f"the interval is widened: {reason}"] if high - low > NOTABLE * width else []
    return Uncertainty(covariance, stderr, (low, high), notes)


def fieller(
    amplitude: complex, covariance: Floats, freedom: float, confidence: float
) -> tuple[float, tuple[float, float]]:
    """The phase's standard error, and Fieller's interval: the rays that pass close to the amplitude."""
    length, phase = cmath.polar(amplitude)
    circle = phase - math.pi, phase + math.pi
    if not length or freedom < 1 or not np.isfinite(covariance).all():
        return math.inf, circle
    turn = turned(phase)
    (radial, mixed), (_, tangential) = turn @ covariance @ turn.T / length**2
    stderr = math.sqrt(max(tangential, 0))
    unexplained = radial - (mixed**2 / tangential if tangential > 0 else 0)
    if 2 * unexplained * special.fdtri(2, freedom, confidence) >= 1:  # Hotelling's test of a zero amplitude
        return stderr, circle
    t2 = special.fdtri(1, freedom, confidence)
    root = math.sqrt(max((t2 * mixed) ** 2 + (1 - t2 * radial) * t2 * tangential, 0))
    below, above = (math.atan2(t2 * stderr**2, root + sign * t2 * mixed) for sign in (-1, 1))
    return stderr, (phase - below, phase + above)
