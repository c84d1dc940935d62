"""What a sensor network is made of. `SensorNetwork` documents the parameters."""

import annotationlib
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, as_tensor, is_tensor, numeric, tensorflow
from slaen_sf.backends.external import checked_backend
from slaen_sf.display import html_summary
from slaen_sf.gaussian.states import GaussianState
from slaen_sf.parameters import Parameters
from slaen_sf.sensing.network.imperfections import Imperfections
from slaen_sf.sensing.network.transducers import OpticalTransducer

PROBES = ("entangled", "separable", "vacuum")
CONTINUOUS = ("photons", "transmissivity", "transmissivity_before", "thermal_photons", "phase_noise")
"""The parameters that shape the light of one source. Each may be a tensor."""
_R_PER_DB = math.log(10) / 20
_imperfections = checks.such_that("an Imperfections", lambda faults: isinstance(faults, Imperfections))


def _photons(name: str, value: Any) -> Any:
    return 10.0 if value is None else checks.number(name, value, "from 0 to 1e20", lambda n: 0 <= n <= 1e20)


def _squeezing_db(name: str, value: Any) -> float:
    sign_hint = "from 0 to 200 (the source's squeezing before all loss, without a minus sign)"
    return checks.number(name, value, sign_hint, lambda db: 0 <= db <= 200)


@dataclass(frozen=True, eq=False)
class _PhotonsOf:
    """A tensor that is computed whenever it is read, so that it follows a variable."""

    squeezing_db: Array

    def __tf_tensor__(self, dtype: Any = None, name: str | None = None) -> Array:
        return tensorflow().sinh(as_tensor(self.squeezing_db) * _R_PER_DB) ** 2


def _transmissivity(name: str, value: Any) -> Any:
    array = checks.floats(name, value).copy()
    if array.ndim > 1 or not array.size or not np.all((array > 0) & (array <= 1)):
        raise ValueError(f"{name} must be in (0, 1], one number or one per sensor, got {checks.shown(value)}")
    array.flags.writeable = False
    return array if array.ndim else float(array)


@dataclass(init=False, repr=False, eq=False)
class Apparatus(Parameters):
    photons: Any = None
    probe: str = "entangled"
    allocation: str = "equal"
    transmissivity: Any = 1.0
    transmissivity_before: Any = 1.0
    thermal_photons: float = 0.0
    phase_noise: float = 0.0
    transducer: OpticalTransducer | Callable[[Array], Array] | None = None
    outlier_rate: float = 0.0
    outlier_state: GaussianState | None = None
    backend: Any = None
    readout: str = "combined"
    splitters: str = "chain"
    imperfections: Imperfections | None = None
    corrected_for: Imperfections | None = None

    _checks: ClassVar = {
        "photons": _photons,
        "probe": partial(checks.one_of, options=PROBES),
        "allocation": partial(checks.one_of, options=("equal", "optimal")),
        "transmissivity": _transmissivity,
        "transmissivity_before": _transmissivity,
        "thermal_photons": checks.non_negative,
        "phase_noise": partial(checks.number, requirement="from 0 to 1.5 rad", holds=lambda s: 0 <= s <= 1.5),
        "transducer": checks.such_that(
            "a transducer or a function", lambda t: callable(t) or isinstance(t, OpticalTransducer)
        ),
        "outlier_rate": checks.probability,
        "outlier_state": checks.such_that("a GaussianState", lambda state: isinstance(state, GaussianState)),
        "backend": checked_backend,
        "readout": partial(checks.one_of, options=("combined", "local")),
        "splitters": partial(checks.one_of, options=("chain", "tree")),
        "imperfections": _imperfections,
        "corrected_for": _imperfections,
    }

    def __init__(
        self,
        photons: Any = None,
        *,
        squeezing_db: float | None = None,
        probe: str = "entangled",
        allocation: str = "equal",
        transmissivity: Any = 1.0,
        transmissivity_before: Any = 1.0,
        thermal_photons: float = 0.0,
        phase_noise: float = 0.0,
        transducer: OpticalTransducer | Callable[[Array], Array] | None = None,
        outlier_rate: float = 0.0,
        outlier_state: GaussianState | None = None,
        backend: Any = None,
        readout: str = "combined",
        splitters: str = "chain",
        imperfections: Imperfections | None = None,
        corrected_for: Imperfections | None = None,
        **own: Any,
    ) -> None:
        if photons is not None and squeezing_db is not None:
            raise ValueError(f"give photons or squeezing_db, not both: got {photons} and {squeezing_db}")
        given = locals()
        self.set_params(**{field.name: given[field.name] for field in fields(Apparatus)}, **own)
        if squeezing_db is not None:
            self.squeezing_db = squeezing_db

    def __init_subclass__(cls) -> None:
        """A subclass's annotated attributes are parameters too. Until one is set, it follows the class."""
        # Only the names count: an annotation may be of a type that is imported only for the type checker.
        names = annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
        defaults = {name: vars(cls)[name] for name in names if name in vars(cls)}
        for name in defaults:
            setattr(cls, name, None)  # a dataclass would refuse an array
        dataclass(cls, init=False, repr=False, eq=False)
        for name, default in defaults.items():
            setattr(cls, name, default)
            cls.__dataclass_fields__[name].default = default

    @property
    def squeezing_db(self) -> float:
        """The squeezing of one beam that holds all the `photons`, before any loss."""
        return math.asinh(math.sqrt(numeric(self.photons))) / _R_PER_DB

    @squeezing_db.setter
    def squeezing_db(self, value: float) -> None:
        value = checks.or_tensor(_squeezing_db)("squeezing_db", value)
        self.photons = _PhotonsOf(value) if is_tensor(value) else math.sinh(value * _R_PER_DB) ** 2

    def _checked(self, name: str, value: Any) -> Any:
        if name in CONTINUOUS or name == "outlier_rate":
            return checks.or_tensor(self._checks[name])(name, value)
        return super()._checked(name, value)

    def _repr_html_(self) -> str:
        shown = {
            name.replace("_", " "): value for name, value in self.get_params().items() if value is not None
        }
        return html_summary(type(self).__name__, shown)
