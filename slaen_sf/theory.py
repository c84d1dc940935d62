"""Closed forms and bounds, for planning an experiment. Simulations never use them."""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, special
from thewalrus.quantum import log_negativity as _log_negativity

from slaen_sf import checks
from slaen_sf.arrays import Floats, numeric
from slaen_sf.backends.portable import program_of
from slaen_sf.circuit.circuit import Circuit
from slaen_sf.sensing.network import noise
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.wiring import Wiring

from strawberryfields import ops


def variance(network: SensorNetwork, w: ArrayLike) -> float:
    """The variance of one estimate of w.x at zero signal, without outlier states.

    Var = 1/4 sum_m (w_m^2 / eta_m) [p_m eta_m / g_m + 1 - p_m eta_m + 2 nbar (1 - eta_m)], with g = e^(2r).
    With phase noise s it is cosh(s^2) of that, plus sinh(s^2) of the same sum with g in place of 1/g.
    If a subclass has changed the circuit, no formula holds, and this is the variance of that circuit.
    """
    network = network.numeric()
    if network.modified:
        return float(numeric(network.replace(outlier_rate=0, transducer=None).variance(w)))
    r, w = network.setting(w).squeezing, checks.finite("w", w)
    g = np.exp(2 * r) if len(r) else 1.0
    eta, kept = network.transmissivity, network.transmissivity * network.transmissivity_before
    added = 1 - kept + 2 * network.thermal_photons * (1 - eta)
    squeezed, stretched = (np.sum(w**2 / eta * (kept * factor + added)) / 4 for factor in (1 / g, g))
    return float(math.cosh(network.phase_noise**2) * squeezed + math.sinh(network.phase_noise**2) * stretched)


def advantage_db(network: SensorNetwork, w: ArrayLike, over: str = "separable") -> float:
    """How far the network's noise lies below that of the probe `over`, at its optimal allocation.

    Gates that a subclass adds are in the rival too. Its "vacuum" is the same circuit with the squeezer off.
    """
    rival = network.replace(probe=over, allocation="optimal")
    if over == "vacuum" and network.modified:
        rival = network.replace(photons=0)
    return 10 * math.log10(variance(rival, w) / variance(network, w))


def error_probability(
    network: SensorNetwork, w: ArrayLike, X: ArrayLike, y: ArrayLike, intercept: float = 0.0
) -> float:
    """The mean of `error_per_sample`. For the true hyperplane this is the *floor* of a task."""
    return float(error_per_sample(network, w, X, y, intercept).mean())


def error_per_sample(
    network: SensorNetwork, w: ArrayLike, X: ArrayLike, y: ArrayLike, intercept: float = 0.0
) -> Floats:
    """The exact chance that one shot's sign(f_w + intercept) is not y = +-1."""
    w, X, y = checks.finite("w", w), checks.finite("X", X), checks.floats("y", y)
    network.numeric().moments(w, X[:1])  # checks the shapes
    if w.ndim != 1 or y.shape != (len(X),) or np.any(np.abs(y) != 1):
        raise ValueError(f"w must be one row, and y one +1 or -1 per sample, got {checks.shown(y)}")
    sources = network.sources(w[None], network.transduce(X))
    return noise.sign_errors(sources, network.now("phase_noise"), y, intercept)


def homodyne_error(network: SensorNetwork, difference: ArrayLike) -> float:
    """The error of one shot in telling two channels apart whose displacements differ by `difference`.

    It is Phi(-d / (2 sigma)), with the weights set along the difference.
    """
    return float(special.ndtr(-math.sqrt(_signal_to_noise(network, difference)) / 2))


def helstrom_error(network: SensorNetwork, difference: ArrayLike) -> float:
    """The same for the best measurement there is: (1 - sqrt(1 - exp(-d^2 / (4 sigma^2)))) / 2."""
    network = network.numeric()
    if (
        np.any(network.transmissivity * network.transmissivity_before < 1)
        or network.phase_noise
        or network.modified
    ):
        raise ValueError(
            "the Helstrom bound has a closed form only without loss, phase noise and added gates"
        )
    overlap = math.exp(-_signal_to_noise(network, difference) / 4)
    return overlap / (2 + 2 * math.sqrt(1 - overlap))


def cramer_rao_bound(network: SensorNetwork, w: ArrayLike) -> float:
    """The least variance that any measurement of this probe allows for an unbiased estimate of w.x.

    It comes from the quantum Fisher matrix of the displacements, for the state that leaves the sensors.
    """
    w = checks.finite("w", w)
    circuit, values = _until(network, w, "readout_")
    batch = Wiring.of(circuit, len(w)).batch(values, np.zeros((1, len(w))))
    response, [covariance] = circuit.compiled.response(batch), circuit.compiled.moments(batch).covariance
    return float(w @ np.linalg.solve(response @ np.linalg.solve(covariance, response.T), w))


def log_negativity(network: SensorNetwork, w: ArrayLike, sensors: ArrayLike = 0) -> float:
    """Logarithmic negativity (natural log) between `sensors` and the others, as the probe reaches them.

    Above zero, it certifies entanglement.
    """
    w = checks.finite("w", w)
    part = [checks.count("sensors", sensor, least=0) for sensor in np.atleast_1d(sensors).tolist()]
    if not set(part) < set(range(len(w))):
        raise ValueError(f"sensors must name some but not all of the {len(w)} sensors, got {part}")
    circuit, values = _until(network, w, "data_")
    sensors_rows = np.add.outer([0, circuit.n_outcomes // 2], range(len(w))).ravel()
    covariance = circuit.moments(values).covariance[np.ix_(sensors_rows, sensors_rows)]
    return max(float(_log_negativity(covariance, modes_A=part, hbar=0.5)), 0.0)


def photons_for_error(
    network: SensorNetwork, target: float, w: ArrayLike, X: ArrayLike, y: ArrayLike, intercept: float = 0.0
) -> float:
    """The fewest photons for which `error_probability` is at most `target`, or inf if 1e12 are not enough."""
    checks.number("target", target, "in (0, 1)", lambda p: 0 < p < 1)

    def excess(r: float) -> float:
        return error_probability(network.replace(photons=math.sinh(r) ** 2), w, X, y, intercept) - target

    # A scan comes first, because under phase noise the error rises again.
    grid = np.linspace(0, math.asinh(1e6), 146)
    first = next((i for i, r in enumerate(grid) if excess(r) <= 0), None)
    if first is None:
        return math.inf
    return math.sinh(optimize.brentq(excess, grid[first - 1], grid[first])) ** 2 if first else 0.0


def _signal_to_noise(network: SensorNetwork, difference: ArrayLike) -> float:
    difference = checks.finite("difference", difference)
    return float(np.sum(difference**2) ** 2 / variance(network, difference))


def _until(network: SensorNetwork, w: Floats, dial: str) -> tuple[Circuit, Floats]:
    """The network's circuit up to the first detector or gate that follows `dial`, and its values."""
    network = network.replace(transducer=None)
    program, kept = network.circuit(len(w)).program(), []
    for command in program.circuit:
        symbols = (symbol for value in command.op.p for symbol in getattr(value, "free_symbols", ()))
        if isinstance(command.op, ops.Measurement) or any(symbol.name.startswith(dial) for symbol in symbols):
            break
        kept.append((command.op, [ref.ind for ref in command.reg]))
    circuit = Circuit(program_of(program.init_num_subsystems, kept, parameters=program.free_params))
    return circuit, np.array(list(network.values(w).values()))
