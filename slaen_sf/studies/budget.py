"""What each fault of a bench costs, and how large it may be."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize

from slaen_sf import checks, theory
from slaen_sf.arrays import Floats
from slaen_sf.sensing.network.imperfections import FAULTS, PHASES_AND_ANGLES, Fault, Imperfections
from slaen_sf.sensing.network.sensor_network import SensorNetwork

_OF_THE_NETWORK = {
    "transmissivity_before": Fault(1.0, 1e-6, 1.0, "of the light", ()),
    "transmissivity": Fault(1.0, 1e-6, 1.0, "of the light", ()),
    "thermal_photons": Fault(0.0, 0.0, 1e6, "photons", ()),
    "phase_noise": Fault(0.0, 0.0, 1.5, "rad rms", ()),
}
_ALL = _OF_THE_NETWORK | FAULTS
_UNITS = {"of the light": "lost", "of the vacuum's variance": "of vacuum", "rad per unit of time": "rad"}
_PATTERNS = 9
_SIZES = np.array([0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 0.99])


def error_budget(
    network: SensorNetwork,
    w: ArrayLike,
    target_db: float | None = None,
    *,
    over: str = "separable",
    signal: float = 0.0,
) -> pd.DataFrame:
    """The advantage that each fault costs, and its tolerance. The advantage is that of `theory.advantage_db`.

    Args:
        w: one row of weights.
        target_db: the advantage to keep. By default 1 dB less than the network has, or half if that is more.
        over, signal: as for `theory.advantage_db`.

    Returns:
        A row for each kind of fault, the costliest first. `attrs` holds `advantage_db`, `ideal_db` (without
        any fault), `target_db` and `over`.

        - `size`: the rms distance from ideal, in `unit`. Of a corrected angle or phase, what is left counts.
        - `cost_db`: the advantage that comes back if only this fault is mended.
        - `alone_db`: what it costs if it is the only fault.
        - `tolerance`: the size at which the advantage falls to the target, with the other faults as they are.
          It is NaN if mending this one is not enough, and inf if no size below 1 is too much.
        - `tolerance_alone`: the same, if it is the only fault.

        A fault grows in its own pattern. An angle or phase that is ideal gets the median of random patterns.

    Examples:
        >>> network = sl.SensorNetwork(squeezing_db=10, transmissivity=0.9)
        >>> budget = sl.error_budget(network, [1, 1], target_db=6, over="vacuum")
        >>> budget.loc["transmissivity", ["size", "cost_db", "tolerance"]].astype(float).round(3).tolist()
        [0.1, 2.788, 0.168]
    """
    w, network = checks.finite("w", w), network.numeric()
    if w.ndim != 1:
        raise ValueError(f"w must be one row of weights, got shape {w.shape}")

    def advantage(network: SensorNetwork) -> float:
        return theory.advantage_db(network, w, over, signal)

    now = advantage(network)
    target = max(now - 1, now / 2) if target_db is None else checks.number("target_db", target_db)
    mended = {name: fault.ideal for name, fault in _OF_THE_NETWORK.items()}
    elapsed = network.imperfections.elapsed if network.imperfections else 1
    perfect = network.replace(**mended, imperfections=Imperfections(elapsed=elapsed or 1), corrected_for=None)
    ideal, rows = advantage(perfect), {}
    for name, fault in _ALL.items():
        error = _error(network, name, len(w))
        size = float(np.sqrt(np.mean(error**2))) if error.size else 0.0
        patterns = [error / size] if size else _patterns(name, error.shape)
        rows[name] = {
            "size": size,
            "unit": _UNITS.get(fault.unit, fault.unit),
            "cost_db": advantage(_with(network, name, 0 * error)) - now if size else 0.0,
            "alone_db": ideal - advantage(_with(perfect, name, error)) if size else 0.0,
        }
        for column, others in ("tolerance", network), ("tolerance_alone", perfect):
            rows[name][column] = _tolerance(advantage, target, others, name, patterns)
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("fault")
    table = table.sort_values("cost_db", ascending=False, kind="stable")
    table.attrs = {"advantage_db": now, "ideal_db": ideal, "target_db": target, "over": over}
    return table


def _error(network: SensorNetwork, name: str, sensors: int) -> Floats:
    """How far a fault is from ideal, or from what the settings correct. For drift, that is a phase."""
    if name in _OF_THE_NETWORK:
        return np.asarray(getattr(network, name) - _ALL[name].ideal)
    own, assumed = (
        faults.each(name, sensors) * (faults.elapsed if name == "drift" else 1)
        for faults in (network.imperfections or Imperfections(), network.corrected_for or Imperfections())
    )
    return own - (assumed if name in PHASES_AND_ANGLES else _ALL[name].ideal)


def _with(network: SensorNetwork, name: str, error: Floats) -> SensorNetwork:
    """The network with this `_error` of one fault."""
    fault = _ALL[name]
    value = np.clip(fault.ideal + error, fault.low, fault.high)
    if name in _OF_THE_NETWORK:
        return network.replace(**{name: value})
    own, assumed = network.imperfections or Imperfections(), network.corrected_for or Imperfections()
    if name == "drift":
        own = own.replace(drift=value + assumed.drift * assumed.elapsed, elapsed=1)
    elif name in PHASES_AND_ANGLES:
        own = own.replace(**{name: value + getattr(assumed, name)})
    else:  # the settings follow a loss that they are not told otherwise
        own, assumed = own.replace(**{name: value}), assumed.replace(**{name: fault.ideal})
    return network.replace(imperfections=own, corrected_for=assumed)


def _patterns(name: str, shape: tuple[int, ...]) -> list[Floats]:
    if name in PHASES_AND_ANGLES:
        return list(np.random.default_rng(0).standard_normal((_PATTERNS, *shape)))
    return [np.full(shape, -1.0 if _ALL[name].ideal else 1.0)]


def _tolerance(
    advantage: Callable[[SensorNetwork], float],
    target: float,
    network: SensorNetwork,
    name: str,
    patterns: list[Floats],
) -> float:
    def spare(size: float) -> float:
        return (
            float(np.median([advantage(_with(network, name, size * pattern)) for pattern in patterns]))
            - target
        )

    if spare(0) < -1e-9:
        return np.nan
    for low, high in zip([0, *_SIZES], _SIZES, strict=False):
        if spare(high) < -1e-9:
            return optimize.brentq(spare, low, high, xtol=1e-7, rtol=1e-4) if spare(low) > 0 else low
    return np.inf
