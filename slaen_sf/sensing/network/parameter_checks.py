"""What each parameter of a `SensorNetwork` may be."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats, as_tensor, is_tensor, numeric, tensorflow
from slaen_sf.backends.external import checked_backend
from slaen_sf.gaussian.states import GaussianState
from slaen_sf.sensing.network.imperfections import MOST_JITTER, Imperfections
from slaen_sf.sensing.network.transducers import OpticalTransducer

PROBES = ("entangled", "separable", "vacuum")

_DEFAULT_PHOTONS = 10.0
_MOST_PHOTONS = 1e20
_MOST_DB = 200
"""Far beyond any source, and still far from where a variance overflows."""
_R_PER_DB = math.log(10) / 20
_LEAST_SQUARED_LENGTH = 1e-280
_MOST_SQUARED_LENGTH = 1e280
"""Of a row of weights. Outside these, the variance of its estimate would underflow or overflow."""


def photons_of(squeezing_db: Array) -> Any:
    """sinh^2 r: the photons in one beam with this squeezing."""
    sign_hint = f"from 0 to {_MOST_DB} (the source's squeezing before all loss, without a minus sign)"
    in_range = partial(checks.number, requirement=sign_hint, holds=lambda db: 0 <= db <= _MOST_DB)
    squeezing_db = checks.or_tensor(in_range)("squeezing_db", squeezing_db)
    if is_tensor(squeezing_db):
        return _PhotonsOfTensor(squeezing_db)
    return math.sinh(squeezing_db * _R_PER_DB) ** 2


def squeezing_db_of(photons: Array) -> float:
    """The inverse of `photons_of`."""
    return math.asinh(math.sqrt(numeric(photons))) / _R_PER_DB


def checked_weights(w: Any) -> Floats:
    """One row of weights or several, as (k, sensors)."""
    w = checks.floats("w", w)
    if w.ndim not in (1, 2) or not w.size:
        raise ValueError(f"w must have shape (sensors,) or (k, sensors), got {w.shape}")
    if w.ndim == 1:
        shortest = longest = w.dot(w)
    else:
        squared_lengths = np.vecdot(w, w)
        shortest, longest = squared_lengths.min(), squared_lengths.max()
    if not _LEAST_SQUARED_LENGTH < shortest <= longest < _MOST_SQUARED_LENGTH:
        checks.finite("w", w)
        raise ValueError(f"w must not be all zeros, and its length within 1e+-140, got {checks.shown(w)}")
    return w if w.ndim == 2 else w[None]


@dataclass(frozen=True, eq=False)
class _PhotonsOfTensor:
    """A tensor that is computed whenever it is read, so that it follows a variable."""

    squeezing_db: Array

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Array:
        return tensorflow().sinh(as_tensor(self.squeezing_db) * _R_PER_DB) ** 2


def _photons(name: str, value: Any) -> float:
    if value is None:
        return _DEFAULT_PHOTONS
    return checks.number(name, value, "from 0 to 1e20", lambda photons: 0 <= photons <= _MOST_PHOTONS)


def _transmissivity(name: str, value: Any) -> float | Floats:
    array = checks.floats(name, value).copy()
    if array.ndim > 1 or not array.size or not np.all((array > 0) & (array <= 1)):
        raise ValueError(f"{name} must be in (0, 1], one number or one per sensor, got {checks.shown(value)}")
    array.flags.writeable = False
    return array if array.ndim else float(array)


def _phase_noise(name: str, value: Any) -> float:
    return checks.number(name, value, f"from 0 to {MOST_JITTER} rad", lambda rms: 0 <= rms <= MOST_JITTER)


_imperfections = checks.such_that("an Imperfections", lambda faults: isinstance(faults, Imperfections))

CHECKS: dict[str, checks.Check] = {
    "photons": checks.or_tensor(_photons),
    "probe": partial(checks.one_of, options=PROBES),
    "allocation": partial(checks.one_of, options=("equal", "optimal")),
    "transmissivity": checks.or_tensor(_transmissivity),
    "transmissivity_before": checks.or_tensor(_transmissivity),
    "thermal_photons": checks.or_tensor(checks.non_negative),
    "phase_noise": checks.or_tensor(_phase_noise),
    "transducer": checks.such_that(
        "a transducer or a function", lambda value: callable(value) or isinstance(value, OpticalTransducer)
    ),
    "outlier_rate": checks.or_tensor(checks.probability),
    "outlier_state": checks.such_that("a GaussianState", lambda state: isinstance(state, GaussianState)),
    "backend": checked_backend,
    "readout": partial(checks.one_of, options=("combined", "local")),
    "splitters": partial(checks.one_of, options=("chain", "tree")),
    "imperfections": _imperfections,
    "corrected_for": _imperfections,
}
