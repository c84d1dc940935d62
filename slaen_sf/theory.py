"""Closed forms and bounds, for planning an experiment. Simulations never use them.

`network` is a `SensorNetwork`, `w` its weights (sensors,), and variances are in amplitude units squared.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special
from thewalrus.quantum import log_negativity as _log_negativity

from slaen_sf import checks
from slaen_sf.arrays import Floats, numeric
from slaen_sf.circuit.circuit import Circuit
from slaen_sf.compiler.programs import program_of
from slaen_sf.sensing.network import pipeline
from slaen_sf.sensing.network.exact import sign_errors
from slaen_sf.sensing.network.frozen import is_imperfect
from slaen_sf.sensing.network.sensor_circuit import SensorCircuit
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.setting import Setting
from slaen_sf.sensing.network.subclasses import changes_circuit
from slaen_sf.sensing.network.transducers import MachZehnder, PhaseShift, transduce
from slaen_sf.sensing.network.variants import without_tensors

from strawberryfields import ops

__all__ = [
    "advantage_db", "cramer_rao_bound", "error_per_sample", "error_probability", "helstrom_error",
    "homodyne_error", "log_negativity", "mean_squared_error", "phase_sensitivity", "photons_for_error",
    "variance",
]  # fmt: skip


def variance(network: SensorNetwork, w: ArrayLike) -> float:
    """The variance of one estimate of w.x at zero signal, without outlier states.

    Var = 1/4 sum_m (w_m^2 / eta_m) [p_m eta_m / g_m + 1 - p_m eta_m + 2 nbar (1 - eta_m)], with g = e^(2r).
    With phase noise s it is cosh(s^2) of that, plus sinh(s^2) of the same sum with g in place of 1/g.
    For `PhaseShift` it is in rad^2: each w_m is divided by the carrier's amplitude at that sensor, and phase
    noise adds sinh(s^2) (sum w)^2. With imperfections or a subclass's gates, it is that of the circuit.

    Examples:
        >>> round(sl.theory.variance(sl.SensorNetwork(photons=1), [0.6, -0.8]), 6)
        0.042893
    """
    network = _at_the_sensors(network)
    if changes_circuit(network) or is_imperfect(network):
        return float(numeric(network.variance(w)))
    setting, w, jitter = network.setting(w), checks.finite("w", w), network.phase_noise**2
    g, by_carrier = np.exp(2 * setting.squeezing) if len(setting.squeezing) else 1.0, 0.0
    if len(setting.carriers):
        w, by_carrier = w / (setting.carriers * np.sqrt(network.transmissivity_before)), w.sum() ** 2
    eta, kept = network.transmissivity, network.transmissivity * network.transmissivity_before
    added = 1 - kept + 2 * network.thermal_photons * (1 - eta)
    squeezed, stretched = (np.sum(w**2 / eta * (kept * factor + added)) / 4 for factor in (1 / g, g))
    return float(math.cosh(jitter) * squeezed + math.sinh(jitter) * (stretched + by_carrier))


def phase_sensitivity(network: SensorNetwork, w: ArrayLike) -> float:
    """The rms error of one shot's estimate of w.theta, in radians, for small phases theta.

    The network's transducer must be `PhaseShift` or `MachZehnder`. Weights of 1/M give the mean phase.

    Examples:
        >>> round(sl.theory.phase_sensitivity(sl.SensorNetwork(0, transducer=sl.MachZehnder(100)), [1.0]), 6)
        0.1
    """
    network = without_tensors(network)
    if not isinstance(network.transducer, PhaseShift | MachZehnder):
        raise ValueError(
            f"a phase sensor's transducer is PhaseShift or MachZehnder, got {network.transducer}"
        )
    slope = math.sqrt(network.transducer.photons) / 2 if isinstance(network.transducer, MachZehnder) else 1
    return math.sqrt(_referred_noise(network, w)) / slope


def mean_squared_error(
    network: SensorNetwork, w: ArrayLike, signal: float = 1.0, setting: Setting | None = None
) -> float:
    """Of one estimate of w.x: `variance`, plus the squared bias that a bench's faults cause.

    Args:
        signal: the rms of each sensed value. They are independent, and the response is taken as linear.
        setting: the dials, if they are not those of `network.setting(w)`.

    Examples:
        >>> turned = sl.SensorNetwork(0, imperfections=sl.Imperfections(path_phases=np.pi / 3))
        >>> round(sl.theory.mean_squared_error(turned, [1.0]), 6)
        0.5
    """
    w, signal = checks.finite("w", w), checks.non_negative("signal", signal)
    offset, slopes, spread = _response(_at_the_sensors(network), setting or w)
    return spread + offset**2 + signal**2 * float(np.sum((slopes - w) ** 2))


def advantage_db(
    network: SensorNetwork,
    w: ArrayLike,
    over: str = "separable",
    signal: float = 0.0,
    setting: Setting | None = None,
) -> float:
    """How far the network's noise lies below that of the probe `over`, at its optimal allocation.

    Gates that a subclass adds are in the rival too. Its "vacuum" is the same circuit with the squeezer off.

    On an imperfect bench, noise is referred to the signal along w that gets through. What leaks in from other
    directions counts too, for sensed values of rms `signal`. The rival has the same losses and detectors, and
    is corrected for all faults. A `setting` replaces the network's own dials.

    Examples:
        >>> round(sl.theory.advantage_db(sl.SensorNetwork(squeezing_db=10), [1, 2], over="vacuum"), 6)
        10.0
    """
    rival = network.replace(probe=over, allocation="optimal", corrected_for=network.imperfections)
    if over == "vacuum" and changes_circuit(network) and not isinstance(network.transducer, PhaseShift):
        rival = rival.replace(probe=network.probe, photons=0)
    signal = checks.non_negative("signal", signal)
    return 10 * math.log10(_referred_noise(rival, w, signal) / _referred_noise(network, w, signal, setting))


def error_probability(
    network: SensorNetwork, w: ArrayLike, X: ArrayLike, y: ArrayLike, intercept: float = 0.0
) -> float:
    """The exact chance that one shot labels a sample wrongly: the mean of `error_per_sample`.

    For the true hyperplane this is the floor of a task.

    Examples:
        >>> X, y, normal = sl.datasets.hyperplane(n_sensors=3, n_samples=200, rng=0)
        >>> floor = sl.theory.error_probability(sl.SensorNetwork(photons=10), normal, X, y)
        >>> print(f"{floor:.2%}")
        0.37%
    """
    return float(error_per_sample(network, w, X, y, intercept).mean())


def error_per_sample(
    network: SensorNetwork, w: ArrayLike, X: ArrayLike, y: ArrayLike, intercept: float = 0.0
) -> Floats:
    """For each sample, the exact chance that one shot's estimate of w.x + intercept has the wrong sign.

    Args:
        w: the hyperplane's weights (sensors,).
        X: the samples (n, columns), in amplitude units or as the network's transducer takes them.
        y: their labels (n,), each +1 or -1.

    Returns:
        The chances (n,).

    Examples:
        >>> sl.theory.error_per_sample(sl.SensorNetwork(photons=0), [1.0], [[0.5], [1.0]], [1, 1]).round(3)
        array([0.159, 0.023])
    """
    w, X, y = checks.finite("w", w), checks.finite("X", X), checks.floats("y", y)
    without_tensors(network).moments(w, X[:1])  # checks the shapes
    if w.ndim != 1 or y.shape != (len(X),) or np.any(np.abs(y) != 1):
        raise ValueError(f"w must be one row, and y one +1 or -1 per sample, got {checks.shown(y)}")
    return sign_errors(network, w, transduce(network.transducer, X), y, intercept)


def homodyne_error(network: SensorNetwork, difference: ArrayLike) -> float:
    """The error of one shot in telling two channels apart whose displacements differ by `difference`.

    It is Phi(-d / (2 sigma)), with the weights set along the difference.

    Args:
        difference: (sensors,), in amplitude units. Its length is d, and sigma is the noise along it.

    Examples:
        >>> round(sl.theory.homodyne_error(sl.SensorNetwork(photons=0), [0.6, 0.8]), 4)  # Phi(-1)
        0.1587
    """
    return float(special.ndtr(-math.sqrt(_signal_to_noise(network, difference)) / 2))


def helstrom_error(network: SensorNetwork, difference: ArrayLike) -> float:
    """As `homodyne_error`, for the best measurement that quantum mechanics allows, on a lossless network.

    It is (1 - sqrt(1 - exp(-d^2 / (4 sigma^2)))) / 2.

    Examples:
        >>> round(sl.theory.helstrom_error(sl.SensorNetwork(photons=0), [0.6, 0.8]), 4)
        0.1025
    """
    network = without_tensors(network)
    if (
        np.any(network.transmissivity * network.transmissivity_before < 1)
        or network.phase_noise
        or changes_circuit(network)
        or is_imperfect(network)
        or isinstance(network.transducer, PhaseShift)
    ):
        raise ValueError(
            "the Helstrom bound has a closed form only for displacements, "
            "without loss, phase noise, imperfections and added gates"
        )
    overlap = math.exp(-_signal_to_noise(network, difference) / 4)
    return overlap / (2 + 2 * math.sqrt(1 - overlap))


def cramer_rao_bound(network: SensorNetwork, w: ArrayLike) -> float:
    """The least variance that any measurement of this probe allows for an unbiased estimate of w.x.

    It comes from the quantum Fisher matrix of the displacements, for the state that leaves the sensors. For
    `PhaseShift` it is that of the phases, and the bound is in rad^2.

    Examples:
        >>> network, w = sl.SensorNetwork(photons=1), [0.6, -0.8]
        >>> round(sl.theory.cramer_rao_bound(network, w) / network.variance(w), 6)  # homodyne is the best
        1.0
    """
    w = checks.finite("w", w)
    circuit, values = _until(network, w, ("readout_", "efficiency_", "light_share_"))
    if isinstance(network.transducer, PhaseShift):
        information = circuit.quantum_fisher_information(values, circuit.parameters[-len(w) :])
        return float(w @ np.linalg.lstsq(information, w)[0])
    probe = SensorCircuit(circuit, (("others", len(values) - len(w)), ("data", len(w))))
    response = probe.response(values, np.zeros((1, len(w))))
    covariance = circuit.moments(values).covariance
    return float(w @ np.linalg.solve(response @ np.linalg.solve(covariance, response.T), w))


def log_negativity(network: SensorNetwork, w: ArrayLike, sensors: ArrayLike = 0) -> float:
    """Logarithmic negativity (natural log) between `sensors` and the others, as the probe reaches them.

    Above zero, it certifies entanglement.

    Args:
        w: the weights (sensors,), which shape the probe.
        sensors: the index of one, or a list.

    Examples:
        >>> for probe in "entangled", "separable":
        ...     print(round(sl.theory.log_negativity(sl.SensorNetwork(1, probe=probe), [1, 1]), 3))
        0.881
        0.0
    """
    w = checks.finite("w", w)
    part = [checks.count("sensors", sensor, least=0) for sensor in np.atleast_1d(sensors).tolist()]
    if not set(part) < set(range(len(w))):
        raise ValueError(f"sensors must name some but not all of the {len(w)} sensors, got {part}")
    circuit, values = _until(network, w, ("data_",))
    sensors_rows = np.add.outer([0, circuit.n_outcomes // 2], range(len(w))).ravel()
    covariance = circuit.moments(values).covariance[np.ix_(sensors_rows, sensors_rows)]
    return max(float(_log_negativity(covariance, modes_A=part, hbar=0.5)), 0.0)


def photons_for_error(
    network: SensorNetwork, target: float, w: ArrayLike, X: ArrayLike, y: ArrayLike, intercept: float = 0.0
) -> float:
    """The fewest photons for which `error_probability` is at most `target`, or inf if 1e12 are not enough.

    Examples:
        >>> X, y, normal = sl.datasets.hyperplane(n_sensors=3, n_samples=200, rng=0)
        >>> round(sl.theory.photons_for_error(sl.SensorNetwork(), 0.01, normal, X, y), 1)
        5.2
    """
    checks.number("target", target, "in (0, 1)", lambda p: 0 < p < 1)

    def excess(r: float) -> float:
        return error_probability(network.replace(photons=math.sinh(r) ** 2), w, X, y, intercept) - target

    # A scan comes first, because under phase noise the error rises again.
    grid = np.linspace(1e-9, math.asinh(1e6), 146)
    first = next((i for i, r in enumerate(grid) if excess(r) <= 0), None)
    if first is None:
        return math.inf
    return math.sinh(optimize.brentq(excess, grid[first - 1], grid[first])) ** 2 if first else 0.0


def _at_the_sensors(network: SensorNetwork) -> SensorNetwork:
    """Without tensors and outlier states, and taking displacements, or for `PhaseShift` phases."""
    network = without_tensors(network)
    transducer = network.transducer if isinstance(network.transducer, PhaseShift) else None
    return network.replace(outlier_rate=0, transducer=transducer)


def _response(network: SensorNetwork, w: Floats | Setting) -> tuple[float, Floats, float]:
    """At zero signal: the estimate's mean, its slope by each sensed value, and its variance."""
    [(_, tuned)] = pipeline.emissions_at(network, w)
    if len(tuned.gain) != 1:
        raise ValueError(f"w must be one row of weights, got {len(tuned.gain)}")
    offset, spread = tuned.mean_and_variance(np.zeros((1, tuned.circuit.sensors)))
    return offset.item(), tuned.slopes()[:, 0], spread.item()


def _referred_noise(
    network: SensorNetwork, w: ArrayLike, signal: float = 0.0, setting: Setting | None = None
) -> float:
    """The variance, and the leak from other directions, once the gain is put right for signals along w."""
    if not is_imperfect(network) and setting is None:
        return variance(network, w)
    w = checks.finite("w", w)
    _, slopes, spread = _response(_at_the_sensors(network), setting or w)
    along = slopes @ w / (w @ w)
    return float((spread + signal**2 * np.sum((slopes - along * w) ** 2)) / (along**2 + 1e-300))


def _signal_to_noise(network: SensorNetwork, difference: ArrayLike) -> float:
    difference = checks.finite("difference", difference)
    return float(np.sum(difference**2) ** 2 / _referred_noise(network, difference))


def _until(network: SensorNetwork, w: Floats, dials: tuple[str, ...]) -> tuple[Circuit, Floats]:
    """The network's circuit up to the first detector or gate that follows `dials`, and its values."""
    network = _at_the_sensors(network)
    program, kept = network.circuit(len(w)).program(), []
    for command in program.circuit:
        symbols = (symbol for value in command.op.p for symbol in getattr(value, "free_symbols", ()))
        if isinstance(command.op, ops.Measurement) or any(
            symbol.name.startswith(dials) for symbol in symbols
        ):
            break
        kept.append((command.op, [ref.ind for ref in command.reg]))
    circuit = Circuit(program_of(program.init_num_subsystems, kept, parameters=program.free_params))
    return circuit, np.array(list(network.values(w).values()))
