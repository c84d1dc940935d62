"""Finds a bench's faults from its shots, by fitting the network's own circuit to them."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats, Seed
from slaen_sf.circuit.fit import CircuitModel, Fit, fit, warn_of_misfit
from slaen_sf.gaussian.table import Moments
from slaen_sf.sensing.bench.benches import Bench, sensors_of, shots_from
from slaen_sf.sensing.network.chains import pairs
from slaen_sf.sensing.network.imperfections import FAULTS, PHASES_AND_ANGLES, Imperfections
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.setting import Setting

FITTED = ("splitter_errors", "path_phases", "insertion_loss", "detector_efficiency")
_SETTINGS_PER_UNKNOWN = 8
_LEAST_DITHER, _DITHER_RANGE = 0.1, 8
"""Of the rms by which the probe and the trims are put off. Noise tells most once it has doubled."""

type Place = tuple[str, tuple[int, ...]]
"""A fault, and an entry of it."""


def calibrate(
    network: SensorNetwork,
    bench: Bench,
    shots: int = 20_000,
    *,
    faults: Sequence[str] = FITTED,
    signal: float = 1.0,
    settings: int | None = None,
    random_state: Seed = None,
    return_fit: bool = False,
) -> Any:
    """Measure a bench's faults, and return a network that has them and whose settings correct them.

    It takes shots at random weights, with the dials put off on purpose and a known test signal, and fits the
    network's circuit to them by maximum likelihood. The result serves all weights. It warns if the circuit
    cannot explain the shots.

    Args:
        network: the bench as you believe it to be: its light, losses, jitter and layout. Angles and phases
            are sought from its `corrected_for`, or else from 0.
        bench: a `Bench`, which sets dials and takes shots.
        shots: the whole budget.
        faults: which to fit. The others are taken as the network has them.
        signal: the rms of the test signal at each sensor. The larger that your bench allows, the better.
        settings: how often the dials are turned. By default 8 times per unknown.
        return_fit: also return the `Fit`, with each fault's error bar.

    Returns:
        A copy of `network`, with the fitted faults as `imperfections` and `corrected_for`.

    Examples:
        >>> real = sl.SensorNetwork(2, imperfections=sl.Imperfections(path_phases=[0.3, -0.2]))
        >>> calibrated = sl.calibrate(sl.SensorNetwork(2), sl.SimulatedBench(real, 2, rng=0), random_state=0)
        >>> calibrated.setting([1, 1]).trims.round(1)
        array([-0.3,  0.2])
    """
    sensors, rng, signal = (
        sensors_of(bench),
        np.random.default_rng(random_state),
        checks.positive("signal", signal),
    )
    faults = [
        checks.one_of("faults", name, FITTED) for name in ([faults] if isinstance(faults, str) else faults)
    ]
    guess = _believed(network.numeric())
    arrays = {name: guess.each(name, sensors).copy() for name in faults}
    believed = guess.replace(**arrays)
    model = network.numeric().direct().replace(imperfections=believed, corrected_for=believed, outlier_rate=0)
    circuit, layout = model.circuit(sensors), model.layout(1, sensors)
    unknown = _unknowns(faults, circuit.parameters, sensors, model.splitters == "tree")
    least = max(_SETTINGS_PER_UNKNOWN * len(unknown), 32)
    count = least if settings is None else checks.count("settings", settings, least=len(unknown))
    counts = np.diff(np.linspace(0, checks.count("shots", shots, least=count), count + 1).round()).astype(int)

    plan = [(_dithered(model, sensors, rng), rng.normal(0, signal, sensors)) for _ in counts]
    rows = [model.values(setting, x) for setting, x in plan]
    known = {
        name: np.array([row[name] for row in rows]) for name in circuit.parameters if name not in unknown
    }
    arguments = circuit.parameters, known, {name: rows[0][name] for name in unknown}, count
    if model.heavy_tailed:
        own = np.zeros(circuit.n_outcomes) if layout.own_jitter is None else layout.own_jitter
        fitted: CircuitModel = _Jittered(model.phase_noise, own, circuit.compiled.conjugates, *arguments)
    else:
        fitted = CircuitModel(circuit.compiled, *arguments)
    fitted.setting = fitted.setting.repeat(counts)
    outcomes = [
        shots_from(bench, setting, np.tile(x, (n, 1))) for (setting, x), n in zip(plan, counts, strict=True)
    ]
    warn_of_misfit(found := fit(fitted, np.concatenate(outcomes)))

    corrected_for = guess.replace(**_filled(arrays, unknown, found, circuit.n_outcomes))
    drift = network.imperfections.drift if network.imperfections else 0.0
    result = network.replace(
        imperfections=corrected_for.replace(drift=drift, elapsed=0), corrected_for=corrected_for
    )
    return (result, found) if return_fit else result


def _believed(network: SensorNetwork) -> Imperfections:
    """The faults that the network's settings allow for now."""
    own, assumed = (faults or Imperfections() for faults in (network.imperfections, network.corrected_for))
    known = {name: value for name, value in own.present().items() if name not in PHASES_AND_ANGLES}
    phases = assumed.path_phases + assumed.drift * assumed.elapsed
    return Imperfections(**known | assumed.present() | {"path_phases": phases, "drift": 0.0})


def _unknowns(faults: Sequence[str], parameters: Sequence[str], sensors: int, tree: bool) -> dict[str, Place]:
    """The circuit's parameters that stand for these faults."""
    unknown = {
        f"{FAULTS[name].dials[entry[0] if len(entry) == 2 else 0]}_{entry[-1]}": (name, entry)
        for name in faults
        for entry in np.ndindex(FAULTS[name].shape(sensors))
    }
    if "detector_efficiency" in faults and sensors > 1:  # the last splitter's loss does just the same
        unknown.pop(f"readout_loss_{pairs(0, sensors, tree)[-1][1] - 1}", None)
    if not (present := unknown.keys() & set(parameters)):
        raise ValueError(f"faults must name one that this network can have, got {list(faults)}")
    return {name: place for name, place in unknown.items() if name in present}


def _dithered(network: SensorNetwork, sensors: int, rng: np.random.Generator) -> Setting:
    w = rng.choice([-1, 1], sensors) * rng.uniform(0.5, 1.5, sensors)
    off_probe, off_trims = _LEAST_DITHER * _DITHER_RANGE ** rng.random(2)
    setting, other = network.setting(w), network.setting(w + rng.normal(0, off_probe, sensors))
    trims = setting.trims + rng.normal(0, off_trims, sensors)
    return copy.replace(
        setting, probe_angles=other.probe_angles, probe_phases=other.probe_phases, trims=trims
    )


def _filled(
    arrays: dict[str, Floats], unknown: dict[str, Place], found: Fit, detectors: int
) -> dict[str, Floats]:
    for parameter, (name, entry) in unknown.items():
        arrays[name][entry] = np.clip(found.values[parameter], FAULTS[name].low, FAULTS[name].high)
    if "detector_efficiency" in arrays:  # a rival with more detectors gets the same kind
        arrays["detector_efficiency"][detectors:] = arrays["detector_efficiency"][0]
    return arrays


class _Jittered(CircuitModel):
    """The moments of x cos d + p sin d at each detector, from a circuit that observes every x and then p.

    Such outcomes are not quite normal, but the normal likelihood still peaks at the right values.
    """

    normal = False

    def __init__(self, shared: float, own: Floats, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._kept, together = np.exp(-(shared**2 + own**2) / 2), shared**2 + np.diag(own**2)
        self._cosines, self._sines = (
            np.outer(self._kept, self._kept) * f(together) for f in (np.cosh, np.sinh)
        )

    def moments(self, unknowns: Floats, settings: slice) -> Moments:
        mean, covariance = super().moments(unknowns, settings)
        return Moments(*self._averaged(mean, covariance, mean[:, None] * mean[..., None]))

    def jacobian(self, unknowns: Floats, settings: slice) -> tuple[Floats, Floats]:
        d_mean, d_covariance = super().jacobian(unknowns, settings)
        half = d_mean[..., None] * super().moments(unknowns, settings).mean[:, None, None]
        return self._averaged(d_mean, d_covariance, half + half.mT)

    def _averaged(self, mean: Floats, covariance: Floats, products: Floats) -> tuple[Floats, Floats]:
        """Linear in the mean, the covariance and the products of means, so it serves their slopes too."""
        x, p, kept = slice(len(self._kept)), slice(len(self._kept), None), self._kept
        spread = self._cosines * covariance[..., x, x] + self._sines * (covariance + products)[..., p, p]
        return kept * mean[..., x], spread + (self._cosines - np.outer(kept, kept)) * products[..., x, x]
