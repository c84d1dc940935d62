"""All that a fit asks of a circuit. No other module of the fit looks inside one."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import sympy

from slaen_sf import checks
from slaen_sf.arrays import Floats, Indices, numeric
from slaen_sf.circuit.distributions import NormalOutcomes
from slaen_sf.circuit.fit.scales import Scale, scale_of
from slaen_sf.compiler.expressions import Expressions, Slots
from slaen_sf.errors import BackendError
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import Batch, Moments

type Settings = Any
"""Some of the settings: a slice, or an array of their numbers."""

_RANGES: dict[int, tuple[float, float]] = {gates.LOSS: (1e-9, 1.0), gates.NOISE: (0.0, np.inf)}
"""Of the gates' arguments. At a transmissivity of 0 itself, the mean's slope would be infinite."""
_NATURAL_SIZES: dict[int, float] = {
    gates.SHIFT: gates.VACUUM_VARIANCE**0.5,
    gates.NOISE: gates.VACUUM_VARIANCE,
}
"""A change of a gate's argument that alters the light markedly. For the other gates it is 1."""
_ANGLES = (gates.TURN, gates.SPLIT)
_PERIODIC = (sympy.sin, sympy.cos, sympy.tan, sympy.sinc)
_FEW_UNKNOWNS = 10
"""With more, random starts cannot cover the angles' range, pairs of moves are too many to try, and some
unknown looks correlated by chance."""
_SAMPLED_SETTINGS = 16
"""So many settings stand for all, in judging scales and in comparing states."""
_SETTINGS_FOR_NARROW = 512
"""So many judge the scale of an unknown that may act on a few settings only, such as a pulse's centre."""
_SMALL_STEP = 1e-4
"""In an unknown's unit: that of a finite difference."""


class CircuitModel:
    """A circuit as a function of its unknowns, at the distinct settings among some shots.

    Attributes:
        names: of the unknowns.
        start: their first values.
        has_few_unknowns: whether they are few enough to search their whole range, and to judge each alone.
        bounds: their least and greatest values, where they set a transmissivity or a photon number.
        setting: for each shot, the number of its setting.
        varying: each known parameter that differs between the settings, with a value for each.
        normal: whether the outcomes are normally distributed. If not, error bars widen with their tails.
    """

    normal = True

    def __init__(
        self, distribution: NormalOutcomes, parameters: tuple[str, ...], known: Any, start: Any, n_shots: int
    ) -> None:
        known = _by_name("known", known, parameters)
        start = _by_name("start", start, parameters)
        _check_roles(parameters, known, start, n_shots)
        self._observables = distribution.random
        self.names = list(start)
        self.start = np.array([checks.number(f"the start of {name}", value) for name, value in start.items()])

        self.has_few_unknowns = len(start) <= _FEW_UNKNOWNS

        self._slots = {name: slot for slot, name in enumerate(parameters)}
        self._unknown_slots = np.array([self._slots[name] for name in start])
        self._shared = np.array([known[name].flat[0] if name in known else 0.0 for name in parameters])
        self._shared[self._unknown_slots] = self.start
        self._typical = self._shared.copy()  # the values at which scales are judged
        self.bounds = self._ranges()

        varying = [name for name, value in known.items() if value.ndim and np.ptp(value)]
        self.setting, first_shots = _settings([known[name] for name in varying], n_shots)
        self._data = np.zeros((len(first_shots), len(varying)))
        for column, name in enumerate(varying):
            self._data[:, column] = known[name][first_shots]
        self.varying = dict(zip(varying, self._data.T, strict=True))
        self._columns, self._linear = self._observables.columns([self._slots[name] for name in varying])

    def moments(self, values: Floats, settings: Settings) -> Moments:
        """The outcomes' mean (settings, k) and covariance (settings or 1, k, k)."""
        return self._observables.moments(self._batch(values, settings))

    def jacobian(self, values: Floats, settings: Settings) -> tuple[Floats, Floats]:
        """The derivatives of the mean (settings, unknowns, k) and covariance (settings, unknowns, k, k)."""
        return self._observables.jacobian(self._batch(values, settings), self._unknown_slots)

    def state(self, values: Floats) -> Floats:
        """Numbers that tell one state of the detected light from another, even if the detectors cannot.

        They are the moments of both quadratures at each detector, for a sample of the settings.
        """
        try:
            observed = self._observables.conjugates
        except BackendError:  # with feed-forward, the outcomes are all that there is
            observed = self._observables
        mean, covariance = observed.moments(self._batch(values, self._sample(_SAMPLED_SETTINGS)))
        return np.append(mean, covariance)

    @cached_property
    def scale(self) -> Scale:
        """How the unknowns enter the gates, with an entry for each in every field."""
        unknowns = range(len(self.names))
        found = [self._scale_of(unknown) for unknown in unknowns]
        idle = [Scale(abs(start) or 1.0, np.inf, 0.0, False) for start in self.start]
        if not all(found):
            # An amplitude that starts at 0 hides the unknowns that it multiplies, such as a pulse's centre.
            for unknown in unknowns:
                own = found[unknown] or idle[unknown]
                if not own.is_swept and abs(self.start[unknown] - own.origin) < _SMALL_STEP * own.unit:
                    self._typical[self._unknown_slots[unknown]] += own.unit
            found = [found[unknown] or self._scale_of(unknown) or idle[unknown] for unknown in unknowns]
        return Scale(*map(np.array, zip(*found, strict=True)))

    def _scale_of(self, unknown: int) -> Scale | None:
        arguments = self._arguments[unknown]
        natural_sizes = np.array([_NATURAL_SIZES.get(kind, 1.0) for kind in arguments.kinds])
        for count in _SAMPLED_SETTINGS, _SETTINGS_FOR_NARROW:
            along = partial(self._arguments_along, unknown, self._sample(count))
            own = scale_of(self.start[unknown], along, natural_sizes, arguments.is_angle)
            if own and (own.is_angle or not own.is_swept):
                break
        return own

    def turning_rates(self, unknown: int, value: float, settings: Settings) -> Floats:
        """For each setting, how fast this unknown turns an angle at this value, in radians per step of 1."""
        step = _SMALL_STEP * self.scale.unit[unknown]
        arguments = self._arguments_along(unknown, settings, np.array([value, value + step]))
        before, after = arguments[self._arguments[unknown].is_angle].swapaxes(0, 1)
        return np.abs(after - before).max(0) / step

    def _sample(self, count: int) -> Indices:
        """So many settings spread over all, or all if they are fewer."""
        count = min(count, len(self._data))
        return np.arange(count) * (len(self._data) - 1) // max(count - 1, 1)

    def _batch(self, values: Floats, settings: Settings) -> Batch:
        shared = self._shared.copy()
        shared[self._unknown_slots] = values
        return Batch(shared, self._columns, self._data[settings], self._linear)

    def _ranges(self) -> tuple[Floats, Floats]:
        table = self._observables.table
        low = np.full(table.n_slots, -np.inf)
        high = np.full(table.n_slots, np.inf)
        for kind, _, _, slot, factor, offset in self._gates_of(self._unknown_slots):
            if kind in _RANGES:
                least, greatest = sorted((end - offset) / factor for end in _RANGES[kind])
                low[slot] = max(low[slot], least)
                high[slot] = min(high[slot], greatest)
        return low[self._unknown_slots], high[self._unknown_slots]

    def _gates_of(self, slots: Indices) -> list[tuple[int, int, int, int, float, float]]:
        """The rows of the gate table whose arguments follow these slots."""
        table = self._observables.table.gates
        return table[np.isin(table["slot"], slots) & (table["factor"] != 0)].tolist()

    @cached_property
    def _arguments(self) -> list[_Arguments]:
        """For each unknown, the arguments that it enters."""
        labels = self._observables.table.labels
        expressions = self._observables.expressions
        derived = len(self._slots) + expressions.of[np.isin(expressions.by, self._unknown_slots)]
        uses: dict[str, list[_Use]] = {name: [] for name in self.names}
        names = list(self._slots)
        for kind, _, _, slot, factor, offset in self._gates_of(np.append(self._unknown_slots, derived)):
            if slot < len(names):
                uses[names[slot]].append(_Use(kind, None, factor, offset))
                continue
            expression: Any = labels[slot]
            phases = [_Use(gates.TURN, wave.args[0], 1.0, 0.0) for wave in expression.atoms(*_PERIODIC)]
            for use in _Use(kind, expression, factor, offset), *phases:
                for name in uses.keys() & {symbol.name for symbol in use.expression.free_symbols}:
                    uses[name].append(use)
        return [_Arguments(name, list(dict.fromkeys(found))) for name, found in uses.items()]

    def _arguments_along(self, unknown: int, settings: Settings, values: Floats) -> Floats:
        """(arguments, values, settings or 1) at these values of one unknown, the others near their start."""
        arguments = self._arguments[unknown]
        others = [
            self.varying[name][settings] if name in self.varying else self._typical[self._slots[name]]
            for name in arguments.parameters[1:]
        ]
        return arguments(np.array(np.broadcast_arrays(values[:, None], *others)))


class _Use(NamedTuple):
    """An argument `offset + factor * expression` of a kind of gate. None stands for the unknown itself."""

    kind: int
    expression: Any
    factor: float
    offset: float


class _Arguments:
    """The gate arguments that one unknown enters. The phase of a sine within one counts as an angle too.

    Attributes:
        parameters: the names on which they depend, the unknown's first.
    """

    def __init__(self, name: str, uses: list[_Use]) -> None:
        symbols = [
            symbol for use in uses if use.expression is not None for symbol in use.expression.free_symbols
        ]
        self.parameters = list(dict.fromkeys([name, *(symbol.name for symbol in symbols)]))
        self.kinds = [use.kind for use in uses]
        self.is_angle = np.array([kind in _ANGLES for kind in self.kinds], bool)
        slots = Slots(self.parameters)
        self._slots = np.zeros(len(uses), np.intp)
        self._factors = np.zeros((len(uses), 1))
        self._offsets = np.zeros((len(uses), 1))
        for row, use in enumerate(uses):
            slot, factor, offset = (0, 1.0, 0.0) if use.expression is None else slots.affine(use.expression)
            self._slots[row] = slot
            self._factors[row] = use.factor * factor
            self._offsets[row] = use.factor * offset + use.offset
        self._expressions = Expressions(slots) if slots.expressions else None

    def __call__(self, parameters: Floats) -> Floats:
        """From values (parameters, ...) to the arguments (arguments, ...)."""
        by_slot = parameters.reshape(len(parameters), -1)
        if self._expressions is not None:
            by_slot = np.vstack([by_slot, self._expressions(by_slot)])
        found = self._offsets + self._factors * by_slot[self._slots]
        return found.reshape(len(found), *parameters.shape[1:])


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


def _check_roles(
    parameters: tuple[str, ...], known: dict[str, Floats], start: dict[str, Floats], n_shots: int
) -> None:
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


def _settings(columns: list[Floats], n_shots: int) -> tuple[Indices, Indices]:
    """From the known parameters in each shot: every shot's setting, and every setting's first shot."""
    if not columns:
        return np.zeros(n_shots, np.intp), np.zeros(1, np.intp)
    starts_run = np.append(True, np.any([column[1:] != column[:-1] for column in columns], 0))
    runs = np.ascontiguousarray(np.transpose([column[starts_run] for column in columns]))
    as_bytes = runs.view(f"V{runs[0].nbytes}")[:, 0]
    _, first_run, setting_of_run = np.unique(as_bytes, return_index=True, return_inverse=True)
    return setting_of_run[starts_run.cumsum() - 1], np.flatnonzero(starts_run)[first_run]
