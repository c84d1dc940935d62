"""Shots beside the peers: one state, teleportation, a time-domain loop and photon counting.

Everyone's circuit is built before the clock starts, and each peer's samples are checked against ours.
"""

from timing import clock, header, race, report, row, seconds, shown  # isort: skip

import warnings

import deepquantum as dq
import numpy as np
import piquasso as pq
import torch
from numpy.testing import assert_allclose
from peer_circuits import ETA, PHOTONS, walrus_moments
from scipy.stats import unitary_group

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields import ops

torch.set_num_threads(1)
RNG = np.random.default_rng(0)
QUIET = {"warn_connected": False}


def on_engine(program, backend=None, **options):
    backend = backend or sl.FastGaussian(seed=0)
    return sf.Engine(backend).run(program, compile_options=dict(QUIET), **options)


def stock_seconds(program, **options):
    with warnings.catch_warnings(action="ignore"):
        return race({"stock": lambda: on_engine(program, "gaussian", **options)}, rounds=3)["stock"]


def one_state(shots):
    network = sl.SensorNetwork(PHOTONS, transmissivity=ETA)
    [x], _, w = sl.datasets.hyperplane(3, 1, rng=0)
    program = network.program(w, x)

    def walrus():
        mean, variance = walrus_moments(w, x)
        return mean + np.sqrt(variance) * RNG.standard_normal(shots)

    def ours():
        return sf.Engine(sl.FastGaussian(seed=0)).run(program, shots=shots).samples

    assert_allclose(np.std(ours()) * network.setting(w).gain / 2, np.std(walrus()), rtol=0.02)
    times = race(
        {"ours": ours, "floor": lambda: 0.1 + 0.3 * RNG.standard_normal(shots), "The Walrus": walrus}
    )
    report(f"B. {shots:,} shots of one state", times | {"stock": shots * stock_seconds(program)})


def teleportation(shots=10**5, r=1.0):
    program = sf.Program(3)
    with program.context as (source, near, far):
        ops.Coherent(0.5) | source
        ops.S2gate(r) | (near, far)
        ops.BSgate() | (source, near)
        ops.MeasureX | source
        ops.MeasureP | near
        ops.Xgate(np.sqrt(2) * source.par) | far
        ops.Zgate(np.sqrt(2) * near.par) | far
        ops.MeasureX | far
    circuit = sl.Circuit(program)

    peer = dq.QumodeCircuit(3, "vac", cutoff=2, backend="gaussian")
    peer.d(0, 0.5, 0.0)
    peer.s2([1, 2], r, 0.0)
    peer.bs([0, 1], [np.pi / 4, 0.0])
    peer.to(torch.double)

    def deepquantum():
        """Its quickest way: draw the Wigner function, and shift by hand."""
        with torch.no_grad():
            peer()
            drawn = peer.measure_homodyne(shots)
            return drawn[:, 0], drawn[:, 4], drawn[:, 2] + 2**0.5 * drawn[:, 0]

    def ours():
        return circuit.sample(shots=shots, rng=RNG)

    for found in 2 * ours()[:, 2], deepquantum()[2].numpy():
        assert_allclose([found.mean(), found.var()], [1, 1 + 2 * np.exp(-2 * r)], rtol=0.03)
    times = race({"ours": ours, "floor": lambda: RNG.standard_normal((shots, 3)), "DeepQuantum": deepquantum})
    report(f"I. Teleportation, {shots:,} shots", times | {"stock": shots * stock_seconds(program)})


def loop(bins, r=1.0):
    """Squeezed pulses meet a one-bin delay at a beam splitter whose angle changes from bin to bin."""
    angles, program = np.random.default_rng(1).uniform(0.3, 1.2, bins), sf.TDMProgram(N=2)
    with program.context(angles.tolist()) as (p, q):
        ops.Sgate(r) | q[1]
        ops.BSgate(p[0]) | (q[0], q[1])
        ops.Rgate(0.4) | q[1]
        ops.MeasureX | q[0]
    return program, angles


def time_domain(bins=1000, shots=100, r=1.0):
    program, angles = loop(bins, r)
    circuit = sl.Circuit(program)
    peer = dq.QumodeCircuitTDM(1, "vac", cutoff=2)
    peer.s(0, r, 0.0)
    peer.delay(0, ntau=1, encode=True)
    peer.homodyne_x(0)
    peer.to(torch.double)
    # Its shots are a batch. Its splitter sends the reflected beam into the loop.
    dials = torch.tensor(np.column_stack([np.pi / 2 - angles, np.full(bins, 0.4)])).expand(shots, bins, 2)

    def deepquantum():
        with torch.no_grad():
            peer(dials)
        return peer.samples.numpy()

    start, theirs = clock(), deepquantum()
    slow = {
        "DeepQuantum": min(clock() - start, seconds(deepquantum)),
        "stock": shots * stock_seconds(program),
    }
    routes = {
        "Circuit": lambda: 2 * circuit.sample(shots=shots, rng=RNG),
        "engine": lambda: on_engine(program, shots=shots).samples,
    }
    for name, time in race(routes).items():
        assert_allclose(routes[name]().var(), theirs.var(), rtol=0.05)
        report(f"J. {bins} bins x {shots} shots, by {name}", {"ours": time} | slow)


def counting(modes, shots=10**4, photons=1.5, eta=0.7):
    r, unitary = np.arcsinh(np.sqrt(photons / eta / modes)), unitary_group.rvs(modes, random_state=0)
    program = sf.Program(modes)
    with program.context as q:
        ops.All(ops.Sgate(r)) | q
        ops.Interferometer(unitary) | q
        ops.All(ops.LossChannel(eta)) | q
        ops.MeasureFock() | q
    loss = pq.DeterministicGaussianChannel(np.sqrt(eta) * np.eye(2 * modes), (1 - eta) * np.eye(2 * modes))
    light = [
        pq.Vacuum(),
        *(pq.Squeezing(r).on_modes(mode) for mode in range(modes)),
        pq.Interferometer(unitary),
    ]
    peer = pq.Program(instructions=[*light, loss, pq.ParticleNumberMeasurement()])
    simulator = pq.GaussianSimulator(d=modes, config=pq.Config(validate=False, seed_sequence=1))

    def ours():
        return on_engine(program, shots=shots).samples

    def piquasso():
        return np.array(simulator.execute(peer, shots=shots).samples)

    assert_allclose(ours().mean(0), piquasso().mean(0), atol=0.05)
    times = race({"ours": ours, "Piquasso": piquasso}, rounds=3)
    report(f"K. {shots:,} counts of {modes} lossy modes", times)


def growth():
    """One shot and its state, through the engine."""

    def wide(gates, modes=1000):
        program = sf.Program(modes)
        for mode in range(modes):
            program.append(ops.Sgate(0.5), [mode])
        for _ in range(gates // 2):
            program.append(ops.BSgate(*RNG.uniform(0, 6, 2)), pair := RNG.permutation(modes)[:2].tolist())
            program.append(ops.LossChannel(0.95), pair[:1])
        program.append(ops.MeasureX, [0])
        return program

    header("Program", "One shot", "With its state", "Stock")
    for name, program, with_stock in (
        *((f"A loop, {bins:,} bins", loop(bins)[0], bins == 2000) for bins in (2000, 20_000, 200_000)),
        *((f"{gates:,} gates with losses on 1,000 modes", wide(gates), False) for gates in (10_000, 20_000)),
    ):
        runs = {"shot": lambda p=program: on_engine(p), "state": lambda p=program: on_engine(p).state.cov()}
        row(
            name,
            *map(shown, race(runs, rounds=2).values()),
            shown(stock_seconds(program)) if with_stock else "",
        )


def main():
    for shots in 10**5, 10**6:
        one_state(shots)
    teleportation()
    time_domain()
    for modes in 4, 8:
        counting(modes)


if __name__ == "__main__":
    header("Task", "Ours", "Faster than the best peer", "Over NumPy's floor", "Peers")
    main()
    growth()
