"""Local-oscillator angles: checking them, and finding which quadratures they measure."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slaen_sf import checks, limits
from slaen_sf.arrays import Array, Floats
from slaen_sf.robust.locations import NAN_POLICIES

TO_MATRIX = np.array([[[1, 1, 0], [0, 0, 1]], [[0, 0, 1], [1, -1, 0]]])
"""From the `harmonics` of a variance to the covariance matrix of x and p."""


class Quadratures(NamedTuple):
    """Shots at one or two angles, or at their opposites."""

    angles: Floats
    """One per quadrature."""
    groups: NDArray[np.int32]
    """Each shot's quadrature."""
    signs: NDArray[np.int8]
    """-1 for a shot at the opposite angle."""


def wrap(angle: Array) -> Array:
    """The same angle in [-pi, pi)."""
    return (angle + math.pi) % (2 * math.pi) - math.pi


def axes_of(angles: Floats) -> Floats:
    """The cosines and sines, which give a state's mean from its amplitude. Shape (2, angles)."""
    axes = np.empty((2, len(angles)))
    np.cos(angles, out=axes[0])
    np.sin(angles, out=axes[1])
    return axes


def harmonics(axes: Floats) -> Floats:
    """1, cos 2 angle and sin 2 angle, of which every state's variance is a sum."""
    cos, sin = axes
    return np.array([np.ones_like(cos), cos**2 - sin**2, 2 * cos * sin])


def turned(angle: float) -> Floats:
    """The directions along `angle` and across it, as rows."""
    return np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])


def offset_response(axes: Floats) -> Floats:
    """How far a unit offset of the outcomes moves the amplitude's two parts, in a least-squares fit."""
    return np.linalg.solve(axes @ axes.T, axes.sum(1))


def unexplained(axes: Floats) -> Array:
    """The share of an offset's square that no amplitude can mimic, for shots along the last axis."""
    axes = np.moveaxis(axes, 0, -2)
    means = axes.mean(-1)
    return 1 - np.vecdot(means, np.matvec(np.linalg.pinv(axes @ axes.mT / axes.shape[-1]), means))


def checked_shots(
    outcomes: ArrayLike, angles: ArrayLike | None, nan_policy: str, policies: Collection[str] = NAN_POLICIES
) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """The outcomes and angles without NaN, and which shots those are."""
    checks.one_of("nan_policy", nan_policy, policies)
    if angles is None:
        raise ValueError(
            "angles is None: one quadrature cannot fix a phase, but robust.location finds its centre"
        )
    outcomes, angles = checks.floats("outcomes", outcomes), checks.floats("angles", angles)
    if outcomes.ndim == 1 and not angles.ndim:
        angles = np.full(len(outcomes), angles)
    if outcomes.ndim != 1 or angles.shape != outcomes.shape:
        raise ValueError(
            f"outcomes and angles must both have shape (shots,), got {outcomes.shape} and {angles.shape}"
        )
    valid = ~(np.isnan(outcomes) | np.isnan(angles))
    if not valid.all():
        if nan_policy == "raise":
            shot = int(np.argmin(valid))
            name = "outcomes" if np.isnan(outcomes[shot]) else "angles"
            raise ValueError(f'{name} has NaN at [{shot}]: pass nan_policy="omit" to leave such shots out')
        outcomes, angles = outcomes[valid], angles[valid]
        if nan_policy == "propagate":
            return outcomes, angles, valid
    if not len(outcomes):
        raise ValueError("outcomes is empty")
    largest = max(checks.finite("angles", angles).max(), -angles.min())
    are_round = largest >= 10 and np.all(angles[:1000] % 0.5 == 0) and np.all(angles % 0.5 == 0)
    if are_round or 179 <= largest <= 180 or 359 <= largest <= 360:
        raise ValueError(
            f"angles up to {largest:g} look like degrees: pass np.deg2rad(angles), "
            "or angles % (2 * np.pi) if they are radians"
        )
    return np.ascontiguousarray(outcomes), angles, valid


def quadratures_of(angles: Floats) -> Quadratures | None:
    """None for a scan, which is any record of three quadratures or more."""
    first, spread = _on_axis(angles, angles[0])
    if spread < 1e-3:
        return Quadratures(angles[:1], np.zeros(len(angles), np.int32), _on_axis(angles, angles[0], 1e-3)[0])
    other = angles[np.argmin(first != 0)]
    second, _ = _on_axis(angles, other)
    if not np.all(first | second):
        return None
    return Quadratures(
        np.array([angles[0], other]), (first == 0).astype(np.int32), np.where(first, first, second)
    )


def _on_axis(angles: Floats, axis: float, tolerance: float = 1e-6) -> tuple[NDArray[np.int8], float]:
    """+1 for angles equal to `axis`, -1 for those opposite, 0 for the rest, and the widest departure."""
    signs, widest = np.empty(len(angles), np.int8), 0.0
    for piece in limits.chunks(len(angles), 16):
        half_turns = (angles[piece] - axis) / math.pi
        whole = np.rint(half_turns)
        departure = np.abs(half_turns - whole) * math.pi
        signs[piece] = (departure < tolerance) * (1 - 2 * (whole.astype(np.int64) & 1))
        widest = max(widest, departure.max())
    return signs, widest
