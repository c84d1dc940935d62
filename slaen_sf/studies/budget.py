"""What each fault of a bench costs, and how large it may be."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import optimize

from slaen_sf import checks, theory
from slaen_sf.arrays import Floats
from slaen_sf.sensing.network.imperfections import FAULTS, PHASES_AND_ANGLES, Fault, Imperfections
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.variants import without_tensors

_OF_THE_NETWORK = {
    "transmissivity_before": Fault(ideal=1.0, low=1e-6, high=1.0, unit="of the light", dials=()),
    "transmissivity": Fault(ideal=1.0, low=1e-6, high=1.0, unit="of the light", dials=()),
    "thermal_photons": Fault(ideal=0.0, low=0.0, high=1e6, unit="photons", dials=()),
    "phase_noise": Fault(ideal=0.0, low=0.0, high=1.5, unit="rad rms", dials=()),
}
"""The faults that are parameters of the network itself, and not of its `Imperfections`."""
_ALL = _OF_THE_NETWORK | FAULTS
_UNITS = {"of the light": "lost", "of the vacuum's variance": "of vacuum", "rad per unit of time": "rad"}
"""The unit of a fault's distance from ideal, where that is not the fault's own."""
_RANDOM_PATTERNS = 9
"""An odd number, so that the median is that of one pattern."""
_BRACKETS = (0.0, 0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 0.99)
"""Sizes that are tried in turn, since the advantage need not fall steadily with an angle's error."""
_ROUNDING_DB = 1e-9
_ROOT_TOLERANCE = {"xtol": 1e-7, "rtol": 1e-4}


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
    w = checks.finite("w", w)
    network = without_tensors(network)
    if w.ndim != 1:
        raise ValueError(f"w must be one row of weights, got shape {w.shape}")

    def advantage(network: SensorNetwork) -> float:
        return theory.advantage_db(network, w, over, signal)

    present_db = advantage(network)
    if target_db is None:
        target_db = max(present_db - 1, present_db / 2)
    target_db = checks.number("target_db", target_db)
    faultless = _faultless(network)
    ideal_db = advantage(faultless)

    rows = {}
    for name, fault in _ALL.items():
        deviation = _deviation(network, name, len(w))
        size = float(np.sqrt(np.mean(deviation**2))) if deviation.size else 0.0
        patterns = [deviation / size] if size else _patterns(name, deviation.shape)
        mended = _with_deviation(network, name, 0 * deviation)
        alone = _with_deviation(faultless, name, deviation)
        rows[name] = {
            "size": size,
            "unit": _UNITS.get(fault.unit, fault.unit),
            "cost_db": advantage(mended) - present_db if size else 0.0,
            "alone_db": ideal_db - advantage(alone) if size else 0.0,
            "tolerance": _tolerance(advantage, target_db, network, name, patterns),
            "tolerance_alone": _tolerance(advantage, target_db, faultless, name, patterns),
        }
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("fault")
    table = table.sort_values("cost_db", ascending=False, kind="stable")
    table.attrs = {"advantage_db": present_db, "ideal_db": ideal_db, "target_db": target_db, "over": over}
    return table


def _faultless(network: SensorNetwork) -> SensorNetwork:
    """The network with every fault mended."""
    ideal = {name: fault.ideal for name, fault in _OF_THE_NETWORK.items()}
    elapsed = network.imperfections.elapsed if network.imperfections else 1
    return network.replace(**ideal, imperfections=Imperfections(elapsed=elapsed or 1), corrected_for=None)


def _deviation(network: SensorNetwork, name: str, sensors: int) -> Floats:
    """How far a fault is from ideal, or from what the settings correct. For drift, that is a phase."""
    if name in _OF_THE_NETWORK:
        return np.asarray(getattr(network, name) - _ALL[name].ideal)

    def value(faults: Imperfections | None) -> Floats:
        faults = faults or Imperfections()
        return faults.each(name, sensors) * (faults.elapsed if name == "drift" else 1)

    reference = value(network.corrected_for) if name in PHASES_AND_ANGLES else _ALL[name].ideal
    return value(network.imperfections) - reference


def _with_deviation(network: SensorNetwork, name: str, deviation: Floats) -> SensorNetwork:
    """The network in which one fault has this `_deviation`."""
    fault = _ALL[name]
    value = np.clip(fault.ideal + deviation, fault.low, fault.high)
    if name in _OF_THE_NETWORK:
        return network.replace(**{name: value})
    actual = network.imperfections or Imperfections()
    assumed = network.corrected_for or Imperfections()
    if name == "drift":
        actual = actual.replace(drift=value + assumed.drift * assumed.elapsed, elapsed=1)
    elif name in PHASES_AND_ANGLES:
        actual = actual.replace(**{name: value + getattr(assumed, name)})
    else:  # the settings follow a loss, unless they are told of another
        actual = actual.replace(**{name: value})
        assumed = assumed.replace(**{name: fault.ideal})
    return network.replace(imperfections=actual, corrected_for=assumed)


def _patterns(name: str, shape: tuple[int, ...]) -> list[Floats]:
    """Deviations of unit rms for a fault that is now ideal: random for an angle, and even for the others."""
    if name in PHASES_AND_ANGLES:
        return list(np.random.default_rng(0).standard_normal((_RANDOM_PATTERNS, *shape)))
    direction = -1.0 if _ALL[name].ideal else 1.0  # an efficiency can only fall, and a noise only rise
    return [np.full(shape, direction)]


def _tolerance(
    advantage: Callable[[SensorNetwork], float],
    target_db: float,
    network: SensorNetwork,
    name: str,
    patterns: list[Floats],
) -> float:
    """The least size of a fault at which the median advantage over its patterns falls to the target."""

    def margin_db(size: float) -> float:
        advantages = [advantage(_with_deviation(network, name, size * pattern)) for pattern in patterns]
        return float(np.median(advantages)) - target_db

    if margin_db(0) < -_ROUNDING_DB:
        return np.nan
    for low, high in pairwise(_BRACKETS):
        if margin_db(high) < -_ROUNDING_DB:
            return optimize.brentq(margin_db, low, high, **_ROOT_TOLERANCE) if margin_db(low) > 0 else low
    return np.inf
