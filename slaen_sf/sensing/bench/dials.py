"""Tuning a bench without a model of its faults: turn the dials, and keep what helps."""

import copy
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Floats, Seed
from slaen_sf.optimize.minimization import minimize
from slaen_sf.optimize.spsa import SPSA
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.sensing.bench.benches import Bench, SimulatedBench, sensors_of, shots_from
from slaen_sf.sensing.network.imperfections import Imperfections
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.setting import Setting
from slaen_sf.sensing.network.transducers import OpticalTransducer

type Dials = dict[str, Floats]


def train_dials(
    network: SensorNetwork,
    bench: Bench,
    w: ArrayLike,
    shots: int = 20_000,
    trainer: Trainer | None = None,
    *,
    batch_size: int = 50,
    signal: float = 1.0,
    random_state: Seed = None,
) -> Setting:
    """Train the splitter angles and the trims on the measured squared error of w.x, for known test signals.

    This is the rival of `calibrate`. It needs no model of the faults, but more shots, and serves one `w`
    only.

    Args:
        network: gives the setting to start from, and the gain.
        shots: the whole budget.
        trainer: an `SPSA` or a `MeasuredGradient`. By default SPSA, with gains found on a simulation.
        batch_size: shots in each evaluation of the error.
        signal: the rms of the test signal at each sensor.

    Examples:
        >>> real = sl.SensorNetwork(2, imperfections=sl.Imperfections(path_phases=[0.4, 0.4]))
        >>> bench = sl.SimulatedBench(real, 2, rng=0)
        >>> setting = sl.train_dials(sl.SensorNetwork(2), bench, [1, 1], random_state=0)
        >>> bool(np.allclose(setting.trims, -0.4, atol=0.1))
        True
    """
    w, sensors, rng = checks.finite("w", w), sensors_of(bench), np.random.default_rng(random_state)
    if w.shape != (sensors,):
        raise ValueError(
            f"w must have a weight for each of the bench's {sensors} sensors, got shape {w.shape}"
        )
    if isinstance(trainer, Trainer) and not trainer.uses_shots:
        raise ValueError(
            "a bench has no gradient: train its dials by SPSA or MeasuredGradient, or use calibrate"
        )
    batch_size, signal = checks.count("batch_size", batch_size), checks.positive("signal", signal)
    first = network.replace(corrected_for=network.corrected_for or Imperfections()).setting(w)
    start = {name: dial for name in ("probe_angles", "angles", "trims") if len(dial := getattr(first, name))}
    sensed = network.transducer.signal if isinstance(network.transducer, OpticalTransducer) else np.asarray

    def turned(changes: Dials) -> Setting:
        return copy.replace(first, **{name: start[name] + changes[name] for name in start})

    def error(changes: Dials, on: Bench = bench, shots: int = batch_size) -> float:
        X = rng.normal(0, signal, (shots, sensors))
        estimates = shots_from(on, turned(changes), X) @ np.ravel(first.gain)
        return float(np.mean((estimates - sensed(X) @ w) ** 2))

    evaluations = checks.count("shots", shots, least=batch_size) // batch_size
    unchanged = {name: 0 * dial for name, dial in start.items()}
    if trainer is None:
        drawing = SimulatedBench(
            network.replace(imperfections=network.corrected_for, backend=None), sensors, rng
        )
        trainer = _spsa_for(lambda changes: error(changes, drawing, 1000), unchanged, evaluations, rng)
    return turned(minimize(error, unchanged, trainer, evaluations=evaluations, random_state=rng).values)


def _spsa_for(
    error: Callable[[Dials], float], unchanged: Dials, evaluations: int, rng: np.random.Generator
) -> SPSA:
    """Gains from the curvature of a simulated error, since few real shots are too noisy to find them."""
    least, step = error(unchanged), 0.1
    moves = (
        {name: rng.choice([-step, step], len(dial)) for name, dial in unchanged.items()} for _ in range(32)
    )
    curvature = 2 * max(float(np.mean([error(move) for move in moves])) - least, 0.05 * least) / step**2
    stability, c = max(25, evaluations // 20), min(np.sqrt(3.5 * least / curvature), 0.3)
    return SPSA(a=0.36 * stability**0.602 / curvature, alpha=0.602, c=c, stability=stability)
