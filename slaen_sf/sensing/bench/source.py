"""From measured squeezing and anti-squeezing to the source behind them.

In units of the vacuum's, a source of squeezing r gives the variances V-+ = eta e^(-+2r) + 1 - eta after the
efficiency eta. A local oscillator that jitters by the rms angle s swaps the share

    mixing = <sin^2 angle> = (1 - e^(-2 s^2)) / 2

of each for the other. So one pair of levels has three unknowns, and each further pump power adds one.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.display import html_summary
from slaen_sf.gaussian.jitter import of_one_angle
from slaen_sf.robust.correlation import student_widening

_DB = 10 / math.log(10)
"""Decibels per unit of a variance's natural logarithm."""
_Z = float(special.ndtri(0.975))
"""Standard errors to each end of a 95% interval."""
_FIRST_MIXING = 1e-4
"""That of 10 mrad, which is typical of a locked bench."""
_MOST_MIXING = 0.49
"""At 1/2 the jitter is infinite."""
_TOLERANCE = 1e-14
"""Of the least squares, so that exact levels give exact results."""
_FALSE_ALARMS = 1e-6
"""How often levels with true error bars are refused as impossible."""
_LARGEST_MISS_DB = 0.3
"""Levels without error bars are refused if the best model misses them by more, as an rms."""
_SINGULAR = 1e-6
"""A singular value of the Jacobian, with columns of length 1, below which the levels leave a freedom."""
_FAINTEST_DB = 1e-6
"""Stands for a level that its error bar takes to 0, where the efficiency would be 0 / 0."""
_POINTS_ON_ELLIPSE = 256

type Intervals = dict[str, tuple[Any, Any]]


@dataclass(frozen=True, eq=False)
class Source:
    """What `infer_source` found. For several pairs, `squeezing_db` and `photons` have an entry for each.

    Attributes:
        squeezing_db: of the source, before all loss. This is what `SensorNetwork` takes.
        photons: in that squeezed vacuum.
        transmissivity: the efficiency from the source to the outcome, with the detector and its dark noise.
        phase_noise: the rms jitter of the local oscillator, in radians.
        stderr: the standard errors of these four by name. 1.96 of them reach the far end of the interval.
            They are NaN where the data give none.
        intervals: the (low, high) that `interval` returns, by name.
        assumes_no_jitter: whether the jitter was neither given nor fixed by the levels. The values are then
            those without jitter, and so lie at one end of what the levels allow.
    """

    squeezing_db: Any
    photons: Any
    transmissivity: float
    phase_noise: float
    stderr: dict[str, Any]
    intervals: Intervals
    assumes_no_jitter: bool

    def interval(self, name: str) -> tuple[Any, Any]:
        """The range that holds the true value in 95% of all experiments, or more.

        For one pair without `stderr`, it is the range that exact levels leave open.
        """
        return self.intervals[checks.one_of("name", name, self.intervals)]

    def summary(self) -> dict[str, str]:
        """A line of text for each of the four values."""
        if self.assumes_no_jitter:
            ranges = {name: self._as_range(name) for name in self.intervals}
            return ranges | {"note": "one pair cannot fix the jitter: give phase_noise, or a second pair"}
        return {name: self._with_error_bars(name) for name in self.stderr}

    def _as_range(self, name: str) -> str:
        value, low, high = np.ravel([getattr(self, name), *self.intervals[name]])
        return f"{low:.4g} to {high:.4g} ({value:.4g} without jitter)"

    def _with_error_bars(self, name: str) -> str:
        pairs = zip(np.ravel(getattr(self, name)), np.ravel(self.stderr[name]), strict=True)
        return ", ".join(f"{value:.4g}" + f" +- {error:.2g}" * bool(error > 0) for value, error in pairs)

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

    Loss hides squeezing faster than anti-squeezing, so at a known phase noise one pair fixes the source and
    the efficiency. Pairs at several pump powers fix the phase noise too. One pair alone leaves a range, from
    all loss to all jitter: the values are then those without jitter, and `interval` gives the range.

    Args:
        squeezing_db, antisqueezing_db: how far the noise is *measured* below and above the vacuum's. Both are
            positive: one number each, or one per pump power.
        stderr: of those levels in dB: one number, or `(2,)` or `(2, pairs)` with the squeezing first. Without
            it, error bars come from the scatter of three pairs or more.
        phase_noise: in radians rms, if you know it.

    Examples:
        >>> source = sl.infer_source(4, 9)
        >>> round(source.squeezing_db, 2), round(source.transmissivity, 3)
        (10.62, 0.659)
        >>> np.round(source.interval("transmissivity"), 3).tolist()
        [0.659, 1.0]
    """
    levels, errors = _checked(squeezing_db, antisqueezing_db, stderr)
    assumes_no_jitter = phase_noise is None and levels.shape[1] == 1
    if phase_noise is not None:
        phase_noise = checks.number("phase_noise", phase_noise, "from 0 to 1 rad", lambda s: 0 <= s <= 1)
    values, stderrs = _least_squares(levels, errors, 0.0 if assumes_no_jitter else phase_noise)

    if assumes_no_jitter:
        intervals = _left_open(levels, errors)
        if errors is not None:
            stderrs = {name: _reaching(intervals[name], values[name]) for name in values}
    else:
        intervals = {name: _interval(name, values[name], stderrs[name]) for name in values}
        if phase_noise is not None:
            intervals["phase_noise"] = phase_noise, phase_noise

    def shaped(name: str, value: Any) -> Any:
        per_pair = name in ("squeezing_db", "photons") and np.ndim(squeezing_db) > 0
        return np.ravel(value) if per_pair else np.asarray(value, float).item()

    return Source(
        **{name: shaped(name, value) for name, value in values.items()},
        stderr={name: shaped(name, error) for name, error in stderrs.items()},
        intervals={name: (shaped(name, low), shaped(name, high)) for name, (low, high) in intervals.items()},
        assumes_no_jitter=assumes_no_jitter,
    )


def _least_squares(
    levels: Floats, errors: Floats | None, jitter: float | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The values and their standard errors by name, for levels (2, pairs). A `jitter` of None is fitted.

    The unknowns are each source's dB, then the efficiency, and then perhaps the mixing.
    """
    pairs = levels.shape[1]
    weights = np.ones(levels.shape) if errors is None else 1 / errors

    def residuals(unknowns: Floats) -> Floats:
        mixing = unknowns[-1] if jitter is None else _mixing(jitter)
        return ((_levels(unknowns[:pairs], unknowns[pairs], mixing) - levels) * weights).ravel()

    efficiency = _least_efficiency(levels).max()
    start = [*_DB * np.log1p(np.expm1(levels[1] / _DB) / efficiency), efficiency]
    highest = [*[np.inf] * pairs, 1.0]
    if jitter is None:
        start.append(_FIRST_MIXING)
        highest.append(_MOST_MIXING)
    best = optimize.least_squares(
        residuals, start, "3-point", (0, highest), x_scale="jac", xtol=_TOLERANCE, gtol=_TOLERANCE
    )
    unknowns = np.select([best.active_mask > 0, best.active_mask < 0], [np.array(highest), 0.0], best.x)
    squares = 2 * best.cost
    freedom = levels.size - len(unknowns)
    _refuse_misfit(levels, squares, freedom, weighted=errors is not None)
    spreads = _standard_errors(best.jac)
    if errors is None:  # the scatter stands in for the error bars, so Student's t stands in for the normal
        spreads *= math.sqrt(squares / freedom) * student_widening(freedom) if freedom else np.nan

    jitter_error = math.nan
    if jitter is None:  # it goes as the root of the mixing, so its error bar comes from the interval's ends
        jitter = float(_jitter(unknowns[-1]))
        ends = np.clip(unknowns[-1] + _Z * spreads[-1] * np.array([-1, 1]), 0, _MOST_MIXING)
        jitter_error = _reaching(_jitter(ends), jitter)
    source_db = unknowns[:pairs]
    photons_per_db = np.sinh(source_db / _DB) / (2 * _DB)
    names = "squeezing_db", "photons", "transmissivity", "phase_noise"
    values = source_db, _photons(source_db), unknowns[pairs], jitter
    stderrs = spreads[:pairs], photons_per_db * spreads[:pairs], spreads[pairs], jitter_error
    return dict(zip(names, values, strict=True)), dict(zip(names, stderrs, strict=True))


def _left_open(levels: Floats, errors: Floats | None) -> Intervals:
    """All that one pair (2, 1) allows, over the ellipse of 1.96 `errors` around it.

    The sum of the two variances fixes eta (cosh 2r - 1), whatever the jitter, and their difference is
    2 eta sinh(2r) (1 - 2 mixing). So the range runs from no jitter, with the least efficiency and the
    strongest source, to no loss, with the most jitter and the weakest source.
    """
    if errors is not None:
        angles = np.linspace(0, 2 * np.pi, _POINTS_ON_ELLIPSE, endpoint=False)
        levels = levels + _Z * errors * np.array([np.cos(angles), np.sin(angles)])
    levels = np.maximum(levels, _FAINTEST_DB)
    levels[0] = levels.min(0)  # anti-squeezing is never the smaller

    efficiency = _least_efficiency(levels)
    below, above = _from_vacuum(levels)
    detected_photons = (above - below) / 4  # eta sinh^2 r
    fewest, most = detected_photons.min(), (detected_photons / efficiency).max()
    lossless_difference = 4 * np.sqrt(detected_photons * (1 + detected_photons))  # 2 sinh 2r
    mixing = np.clip((1 - (above + below) / lossless_difference) / 2, 0, _MOST_MIXING)
    return {
        "squeezing_db": (_decibels(fewest), _decibels(most)),
        "photons": (fewest, most),
        "transmissivity": (efficiency.min(), 1.0),
        "phase_noise": (0.0, _jitter(mixing.max())),
    }


def _levels(source_db: Floats, efficiency: Any, mixing: Any) -> Floats:
    """The squeezing and the anti-squeezing (2, pairs) in dB, as measured."""
    variances = efficiency * np.exp(np.outer([-1, 1], source_db) / _DB) + 1 - efficiency
    return _DB * np.log((1 - mixing) * variances + mixing * variances[::-1]) * [[-1], [1]]


def _from_vacuum(levels: Floats) -> tuple[Floats, Floats]:
    """How far the two variances lie below and above the vacuum's: 1 - V- and V+ - 1."""
    return -np.expm1(-levels[0] / _DB), np.expm1(levels[1] / _DB)


def _least_efficiency(levels: Floats) -> Floats:
    """Each pair's efficiency without jitter: (1 - V-) (V+ - 1) / (V+ + V- - 2), and 1 at most."""
    below, above = _from_vacuum(levels)
    return below * above / np.maximum(above - below, below * above)


def _mixing(jitter: float) -> float:
    return float(of_one_angle(np, jitter**2).sines)


def _jitter(mixing: Any) -> Any:
    return np.sqrt(np.abs(np.log1p(-2 * mixing)) / 2)


def _photons(source_db: Any) -> Any:
    return np.sinh(source_db / (2 * _DB)) ** 2


def _decibels(photons: Any) -> Any:
    return 2 * _DB * np.asinh(np.sqrt(photons))


def _interval(name: str, value: Any, stderr: Any) -> tuple[Any, Any]:
    """1.96 standard errors to each side, as far as the value can go."""
    highest = 1.0 if name == "transmissivity" else np.inf
    return np.maximum(value - _Z * stderr, 0), np.minimum(value + _Z * stderr, highest)


def _reaching(ends: Any, value: Any) -> float:
    """The standard error of which 1.96 reach from `value` to the further of an interval's `ends`."""
    return float(np.abs(np.asarray(ends) - value).max() / _Z)


def _standard_errors(jacobian: Floats) -> Floats:
    """The roots of the diagonal of (J^T J)^-1, for the Jacobian J of the weighted residuals."""
    lengths = np.linalg.norm(jacobian, axis=0)
    _, singular_values, axes = np.linalg.svd(jacobian / lengths, full_matrices=False)
    if singular_values[-1] < _SINGULAR:
        raise ValueError(
            "pairs at one pump power cannot fix the phase noise: give phase_noise, which may be 0"
        )
    return np.linalg.norm(axes.T / singular_values, axis=1) / lengths


def _refuse_misfit(levels: Floats, squares: float, freedom: int, weighted: bool) -> None:
    """`squares` is the sum of the squared residuals: chi-square if they are `weighted`, and else in dB^2."""
    freedom = max(freedom, 1)
    if weighted:
        impossible = special.chdtrc(freedom, squares) < _FALSE_ALARMS
    else:
        impossible = squares > _LARGEST_MISS_DB**2 * freedom or np.any(levels[0] > levels[1])
    if impossible:
        raise ValueError(
            f"no source, loss and phase noise give the squeezing {checks.shown(levels[0])} with the "
            f"anti-squeezing {checks.shown(levels[1])}. Anti-squeezing is never the smaller, and all pairs "
            "must share their loss: check the order and the shot-noise level, or give a wider stderr"
        )


def _checked(squeezing_db: Any, antisqueezing_db: Any, stderr: Any) -> tuple[Floats, Floats | None]:
    """The levels and their errors, both (2, pairs)."""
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
