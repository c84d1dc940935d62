import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from programs import differences, program_of, random_program
from thewalrus import symplectic

import slaen_sf as sl

from strawberryfields import ops
from strawberryfields.parameters import par_funcs as pf

ETA = 0.7


def squeezing(n):
    return float(np.arcsinh(np.sqrt(n)))


# Each: the gates for N photons and the parameter s, where s stands, and the quantum Fisher information.
KNOWN = {
    "coherent, phase": (lambda n, s: [(ops.Coherent(n**0.5), 0), (ops.Rgate(s), 0)], 0.3, lambda n: 4 * n),
    "squeezed, phase": (
        lambda n, s: [(ops.Sgate(squeezing(n)), 0), (ops.Rgate(s), 0)],
        0.3,
        lambda n: 8 * n * (n + 1),
    ),
    "lossy squeezed, phase": (
        lambda n, s: [(ops.Sgate(squeezing(n)), 0), (ops.LossChannel(ETA), 0), (ops.Rgate(s), 0)],
        0.3,
        lambda n: 8 * ETA**2 * n * (n + 1) / (1 + 2 * ETA * (1 - ETA) * n),
    ),
    "coherent, loss": (
        lambda n, s: [(ops.Coherent(n**0.5), 0), (ops.LossChannel(s), 0)],
        ETA,
        lambda n: n / ETA,
    ),
    "coherent, no loss": (lambda n, s: [(ops.Coherent(n**0.5), 0), (ops.LossChannel(s), 0)], 1, lambda n: n),
    "twin beams, loss": (
        lambda n, s: [(ops.S2gate(squeezing(n)), 0, 1), (ops.LossChannel(s), 0)],
        ETA,
        lambda n: n / (ETA * (1 - ETA)),
    ),
    "twin beams, phase": (
        lambda n, s: [(ops.S2gate(squeezing(n)), 0, 1), (ops.Rgate(s), 0)],
        0.3,
        lambda n: 4 * n * (n + 1),
    ),
    "thermal": (lambda n, s: [(ops.Thermal(n + s), 0)], 0, lambda n: 1 / (n * (n + 1))),
    "squeezing": (
        lambda n, s: [(ops.Sgate(squeezing(n) + s, 0.7), 0), (ops.BSgate(0.4), 0, 1)],
        0,
        lambda n: 2,
    ),
}


@pytest.mark.parametrize("photons", [1e-4, 1.5, np.sinh(8) ** 2])
@pytest.mark.parametrize("case", KNOWN)
def test_known_quantum_information(case, photons):
    gates, at, exact = KNOWN[case]
    circuit = sl.Circuit(program_of(2, lambda s: gates(photons, s), names="s"))
    assert circuit.quantum_fisher_information([at]).item() == pytest.approx(exact(photons), rel=1e-6)


@pytest.mark.parametrize("r", [0.5, 8])
def test_homodyne_reaches_the_bound_on_squeezed_light(r):
    def commands(phase):
        return [(ops.Sgate(r), 0), (ops.Rgate(phase), 0), (ops.MeasureHomodyne(np.arctan(np.exp(-2 * r))), 0)]

    circuit = sl.Circuit(program_of(1, commands, names=["phase"]))
    for information in circuit.fisher_information, circuit.quantum_fisher_information:
        assert information({"phase": 0}, "phase").item() == pytest.approx(2 * np.sinh(2 * r) ** 2, rel=1e-6)


def test_correlated_detectors_at_extreme_squeezing():
    def commands(r, x):
        return [(ops.S2gate(r), 0, 1), (ops.Dgate(x), 0), (ops.MeasureX, 0), (ops.MeasureX, 1)]

    found = sl.Circuit(program_of(2, commands, names="rx")).fisher_information([8.0, 0.0])
    assert_allclose(found, np.diag([4, 4 * np.cosh(16)]), rtol=1e-6, atol=1e-6)


@given(st.integers(0, 2**32))
def test_both_equal_their_formulas_on_random_programs(seed):
    rng = np.random.default_rng(seed)
    measured, point = sl.Circuit(random_program(rng, gates=10)), rng.uniform(0.2, 0.8, 4)
    program = random_program(rng, 2, gates=10, measured=False)
    for mode in range(2):
        program.append(ops.ThermalLossChannel(0.9, 0.2), [mode])  # keeps the reference regular

    def parts(circuit):
        d_mean, d_covariance = (differences(lambda p, i=i: circuit.moments(p)[i], point) for i in (0, 1))
        covariance = circuit.moments(point).covariance
        return d_mean @ np.linalg.solve(covariance, d_mean.T), d_covariance, covariance

    by_mean, change, covariance = parts(measured)
    relative = np.linalg.solve(covariance, change)
    classical = by_mean + np.einsum("aij,bji->ab", relative, relative) / 2
    assert_allclose(measured.fisher_information(point), classical, rtol=1e-5, atol=1e-6)
    assert_allclose(
        measured.fisher_information(point, ["d", "b"]),
        classical[np.ix_([3, 1], [3, 1])],
        rtol=1e-5,
        atol=1e-6,
    )
    quantum = measured.quantum_fisher_information(point)
    assert np.linalg.eigvalsh(quantum - classical).min() > -1e-5 * (1 + np.abs(classical).max())

    by_mean, change, covariance = parts(state := sl.Circuit(program))
    form, change = symplectic.sympmat(2), 4 * change.reshape(4, -1)
    quantum = (
        by_mean
        + change @ np.linalg.solve(16 * np.kron(covariance, covariance) - np.kron(form, form), change.T) / 2
    )
    assert_allclose(state.quantum_fisher_information(point), quantum, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("r", [0.7, 8])
def test_pure_states_have_the_information_of_their_generators(r, rng):
    """A phase shift's is four times the variance of the photon number that it meets."""

    def commands(first, second):
        return [
            (ops.Sgate(r), 0),
            (ops.BSgate(0.5, 0.3), 0, 1),
            (ops.Rgate(first), 0),
            (ops.Rgate(second), 1),
            (ops.BSgate(1.0), 1, 2),
        ]

    n, shares = np.sinh(r) ** 2, np.array([np.cos(0.5), np.sin(0.5)]) ** 2
    exact = 4 * (np.outer(shares, shares) * (2 * n * (n + 1) - n) + np.diag(shares) * n)
    found = sl.Circuit(program_of(3, commands, names=["first", "second"])).quantum_fisher_information(
        rng.normal(size=(9, 2))
    )
    assert_allclose(found, np.broadcast_to(exact, (9, 2, 2)), rtol=1e-6)


def test_only_the_light_that_reaches_a_detector_counts():
    def commands(n):
        return [(ops.S2gate(pf.asinh(pf.sqrt(n))), 0, 1), (ops.MeasureHD, 0)]

    circuit = sl.Circuit(program_of(2, commands, names="n"))
    assert circuit.quantum_fisher_information([2.0]).item() == pytest.approx(1 / 6)
    assert circuit.fisher_information([2.0]).item() == pytest.approx(1 / 9)


@pytest.mark.parametrize("r", [0.05, 1, 8])
def test_a_parameter_that_mixes_a_pure_state_has_infinite_information(r):
    def commands(eta, phase, idle):
        return [
            (ops.S2gate(r), 0, 1),
            (ops.Rgate(idle), 0),
            (ops.Rgate(phase - idle), 1),
            (ops.LossChannel(eta), 0),
        ]

    found = sl.Circuit(program_of(2, commands, names=["eta", "phase", "idle"])).quantum_fisher_information(
        [1, 0.2, 0.4]
    )
    assert found[0, 0] == np.inf
    assert_allclose(found[1:, 1:], np.diag([np.sinh(2 * r) ** 2, 0]), atol=1e-7 * np.sinh(2 * r) ** 2)


def test_about_is_checked():
    circuit = sl.Circuit(program_of(1, lambda r: [(ops.Sgate(r), 0)], names="r"))
    for about, message in (["s"], r"got \['s'\]"), (["r", "r"], "each once"), ([], "one parameter or more"):
        with pytest.raises(ValueError, match=message):
            circuit.quantum_fisher_information([1], about)
