"""Finds a bench's source and faults from its shots, by fitting the network's own circuit to them.

The shots tell the source from loss in two ways. A test signal's mean shows the loss after the sensors, and
knows nothing of the source. And with the trims put off, the noise holds anti-squeezing too, which loss hides
more slowly than squeezing.
"""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats, Indices, Seed
from slaen_sf.circuit.distributions import NormalOutcomes
from slaen_sf.circuit.fit import CircuitModel, fit, warn_of_misfit
from slaen_sf.sensing.bench.benches import Bench, sensors_of
from slaen_sf.sensing.bench.findings import BenchFit, Unknowns, warn_of_unequal_squeezers
from slaen_sf.sensing.bench.jitter import JitteredModel
from slaen_sf.sensing.bench.shot_log import ShotLog, keeping_shots
from slaen_sf.sensing.network.imperfections import FAULTS, PHASES_AND_ANGLES, Imperfections
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.setting import Setting
from slaen_sf.sensing.network.variants import behind_transducer, without_tensors

FITTED = ("splitter_errors", "path_phases", "insertion_loss", "detector_efficiency", "source")

_SETTINGS_PER_UNKNOWN = 8
"""With fewer, random settings leave some joint changes of the unknowns poorly seen."""
_FEWEST_SETTINGS = 32
_WEIGHT_SIZES = 0.25, 1.75
"""The range of the random weights, which sends some light to every sensor."""
_LEAST_DITHER, _DITHER_RANGE = 0.2, 4
"""Of the rms by which the probe and the trims are put off. Noise tells most once it has doubled."""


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
    resume: ShotLog | None = None,
) -> Any:
    """Measure a bench's source and faults, and return a network that has them and corrects the faults.

    It takes shots at random weights, with the dials put off on purpose and a known test signal, and fits the
    network's circuit to them by maximum likelihood. The result serves all weights. It warns if the circuit
    cannot explain the shots.

    Args:
        network: the bench as you believe it to be: its light, losses, jitter and layout. Angles and phases
            are sought from its `corrected_for`, or else from 0.
        bench: a `Bench`, which sets dials and takes shots.
        shots: the whole budget.
        faults: which to fit, "source" among them. The others are taken as the network has them.
        signal: the rms of the test signal at each sensor. The larger that your bench allows, the better.
        settings: how often the dials are turned. By default 8 times per unknown.
        return_fit: also return the `Fit`. It has an error bar for each fault and each squeezer's r, and
            its `error_of(figure)` gives one for any figure of the network, such as its advantage.
        resume: the `result` of the exception that broke off the same call. Its shots are not taken again.

    Returns:
        A copy of `network`, with the fitted `photons`, and the faults as `imperfections` and `corrected_for`.
        If Ctrl-C or an error ends the call, the exception carries the shots so far as its `result`.

    Examples:
        >>> real = sl.SensorNetwork(2, imperfections=sl.Imperfections(path_phases=[0.3, -0.2]))
        >>> calibrated = sl.calibrate(sl.SensorNetwork(2), sl.SimulatedBench(real, 2, rng=0), random_state=0)
        >>> calibrated.setting([1, 1]).trims.round(1)
        array([-0.3,  0.2])
    """
    sensors = sensors_of(bench)
    signal = checks.positive("signal", signal)
    names = [faults] if isinstance(faults, str) else faults
    names = [checks.one_of("faults", name, FITTED) for name in names]

    # A fault that is an array has its gates in the circuit, even while it is ideal.
    believed = _believed(without_tensors(network))
    believed = believed.replace(**{name: believed.each(name, sensors) for name in names if name in FAULTS})
    model = behind_transducer(without_tensors(network)).replace(
        imperfections=believed, corrected_for=believed, outlier_rate=0
    )
    unknowns = Unknowns.among(names, model, sensors)
    counts = _shots_at_each_setting(shots, settings, len(unknowns.names))

    with keeping_shots(bench, random_state, resume) as logged:
        rng = np.random.default_rng(logged.log.seed)
        squeezing = model.setting(np.ones(sensors)).squeezing
        plan = [(_dithered(model, squeezing, sensors, rng), rng.normal(0, signal, sensors)) for _ in counts]
        likelihood = _circuit_model(model, plan, counts, unknowns.names)
        outcomes = [
            logged.detect(setting, np.broadcast_to(x, (count, sensors)))
            for (setting, x), count in zip(plan, counts, strict=True)
        ]
        found = fit(likelihood, np.concatenate(outcomes))
        warn_of_misfit(found)

        warn_of_unequal_squeezers(found, unknowns.squeezers, squeezing)
        calibration = BenchFit.of(found, network, believed, unknowns, asked=plan[0][0])
        return (calibration.network, calibration) if return_fit else calibration.network


def _believed(network: SensorNetwork) -> Imperfections:
    """The faults that the network's settings allow for now, with any drift so far in the path phases."""
    own = network.imperfections or Imperfections()
    assumed = network.corrected_for or Imperfections()
    known = {name: value for name, value in own.present().items() if name not in PHASES_AND_ANGLES}
    phases = assumed.path_phases + assumed.drift * assumed.elapsed
    return Imperfections(**known | assumed.present() | {"path_phases": phases, "drift": 0.0})


def _shots_at_each_setting(shots: int, settings: int | None, unknowns: int) -> Indices:
    if settings is None:
        settings = max(_SETTINGS_PER_UNKNOWN * unknowns, _FEWEST_SETTINGS)
    settings = checks.count("settings", settings, least=unknowns)
    shots = checks.count("shots", shots, least=settings)
    return np.diff(np.linspace(0, shots, settings + 1).round()).astype(int)


def _dithered(network: SensorNetwork, squeezing: Floats, sensors: int, rng: np.random.Generator) -> Setting:
    """The setting for random weights, with the probe aimed beside them and the trims put off.

    The squeezers stay at `squeezing` throughout, so that each is one unknown.
    """
    w = rng.choice([-1, 1], sensors) * rng.uniform(*_WEIGHT_SIZES, sensors)
    probe_dither, trim_dither = _LEAST_DITHER * _DITHER_RANGE ** rng.random(2)
    setting = network.setting(w)
    beside = network.setting(w + rng.normal(0, probe_dither, sensors))
    return copy.replace(
        setting,
        squeezing=squeezing,
        probe_angles=beside.probe_angles,
        probe_phases=beside.probe_phases,
        trims=setting.trims + rng.normal(0, trim_dither, sensors),
    )


def _circuit_model(
    network: SensorNetwork, plan: list[tuple[Setting, Floats]], counts: Indices, unknowns: list[str]
) -> CircuitModel:
    """What `fit` needs, for `counts` shots at each setting and test signal of the `plan`."""
    sensors = len(plan[0][1])
    circuit = network.circuit(sensors)
    rows = [network.values(setting, x) for setting, x in plan]
    start = {name: rows[0][name] for name in unknowns}
    known = {name: np.array([row[name] for row in rows]) for name in circuit.parameters if name not in start}
    arguments = circuit.parameters, known, start, len(plan)
    own_jitter = (network.imperfections or Imperfections()).each("jitter", sensors)[: circuit.n_outcomes]
    model: CircuitModel
    if network.phase_noise or own_jitter.any():
        both = NormalOutcomes.of(circuit.detectors.quadratures.conjugates)
        model = JitteredModel(network.phase_noise, own_jitter, both, *arguments)
    else:
        model = CircuitModel(NormalOutcomes.of(circuit.detectors.quadratures), *arguments)
    model.setting = model.setting.repeat(counts)
    return model
