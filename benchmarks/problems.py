"""The problems on which trainers are compared. Each has 10 squeezed photons, or 10 dB for a circuit."""

import re
from functools import partial

import numpy as np
from scipy import optimize

import slaen_sf as sl
from slaen_sf.studies import CircuitProblem, ModelProblem

import strawberryfields as sf
from strawberryfields import ops

HELD_OUT = 4000
R, ETA = np.log(10) / 2, 0.9


def with_data(model, name, draw, training):
    samples = training + HELD_OUT
    return ModelProblem(model, partial(draw, samples), held_out=HELD_OUT / samples, name=name)


def plane(sensors):
    """The paper's task, with 100 training samples per sensor and 1000 at least."""

    def draw(samples, rng):
        return sl.datasets.hyperplane(sensors, samples, rng=rng)

    return with_data(sl.SensorSVM(), f"SVM, {sensors} sensors", draw, max(1000, 100 * sensors))


def correlated(sensors):
    """Normal classes. Neighbours correlate by 0.9, spreads run from 0.1 to 10, and the least error is 3%."""

    def draw(samples, rng):
        spreads, y = rng.permutation(np.geomspace(0.1, 10, sensors)), rng.choice([-1, 1], samples)
        root = spreads[:, None] * np.linalg.cholesky(0.9 ** abs(np.subtract.outer(*[range(sensors)] * 2)))
        gap = root @ rng.normal(size=sensors)
        noisy = root @ root.T + sl.SensorNetwork().variance([1.0]) * np.eye(sensors)
        gap *= 1.88 / np.sqrt(gap @ np.linalg.solve(noisy, gap))
        return rng.normal(size=(samples, sensors)) @ root.T + np.outer(y, gap), y

    return with_data(sl.SensorSVM(), f"SVM, {sensors} correlated sensors", draw, 100 * sensors)


def small_gap(sensors, faint):
    """Variances of 1, 0.8 and 0.2 for the rest, in units of 1 or of one shot's noise."""

    def draw(samples, rng):
        unit = sl.SensorNetwork().variance([1.0]) if faint else 1
        spreads = np.sqrt(unit * np.r_[1, 0.8, np.full(sensors - 2, 0.2)])
        axes = np.linalg.qr(rng.normal(size=(sensors, sensors)))[0]
        return rng.normal(size=(samples, sensors)) * spreads @ axes, None

    return with_data(
        sl.SensorPCA(), f"PCA, {sensors} sensors, {'faint' if faint else 'bright'}", draw, 10_000
    )


def mesh(modes, shots):
    """Find the entangled probe: one squeezer, a Clements mesh from random angles, loss, and an equal sum."""
    program, pairs = sf.Program(modes), [i for layer in range(modes) for i in range(layer % 2, modes - 1, 2)]
    with program.context as q:
        ops.Sgate(R) | q[0]
        for k, i in enumerate(pairs):
            ops.BSgate(*program.params(f"angle{k}", f"phase{k}")) | (q[i], q[i + 1])
        for i in range(modes - 1, 0, -1):
            ops.BSgate(-np.arctan(np.sqrt(modes - i))) | (q[i - 1], q[i])
        ops.LossChannel(ETA) | q[0]
        ops.MeasureX | q[0]
    return CircuitProblem(
        sl.Circuit(program),
        lambda mean, covariance: covariance[0, 0],
        lambda rng: rng.uniform(-np.pi, np.pi, 2 * len(pairs)),
        shots=shots,
        best=(1 + ETA * np.expm1(-2 * R)) / 4,
        name=f"mesh, {2 * len(pairs)} dials, {shots:,} shots",
    )


def imperfect_bench(sensors, shots):
    """Set the splitters and path trims of a bench with faults, from its nominal dials, for the least squared
    error of an equal sum. An evaluation sends a test signal of 1 to each sensor in turn."""
    faults = sl.Imperfections(insertion_loss=0.01, dark_noise=0.01)
    faults = faults.scattered(sensors, rng=0, splitter_errors=np.radians(3), path_phases=0.15)
    network, w = sl.SensorNetwork(squeezing_db=10, imperfections=faults), np.ones(sensors) / np.sqrt(sensors)
    circuit, nominal, gain = (
        network.circuit(sensors),
        network.values(w, np.eye(sensors)),
        network.setting(w).gain,
    )
    table = np.column_stack(np.broadcast_arrays(*(nominal[name] for name in circuit.parameters)))
    is_dial = [re.fullmatch(r"(probe|readout|trim)_\d+", name) is not None for name in circuit.parameters]
    dials = np.eye(len(is_dial))[is_dial]

    def squared_error(mean, covariance):
        bias = gain * mean[:, 0] - w
        return gain**2 * covariance[:, 0, 0].mean() + bias @ bias

    name = f"bench, {len(dials)} dials, {sensors * shots:,} shots"
    problem = CircuitProblem(
        circuit,
        squared_error,
        np.zeros(len(dials)),
        shots=shots,
        values=lambda turn: table + turn @ dials,
        name=name,
    )
    problem.best = optimize.minimize(problem.exact, problem.start).fun
    return problem
