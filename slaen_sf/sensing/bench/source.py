"""From measured squeezing and anti-squeezing to the source behind them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.display import html_summary

_DB = 10 / math.log(10)
_Z = float(special.ndtri(0.975))
_MOST_MIXED = 0.49


@dataclass(frozen=True, eq=False)
class Source:
    """What `infer_source` found. For several pairs, `squeezing_db` and `photons` have an entry for each.

    Attributes:
        squeezing_db: of the source, before all loss. This is what `SensorNetwork` takes.
        photons: in that squeezed vacuum.
        transmissivity: the efficiency from the source to the outcome, with the detector and its dark noise.
        phase_noise: the rms jitter of the local oscillator, in radians.
        stderr: the standard errors of these four by name. 1.96 of them cover 95%. They are NaN where the data
            give none.
    """

    squeezing_db: Any
    photons: Any
    transmissivity: float
    phase_noise: float
    stderr: dict[str, Any]

    def summary(self) -> dict[str, str]:
        def shown(name: str) -> str:
            pairs = zip(np.ravel(getattr(self, name)), np.ravel(self.stderr[name]), strict=True)
            return ", ".join(f"{value:.4g}" + f" +- {error:.2g}" * bool(error > 0) for value, error in pairs)

        return {name: shown(name) for name in self.stderr}

    def __str__(self) -> str:
        return "\n".join(f"{name:16}{text}" for name, text in self.summary().items())

    def _repr_html_(self) -> str:
        return html_summary("Source", self.summary())


def infer_source(
    squeezing_db: ArrayLike,
    antisqueezing_db: ArrayLike,
    stderr: ArrayLike | None = None,
    *,
    phase_noise: float | None = None,
) -> Source:
    """The source, the efficiency and the phase noise that explain measured noise levels.

    Loss hides squeezing faster than anti-squeezing, so one pair fixes the source and the efficiency. Pairs at
    several pump powers fix the phase noise too.

    Args:
        squeezing_db, antisqueezing_db: how far the noise is *measured* below and above the vacuum's. Both are
            positive: one number each, or one per pump power.
        stderr: of those levels in dB: one number, or `(2,)` or `(2, pairs)` with the squeezing first. Without
            it, error bars come from the scatter of three pairs or more.
        phase_noise: in radians rms, if you know it. Otherwise it is fitted, or for one pair taken as 0.

    Examples:
        >>> source = sl.infer_source(4, 9)
        >>> round(source.squeezing_db, 2), round(source.transmissivity, 3)
        (10.62, 0.659)
    """
    levels, errors = _checked(squeezing_db, antisqueezing_db, stderr)
    n, weights = levels.shape[1], np.ones(levels.shape) if errors is None else 1 / errors
    fits_jitter = phase_noise is None and n > 1
    jitter = checks.number("phase_noise", phase_noise or 0, "from 0 to 1 rad", lambda s: 0 <= s <= 1)
    given = -math.expm1(-2 * jitter**2) / 2

    def residuals(unknowns: Floats) -> Floats:
        found = _levels(unknowns[:n], unknowns[n], unknowns[-1] if fits_jitter else given)
        return ((found - levels) * weights).ravel()

    below, above = -np.expm1(-levels[0] / _DB), np.expm1(levels[1] / _DB)
    efficiency = np.max(below * above / np.maximum(above - below, below * above))
    start = np.array([*_DB * np.log1p(above / efficiency), efficiency, 1e-4][: n + 1 + fits_jitter])
    bounds = 0, [*[np.inf] * n, 1, _MOST_MIXED][: len(start)]
    best = optimize.least_squares(residuals, start, "3-point", bounds, x_scale="jac", xtol=1e-14, gtol=1e-14)
    unknowns = np.where(best.active_mask, np.where(best.active_mask > 0, bounds[1], 0), best.x)
    spreads = _spreads(best.jac, 2 * best.cost, errors is not None, levels)
    db, db_error = (part[:n] if np.ndim(squeezing_db) else float(part[0]) for part in (unknowns, spreads))
    jitter_error = math.nan
    if fits_jitter:
        jitter = _jitter(unknowns[-1])
        ends = np.clip(unknowns[-1] + _Z * spreads[-1] * np.array([-1, 1]), 0, _MOST_MIXED)
        jitter_error = float(np.abs(_jitter(ends) - jitter).max() / _Z)
    sinh: Any = np.sinh if np.ndim(db) else math.sinh
    photons, photons_error = sinh(db / _DB / 2) ** 2, sinh(db / _DB) / 2 * db_error / _DB
    names = "squeezing_db", "photons", "transmissivity", "phase_noise"
    found = dict(zip(names, (db_error, photons_error, float(spreads[n]), jitter_error), strict=True))
    return Source(db, photons, float(unknowns[n]), float(jitter), found)


def _levels(source_db: Floats, efficiency: Any, mixed: Any) -> Floats:
    """As measured, (2, pairs). Jitter swaps the share `mixed` of each quadrature for the other."""
    variances = efficiency * np.exp(np.outer([-1, 1], source_db) / _DB) + 1 - efficiency
    return _DB * np.log((1 - mixed) * variances + mixed * variances[::-1]) * [[-1], [1]]


def _jitter(mixed: Any) -> Any:
    return np.sqrt(np.abs(np.log1p(-2 * mixed)) / 2)


def _spreads(jacobian: Floats, squares: float, weighted: bool, levels: Floats) -> Floats:
    """The unknowns' standard errors, once it is clear that the model can explain the levels."""
    freedom = jacobian.shape[0] - jacobian.shape[1]
    beyond = (
        special.chdtrc(max(freedom, 1), squares) < 1e-6 if weighted else squares > 0.3**2 * max(freedom, 1)
    )
    if beyond or (not weighted and np.any(levels[0] > levels[1])):
        raise ValueError(
            f"no source, loss and phase noise give the squeezing {checks.shown(levels[0])} with the "
            f"anti-squeezing {checks.shown(levels[1])}. Anti-squeezing is never the smaller, and all pairs "
            "must share their loss: check the order and the shot-noise level, or give a wider stderr"
        )
    lengths = np.linalg.norm(jacobian, axis=0)
    _, strengths, axes = np.linalg.svd(jacobian / lengths, full_matrices=False)
    if strengths[-1] < 1e-6:
        raise ValueError(
            "pairs at one pump power cannot fix the phase noise: give phase_noise, which may be 0"
        )
    spreads = np.linalg.norm(axes.T / strengths, axis=1) / lengths
    if weighted:
        return spreads
    return spreads * (
        math.sqrt(squares / freedom) * special.stdtrit(freedom, 0.975) / _Z if freedom else np.nan
    )


def _checked(squeezing_db: Any, antisqueezing_db: Any, stderr: Any) -> tuple[Floats, Floats | None]:
    pair = checks.finite("squeezing_db", squeezing_db), checks.finite("antisqueezing_db", antisqueezing_db)
    if pair[0].shape != pair[1].shape or pair[0].ndim > 1 or not pair[0].size:
        raise ValueError(f"the two levels must come in pairs, got {pair[0].shape} and {pair[1].shape}")
    levels = np.reshape(pair, (2, -1))
    if not np.all((levels > 0) & (levels < 100)):
        raise ValueError(
            "squeezing_db and antisqueezing_db must be above 0 and below 100 (noise 4 dB below the vacuum's "
            f"is 4, without a minus sign), got {checks.shown(pair[0])} and {checks.shown(pair[1])}"
        )
    if stderr is None:
        return levels, None
    errors = checks.finite("stderr", stderr)
    if errors.shape not in ((), (2,), levels.shape) or np.any(errors <= 0):
        raise ValueError(
            f"stderr must be above 0, as one number or of shape (2,) or {levels.shape}, "
            f"got {checks.shown(stderr)}"
        )
    return levels, np.broadcast_to(errors.T, levels.T.shape).T
