"""Finds a circuit's unknown parameters from recorded shots."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import linalg, special

from slaen_sf import checks
from slaen_sf.arrays import Floats, Indices, numeric
from slaen_sf.circuit import likelihood
from slaen_sf.circuit.compiled import Compiled
from slaen_sf.circuit.likelihood import Shots
from slaen_sf.circuit.misfit import can_judge, heaviness, is_correlated, worst_test
from slaen_sf.display import html_summary
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import Batch, Moments
from slaen_sf.robust import correlation

_FALSE_ALARMS = 1e-4
_CUT_OF_HEAVY_TAILS = 10.0
_FURTHER_STARTS = 4
_FLAT = 1e-10
"""An eigenvalue of the information, scaled to a unit diagonal, below which it is rounding."""


@dataclass(frozen=True, eq=False)
class Fit:
    """What `Circuit.fit` found.

    Attributes:
        values: the most likely value of each unknown, by name.
        stderr: their standard errors, from the Fisher information and the shots' correlation in time. One
            that the data cannot fix has inf.
        covariance: (unknowns, unknowns), in the order of `values`. It holds for all that the data do fix.
        undetermined: each direction in which the unknowns can move together without changing the outcomes,
            as steps by name.
        outliers: the rows of the outcomes that were left out.
        effective_shots: the number of independent shots that would give the same errors, at the least.
        p_value: how often a true model would fit as badly. It errs on the high side.
        misfit: what the model fails to explain, if `p_value` is below 1e-4, and otherwise None.
    """

    values: dict[str, float]
    stderr: dict[str, float]
    covariance: Floats = field(repr=False)
    undetermined: list[dict[str, float]]
    outliers: Indices = field(repr=False)
    effective_shots: float
    p_value: float
    misfit: str | None

    def interval(self, name: str, confidence: float = 0.95) -> tuple[float, float]:
        """The range that holds the true value of one unknown in this share of all experiments."""
        confidence = checks.number("confidence", confidence, "in (0, 1)", lambda share: 0 < share < 1)
        half = (
            float(special.ndtri((1 + confidence) / 2)) * self.stderr[checks.one_of("name", name, self.values)]
        )
        return self.values[name] - half, self.values[name] + half

    def summary(self) -> dict[str, str]:
        rows = {name: f"{value:.6g} +- {self.stderr[name]:.2g}" for name, value in self.values.items()}
        rows["outliers"] = f"{len(self.outliers):,} left out"
        rows["effective shots"] = f"{self.effective_shots:,.0f}"
        if self.undetermined:
            rows["undetermined"] = _directions(self.undetermined)
        return rows | {
            "model": f"does not fit: {self.misfit}" if self.misfit else f"fits (p = {self.p_value:.2g})"
        }

    def __str__(self) -> str:
        width = max(map(len, rows := self.summary()))
        return "\n".join(f"{name:{width}}  {text}" for name, text in rows.items())

    def _repr_html_(self) -> str:
        return html_summary("Fit", self.summary())


class CircuitModel:
    """A circuit at the distinct settings among some shots.

    Attributes:
        names: of the unknowns.
        start: their first values.
        setting: each shot's number.
        varying: each known parameter that differs between the settings, with a value for each.
        normal: whether the outcomes are. If not, error bars widen with their tails.
    """

    normal = True

    def __init__(
        self, compiled: Compiled, parameters: tuple[str, ...], known: Any, start: Any, n_shots: int
    ) -> None:
        known, start = _by_name("known", known, parameters), _by_name("start", start, parameters)
        if both := [name for name in start if name in known]:
            raise ValueError(f"a parameter is known or has a start, not both: got {checks.shown(both)}")
        if lacking := [name for name in parameters if name not in known and name not in start]:
            raise ValueError(
                f"each parameter must be in known or in start, and these are not: {checks.shown(lacking)}"
            )
        if not start:
            raise ValueError("start must name one unknown parameter or more, with a guess for each")
        for name, value in known.items():
            if value.shape not in ((), (n_shots,)):
                raise ValueError(
                    f"{name} must be one number or one per shot ({n_shots}), got shape {value.shape}"
                )
        slots = {name: slot for slot, name in enumerate(parameters)}
        self.compiled, self.names = compiled, list(start)
        self.start = np.array([checks.number(f"the start of {name}", value) for name, value in start.items()])
        self._unknown = np.array([slots[name] for name in start])
        self._shared = np.array([known[name].flat[0] if name in known else 0.0 for name in parameters])
        varying = [name for name, value in known.items() if value.ndim and np.ptp(value)]
        self.setting, first = _settings([known[name] for name in varying], n_shots)
        self._data = np.zeros((len(first), len(varying)))
        for column, name in enumerate(varying):
            self._data[:, column] = known[name][first]
        self.varying = dict(zip(varying, self._data.T, strict=True))
        self._columns, self._linear = compiled.columns([slots[name] for name in varying])
        self.bounds = _ranges(compiled, self._unknown)

    def moments(self, unknowns: Floats, settings: slice) -> Moments:
        return self.compiled.moments(self._batch(unknowns, settings))

    def jacobian(self, unknowns: Floats, settings: slice) -> tuple[Floats, Floats]:
        return self.compiled.jacobian(self._batch(unknowns, settings), self._unknown)

    def _batch(self, unknowns: Floats, settings: slice) -> Batch:
        shared = self._shared.copy()
        shared[self._unknown] = unknowns
        return Batch(shared, self._columns, self._data[settings], self._linear)


def fit(model: CircuitModel, outcomes: Floats) -> Fit:
    """A few more starts are tried in case the first has found a lesser peak, unless strong tests pass it."""
    model.moments(model.start, slice(None))  # refuses a start that is out of range
    shots = Shots(outcomes, model.setting, 1.0 if model.normal else _CUT_OF_HEAVY_TAILS)
    rng, found = np.random.default_rng(0), []
    for spread in 1e-3, *[0.5] * _FURTHER_STARTS:  # even the first is moved, off any point of symmetry
        top = likelihood.maximum(model, shots, likelihood.nearer(model, shots, _moved(model, spread, rng)))
        residuals = shots.residuals(top.point)
        tails = None if model.normal else heaviness(residuals[top.kept])
        p, finding = worst_test(residuals, top.kept, model.setting, model.varying, tails)
        top = top._replace(information=top.information / (tails or 1))
        found.append((_bounded_cost(top.point, shots), top, p, finding))
        if p >= _FALSE_ALARMS and top.converged and can_judge(residuals[top.kept]):
            break
    least = min(cost for cost, *_ in found)
    _, top, p, finding = next(one for one in found if one[0] < least + 1)
    if not top.converged:
        p, finding = 0.0, "the search did not settle"
    covariance, flat = _inverse(top.information)
    factors = np.ones(len(covariance))
    if is_correlated(shots.residuals(top.point)[top.kept]):
        pulls = covariance @ shots.scores(model, top.point, top.kept).T
        factors = correlation.autocorrelation_time(pulls - pulls.mean(1, keepdims=True))[0]
    covariance *= np.sqrt(np.outer(factors, factors))
    stderr = np.where(flat.any(0), np.inf, np.sqrt(covariance.diagonal()))
    return Fit(
        dict(zip(model.names, (top.point.unknowns + 0).tolist(), strict=True)),
        dict(zip(model.names, stderr.tolist(), strict=True)),
        covariance,
        [{name: step for name, step in zip(model.names, row, strict=True) if step} for row in flat.tolist()],
        np.flatnonzero(~top.kept),
        float(top.kept.sum() / factors.max()),
        p,
        finding if p < _FALSE_ALARMS else None,
    )


def warn_of_misfit(found: Fit) -> None:
    if found.misfit:
        warnings.warn(
            f"the model does not fit the shots (p = {found.p_value:.1g}): {found.misfit}. Its values and "
            "error bars cannot be trusted. Look for a fault that it lacks, a wrong known value, or outcomes "
            "that are not in amplitude units",
            stacklevel=3,
        )


def warn_of_undetermined(found: Fit) -> None:
    if found.undetermined:
        warnings.warn(
            f"the shots cannot fix {_directions(found.undetermined)}: "
            "make one of each known, or vary more settings",
            stacklevel=3,
        )


def checked_outcomes(outcomes: Any, k: int) -> Floats:
    outcomes = checks.finite("outcomes", numeric(outcomes))
    shaped = outcomes[:, None] if outcomes.ndim == 1 and k == 1 else outcomes
    if shaped.ndim != 2 or shaped.shape[1] != k or len(shaped) < 2:
        raise ValueError(f"outcomes must have shape (shots, {k}), with 2 shots or more, got {outcomes.shape}")
    return shaped


def _by_name(
    argument: str, values: Mapping[Any, Any] | None, parameters: tuple[str, ...]
) -> dict[str, Floats]:
    if values is None:
        return {}
    if not hasattr(values, "keys"):
        raise ValueError(f"{argument} must be a dict by parameter name, got {checks.shown(values)}")
    named = {getattr(key, "name", key): values[key] for key in values.keys()}  # noqa: SIM118 (also a table)
    if strangers := sorted(map(str, named.keys() - set(parameters))):
        raise ValueError(
            f"{argument} must name the circuit's parameters {checks.shown(parameters)}, "
            f"got {checks.shown(strangers)}"
        )
    return {name: checks.finite(name, numeric(value)) for name, value in named.items()}


def _settings(columns: list[Floats], n: int) -> tuple[Indices, Indices]:
    """The number of each shot's setting, and a shot of each setting."""
    if not columns:
        return np.zeros(n, np.intp), np.zeros(1, np.intp)
    changes = np.append(True, np.any([column[1:] != column[:-1] for column in columns], 0))
    runs = np.ascontiguousarray(np.transpose([column[changes] for column in columns]))
    _, first, number = np.unique(
        runs.view(f"V{runs[0].nbytes}")[:, 0], return_index=True, return_inverse=True
    )
    return number[changes.cumsum() - 1], np.flatnonzero(changes)[first]


def _ranges(compiled: Compiled, slots: Indices) -> tuple[Floats, Floats]:
    """What the unknowns can be, where they set a transmissivity or a photon number."""
    low, high = np.full(compiled.table.n_slots, -np.inf), np.full(compiled.table.n_slots, np.inf)
    for kind, _, _, slot, factor, offset in compiled.table.gates.tolist():
        if slot >= 0 and factor and kind in (gates.LOSS, gates.NOISE):
            ends = sorted(
                (end - offset) / factor for end in ((1e-9, 1) if kind == gates.LOSS else (0, np.inf))
            )
            low[slot], high[slot] = max(low[slot], ends[0]), min(high[slot], ends[1])
    return low[slots], high[slots]


def _moved(model: CircuitModel, spread: float, rng: np.random.Generator) -> Floats:
    start, (low, high) = model.start, model.bounds
    size = np.where(start == 0, 1, np.abs(start)) * np.where(np.isfinite(high - low), 0.2, 1)
    moved = (start + spread * size * rng.standard_normal(len(start))).clip(low, high)
    return moved if likelihood.tried(model, moved) else start


def _bounded_cost(point: likelihood.Point, shots: Shots) -> float:
    """Minus the log-likelihood of all shots, in which an outlier costs as much as a shot at the cut."""
    cut = special.chdtri(shots.outcomes.shape[1], likelihood.OUTLIER_CHANCE)
    distances = np.minimum(shots.distances(point), cut)
    return float(distances.sum() / 2 - np.log(point.whiten.diagonal(0, 1, 2)).sum(1)[shots.setting].sum())


def _inverse(information: Floats) -> tuple[Floats, Floats]:
    """The covariance, and the directions without information, each with as few unknowns as may be."""
    scale = likelihood.scales(information)
    strengths, axes = np.linalg.eigh(scale[:, None] * information * scale)
    firm, flat = axes[:, strengths > _FLAT] * scale[:, None], axes[:, strengths <= _FLAT].T
    if len(flat):
        flat = np.linalg.solve(flat[:, np.sort(linalg.qr(flat, pivoting=True)[2][: len(flat)])], flat)
        flat = np.where(np.abs(flat) > 1e-4, flat, 0) * np.where(scale > 0, scale, 1)
        flat /= flat[np.arange(len(flat)), (flat != 0).argmax(1), None]
    return firm / strengths[strengths > _FLAT] @ firm.T, flat


def _directions(directions: list[dict[str, float]]) -> str:
    def words(steps: dict[str, float]) -> str:
        if len(steps) == 1:
            return next(iter(steps))
        return f"a joint change of {', '.join(f'{name} by {step:.3g}' for name, step in steps.items())}"

    return "; ".join(map(words, directions))
