"""Tuning a bench without a model of its faults: turn the dials, and keep what helps."""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Floats, Seed
from slaen_sf.optimize.minimization import function_for
from slaen_sf.optimize.spsa import SPSA
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.sensing.bench.benches import Bench, SimulatedBench, sensors_of
from slaen_sf.sensing.bench.shot_log import ShotLog, keeping_shots
from slaen_sf.sensing.network.imperfections import Imperfections
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.setting import Setting
from slaen_sf.sensing.network.transducers import OpticalTransducer

type Dials = dict[str, Floats]

_TRAINED = "probe_angles", "angles", "trims"
_TURNS = -np.pi, np.pi
"""How far a dial may be turned from its start. That reaches every angle, and asks a bench for no wild one."""
_SIMULATED_SHOTS = 1000
"""They give a squared error to about 5%."""
_LEAST_RISE = 0.05
"""Relative to the error. A smaller rise is lost in that noise."""
_SHIFT = 0.1
"""In radians: about the size of a bench's faults, over which the curvature matters."""
_SHIFTS = 32
"""The curvature is the mean over so many random directions."""
_PERTURBED_RISE = 1.75
"""SPSA's perturbations raise the error by this many times itself, to stand out of a batch's noise."""
_LARGEST_PERTURBATION = 0.3
"""In radians. Beyond it the error is no parabola."""
_FIRST_STEP = 0.36
"""As a share of Newton's step, which would carry all of one batch's noise into the dials."""
_DECAY = 0.602
"""Spall's alpha: the slowest decay of the gain that still converges."""
_EVALUATIONS_PER_STABILITY = 20
"""Spall's stability constant is a tenth of the steps, and a step takes two evaluations."""
_LEAST_STABILITY = 25
"""So that the gain of a short run does not fall away in its first steps."""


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
    resume: ShotLog | None = None,
) -> Setting:
    """Train the splitter angles and the trims on the measured squared error of w.x, for known test signals.

    This is the rival of `calibrate`. It needs no model of the faults, but more shots, and serves one `w`
    only. No dial is turned by more than pi.

    Args:
        network: gives the setting to start from, and the gain.
        shots: the whole budget.
        trainer: an `SPSA` or a `MeasuredGradient`. By default SPSA, with gains found on a simulation.
        batch_size: shots in each evaluation of the error.
        signal: the rms of the test signal at each sensor.
        resume: the `result` of the exception that broke off the same call, as for `calibrate`.

    Examples:
        >>> real = sl.SensorNetwork(2, imperfections=sl.Imperfections(path_phases=[0.4, 0.4]))
        >>> bench = sl.SimulatedBench(real, 2, rng=0)
        >>> setting = sl.train_dials(sl.SensorNetwork(2), bench, [1, 1], random_state=0)
        >>> bool(np.allclose(setting.trims, -0.4, atol=0.1))
        True
    """
    w = checks.finite("w", w)
    sensors = sensors_of(bench)
    if w.shape != (sensors,):
        raise ValueError(
            f"w must have a weight for each of the bench's {sensors} sensors, got shape {w.shape}"
        )
    if isinstance(trainer, Trainer) and not trainer.uses_shots:
        raise ValueError(
            "a bench has no gradient: train its dials by SPSA or MeasuredGradient, or use calibrate"
        )
    batch_size = checks.count("batch_size", batch_size)
    signal = checks.positive("signal", signal)
    evaluations = checks.count("shots", shots, least=batch_size) // batch_size

    # Only a network that is corrected for something has trims.
    first = network.replace(corrected_for=network.corrected_for or Imperfections()).setting(w)
    start = {name: getattr(first, name) for name in _TRAINED if len(getattr(first, name))}
    unchanged = {name: 0 * dial for name, dial in start.items()}
    sensed = network.transducer.signal if isinstance(network.transducer, OpticalTransducer) else np.asarray

    def turned(changes: Dials) -> Setting:
        return copy.replace(first, **{name: start[name] + changes[name] for name in start})

    with keeping_shots(bench, random_state, resume) as logged:
        rng = np.random.default_rng(logged.log.seed)

        def squared_error(on: Bench, shots: int, changes: Dials) -> float:
            X = rng.normal(0, signal, (shots, sensors))
            estimates = on.detect(turned(changes), X) @ np.ravel(first.gain)
            return float(np.mean((estimates - sensed(X) @ w) ** 2))

        if trainer is None:
            believed = network.replace(imperfections=network.corrected_for, backend=None)
            simulated = partial(squared_error, SimulatedBench(believed, sensors, rng), _SIMULATED_SHOTS)
            trainer = _spsa_for(simulated, unchanged, evaluations, rng)
        measured = partial(squared_error, logged, batch_size)
        error = function_for(trainer, measured, unchanged, evaluations, _TURNS)
        trainer.train([error], rng)  # `minimize` would spend shots on an error bar
    return turned(error.space.values(error.theta))


def _spsa_for(
    error: Callable[[Dials], float], unchanged: Dials, evaluations: int, rng: np.random.Generator
) -> SPSA:
    """Gains from the curvature of a simulated error, since few real shots are too noisy to find them.

    Step k has the gain a / (k + stability)^alpha, as in Spall, IEEE Trans. Aerosp. Electron. Syst. 34, 817
    (1998). Along a random shift of every dial by +-s, the error is about least + curvature s^2 / 2.
    """
    least = error(unchanged)
    either_way: Floats = np.array([-_SHIFT, _SHIFT])
    shifts = (
        {name: rng.choice(either_way, len(dial)) for name, dial in unchanged.items()} for _ in range(_SHIFTS)
    )
    rise = float(np.mean([error(shift) for shift in shifts])) - least
    curvature = 2 * max(rise, _LEAST_RISE * least) / _SHIFT**2
    perturbation = min(np.sqrt(2 * _PERTURBED_RISE * least / curvature), _LARGEST_PERTURBATION)
    stability = max(_LEAST_STABILITY, evaluations // _EVALUATIONS_PER_STABILITY)
    a = _FIRST_STEP * stability**_DECAY / curvature
    return SPSA(a=a, alpha=_DECAY, c=perturbation, stability=stability)
