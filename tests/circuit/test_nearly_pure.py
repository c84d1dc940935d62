"""The quantum Fisher information as a state becomes pure, against the textbook's formula in 120 digits."""

import mpmath
import numpy as np
import pytest
from helpers import tf
from numpy.testing import assert_allclose
from programs import differences, program_of
from scipy.stats import unitary_group
from thewalrus import symplectic

import slaen_sf as sl

from strawberryfields import ops
from strawberryfields.parameters import par_funcs as pf

TOWARDS_ZERO = np.array([1e-3, 1e-5, 1e-7, 1e-9, 1e-10, 1e-11, 1e-12, 1e-13, 1e-14, 1e-15, 1e-20, 0])


def circuit_of(gates, modes, seen, names):
    """`gates(maths, *parameters)` lists (name, arguments, modes). The first `seen` modes have detectors."""

    def commands(*symbols):
        optics = [(getattr(ops, name)(*arguments), *on) for name, arguments, on in gates(pf, *symbols)]
        return optics + [(ops.MeasureX, mode) for mode in range(seen)]

    return sl.Circuit(program_of(modes, commands, names=names))


def exact_covariance(gates, modes, seen, point):
    """In units of the vacuum's, from the gates' maps of the annihilators: a -> passive a + active a+."""
    mp, covariance = mpmath, mpmath.eye(2 * modes)
    for name, (t, *rest), on in gates(mp, *point):
        passive, active, noise = mp.eye(modes), mp.zeros(modes), mp.zeros(2 * modes)
        i, j = on[0], on[-1]
        if name == "Rgate":
            passive[i, i] = mp.expj(t)
        elif name in ("Sgate", "S2gate"):
            passive[i, i] = passive[j, j] = mp.cosh(t)
            active[i, j] = active[j, i] = mp.sinh(t) * (-1 if i == j else 1)
        elif name == "BSgate":
            passive[i, i] = passive[j, j] = mp.cos(t)
            passive[j, i], passive[i, j] = mp.sin(t), -mp.sin(t)
        else:
            kept, photons = (0, t) if name == "Thermal" else (t, sum(rest))
            passive[i, i] = mp.sqrt(kept)
            noise[2 * i, 2 * i] = noise[2 * i + 1, 2 * i + 1] = (1 - mp.mpf(kept)) * (2 * mp.mpf(photons) + 1)
        matrix = mp.zeros(2 * modes)
        for a, b in np.ndindex(modes, modes):
            plus, minus = passive[a, b] + active[a, b], passive[a, b] - active[a, b]
            matrix[2 * a, 2 * b], matrix[2 * a, 2 * b + 1] = mp.re(plus), -mp.im(minus)
            matrix[2 * a + 1, 2 * b], matrix[2 * a + 1, 2 * b + 1] = mp.im(plus), mp.re(minus)
        covariance = matrix * covariance * matrix.T + noise
    return np.array(covariance.tolist())[: 2 * seen, : 2 * seen]


def exact(gates, modes, seen, point):
    """vec(dV) . (V x V - Omega x Omega)^-1 vec(dV) / 2. A trace of heat keeps that regular."""
    with mpmath.workdps(120):
        point, step = np.array([mpmath.mpf(x) for x in point]), mpmath.mpf(10) ** -50

        def covariance(values):
            return exact_covariance(gates, modes, seen, values)

        changes = differences(covariance, point, step).reshape(len(point), -1)
        heated = covariance(point) * (1 + mpmath.mpf(10) ** -70)
        form = np.kron(np.eye(seen), [[0, 1], [-1, 0]])
        system = mpmath.matrix((np.kron(heated, heated) - np.kron(form, form)).tolist())
        solved = np.array([list(mpmath.lu_solve(system, list(change))) for change in changes])
        return (changes @ solved.T / 2).astype(float)


def fringe(r, *after):
    return lambda _, x: [("S2gate", [r], [0, 1]), ("Rgate", [x], [0]), ("S2gate", [-r], [0, 1]), *after]


def squeezed_through(name, arguments):
    return lambda maths, x: [("Sgate", [0.8], [0]), (name, arguments(maths, x), [0])]


def two_fringes(_, x):
    """Two modes that are nearly pure to very different degrees, and then mixed with each other."""
    first = [("S2gate", [1.0], [0, 2]), ("Rgate", [x], [0]), ("S2gate", [-1.0], [0, 2])]
    second = [("S2gate", [0.5], [1, 3]), ("Rgate", [x / 1000], [1]), ("S2gate", [-0.5], [1, 3])]
    return [*first, *second, ("BSgate", [0.7], [0, 1]), ("Sgate", [0.4 + x], [0])]


LOSSES = [("LossChannel", [0.8], [mode]) for mode in (0, 1)]
# Each: the gates, the number of modes, and the number that is seen.
CASES = {
    "one port": (fringe(1.0), 2, 1),
    "strong squeezing": (fringe(6.0), 2, 1),
    "both ports after loss": (fringe(1.0, *LOSSES), 2, 2),
    "loss near 1": (fringe(1.0, ("LossChannel", [1 - 1e-13], [0])), 2, 2),
    "beside a hot mode": (fringe(1.0, ("Thermal", [1e6], [1]), ("BSgate", [0.3], [0, 1])), 2, 2),
    "two fringes": (two_fringes, 4, 2),
    "thermal": (lambda _, x: [("Thermal", [x**2], [0])], 1, 1),
    "1 - x^2": (squeezed_through("LossChannel", lambda _, x: [1 - x**2]), 1, 1),
    "cos^2": (squeezed_through("LossChannel", lambda maths, x: [maths.cos(x) ** 2]), 1, 1),
    "warm cos^2": (squeezed_through("ThermalLossChannel", lambda maths, x: [maths.cos(x) ** 2, 0.3]), 1, 1),
    "nearly opaque": (squeezed_through("LossChannel", lambda _, x: [x**2]), 1, 1),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_right_all_the_way_to_a_pure_state(case):
    points = TOWARDS_ZERO[:, None]
    found = circuit_of(*CASES[case], "x").quantum_fisher_information(points)
    assert_allclose(found, [exact(*CASES[case], point + 1e-25) for point in points], rtol=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_a_parameter_may_have_any_unit(unit):
    circuit = circuit_of(lambda maths, x: fringe(1.0)(maths, x / unit), 2, 1, "x")
    found = circuit.quantum_fisher_information(unit * TOWARDS_ZERO[1:, None])
    assert_allclose(found * unit**2, np.sinh(2) ** 2, rtol=1e-6)


def several(_, x, r, s):
    echo = [("S2gate", [1.0], [0, 2]), ("Rgate", [x], [0]), ("S2gate", [r - 1.0], [0, 2])]
    return [("Thermal", [s**2], [1]), *echo, ("BSgate", [0.6 + s], [0, 1]), ("Sgate", [0.3], [1])]


@pytest.mark.parametrize("point", [(1e-3, 2e-3, 0.1), (1e-8, -3e-8, 1e-4), (2**-30, 2**-32, 1e-11)])
def test_several_parameters_near_a_pure_state(point):
    found = circuit_of(several, 3, 2, "xrs").quantum_fisher_information(point)
    assert_allclose(found, exact(several, 3, 2, point), rtol=1e-5, atol=1e-5)


def test_at_a_pure_state_each_direction_has_its_own_limit():
    found = circuit_of(several, 3, 2, "xrs").quantum_fisher_information([0, 0, 0])
    for direction in np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, -2, 3]]):
        limit = direction @ exact(several, 3, 2, 2.0**-45 * direction) @ direction
        assert direction @ found @ direction == pytest.approx(limit, rel=1e-8)


def test_mixing_to_first_order_grows_without_bound_and_is_infinite_only_at_the_end():
    thermal = sl.Circuit(program_of(2, lambda n: [(ops.Thermal(n), 0), (ops.Sgate(1.0), 0)], names="n"))
    photons = np.array([1e-3, 1e-12, 1e-24, 1e-40, 1e-100])
    assert_allclose(thermal.quantum_fisher_information(photons[:, None]).ravel(), 1 / photons / (1 + photons))
    assert thermal.quantum_fisher_information([0.0]).item() == np.inf

    twins = circuit_of(lambda _, eta: [("S2gate", [1.0], [0, 1]), ("LossChannel", [eta], [0])], 2, 2, ["eta"])
    eta = 1 - np.array([1e-6, 1e-12, 2e-16])
    assert_allclose(twins.quantum_fisher_information(eta[:, None]).ravel(), np.sinh(1) ** 2 / eta / (1 - eta))


@pytest.mark.parametrize("photons", [0, 1e-3, 1e18])
def test_states_and_channels_that_are_given_as_matrices(photons):
    unitary = unitary_group.rvs(2, random_state=0)
    stretch = symplectic.interferometer(unitary) @ symplectic.two_mode_squeezing(0.7, 0.4)

    def information(*preparation):
        def commands(x):
            undone = ops.GaussianTransform(np.linalg.inv(stretch))
            return [*preparation, (ops.Rgate(x), 0), (undone, 0, 1), (ops.MeasureX, 0)]

        circuit = sl.Circuit(program_of(2, commands, names="x"))
        return circuit.quantum_fisher_information([[0.1], [1e-9], [0]])

    by_gates = information(
        (ops.Thermal(photons), 0), (ops.Thermal(photons), 1), (ops.GaussianTransform(stretch), 0, 1)
    )
    covariance = (2 * photons + 1) * stretch @ stretch.T
    state = ops.Gaussian(np.eye(4))
    state.p[0] = covariance  # past the check of symmetry, whose tolerance is absolute
    there_and_back = [(ops.PassiveChannel(matrix), 0, 1) for matrix in (unitary, unitary.conj().T)]
    assert_allclose(information((state, 0, 1), *there_and_back), by_gates, rtol=1e-6)


def test_a_post_selected_state_at_its_dark_fringe():
    """Selecting one of two twin beams leaves the other squeezed by e^(2 r') = cosh 2 r."""

    def information(*preparation):
        def commands(x):
            tap = [(ops.BSgate(x), 0, 1), (ops.MeasureX, 0)]
            return [*preparation, *tap]

        return sl.Circuit(program_of(3, commands, names="x")).quantum_fisher_information(
            TOWARDS_ZERO[:, None]
        )

    heralded = information((ops.S2gate(1.0), 0, 2), (ops.MeasureHomodyne(0, select=0.0), 2))
    assert_allclose(heralded, information((ops.Sgate(np.log(np.cosh(2)) / 2), 0)), rtol=1e-6)


def test_the_gradient_by_a_loss_that_is_just_opening():
    def gates(_, r, eta):
        return [("Sgate", [r], [0]), ("LossChannel", [eta], [0]), ("Rgate", [r], [0])]

    circuit, values = circuit_of(gates, 1, 1, ["r", "eta"]), tf.Variable([0.7, 1.0], dtype=tf.float64)
    with tf.GradientTape() as tape:
        information = circuit.quantum_fisher_information(values, "r")[0, 0]
    near, far = (exact(gates, 1, 1, [0.7, 1 - loss])[0, 0] for loss in (1e-12, 1e-7))
    assert tape.gradient(information, values)[1].numpy() == pytest.approx((near - far) / 1e-7, rel=1e-4)


@pytest.mark.parametrize("xla", [False, True])
def test_tensors_have_the_same_values_and_the_gradient_of_the_limit(xla):
    def gates(maths, x, r):
        echo = [("S2gate", [r], [0, 2]), ("Rgate", [x], [0]), ("S2gate", [-r], [0, 2])]
        warm = ("ThermalLossChannel", [maths.cos(x / 30) ** 2, r], [1])
        return [
            *echo,
            warm,
            ("BSgate", [0.7], [0, 1]),
            ("Sgate", [0.4 + x], [0]),
            ("LossChannel", [1.0], [0]),
        ]

    circuit = circuit_of(gates, 3, 2, "xr")
    points = np.column_stack([TOWARDS_ZERO, np.ones_like(TOWARDS_ZERO)])

    @tf.function(jit_compile=xla)
    def with_gradient(values):
        with tf.GradientTape() as tape:
            tape.watch(values)
            information = circuit.quantum_fisher_information(values, "x")[:, 0, 0]
        return information, tape.gradient(information, values)

    def on_arrays(values):
        return circuit.quantum_fisher_information(values, "x")[..., 0, 0]

    information, gradient = with_gradient(tf.constant(points))
    assert_allclose(information, on_arrays(points), rtol=1e-7)
    assert_allclose(gradient, [differences(on_arrays, point, 1e-4) for point in points], rtol=1e-4, atol=1e-4)
