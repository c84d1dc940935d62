"""Photon counts and clicks, against The Walrus's exact probabilities."""

import itertools

import numpy as np
import pytest
from helpers import assert_normal
from programs import program_of
from scipy import stats
from thewalrus.quantum import density_matrix, photon_number_covmat, photon_number_mean_vector

import slaen_sf as sl
from slaen_sf.gaussian import counting

import strawberryfields as sf
from strawberryfields import ops


def light(modes, r, alpha=0.4, eta=0.7):
    return [
        *((ops.DisplacedSqueezed(alpha, mode, r, 2 * mode), mode) for mode in range(modes)),
        (ops.Interferometer(stats.unitary_group.rvs(modes, random_state=0)), *range(modes)),
        *((ops.LossChannel(eta), mode) for mode in range(modes)),
    ]


def moments(modes, commands):
    mean, covariance = sl.Circuit(program_of(modes, *commands)).moments()
    return 2 * mean, 4 * covariance


def probabilities(modes, commands, cutoff):
    rho = density_matrix(*moments(modes, commands), cutoff=cutoff)
    return np.einsum(rho, np.repeat(range(modes), 2).tolist(), list(range(modes))).real


def assert_chi_square(counts, chances):
    """Rare patterns, and those beyond the table, are pooled."""
    observed = np.zeros(chances.shape)
    np.add.at(observed, tuple(counts[(counts < chances.shape).all(1)].astype(int).T), 1)
    often = chances * len(counts) > 10
    observed, expected = observed[often], chances[often] * len(counts)
    if (rest := len(counts) - expected.sum()) > 1e-6:
        observed, expected = np.append(observed, len(counts) - observed.sum()), np.append(expected, rest)
    assert stats.chisquare(observed, expected).pvalue > 1e-3


def sample(modes, *commands, shots=20_000):
    return sl.Circuit(program_of(modes, *commands)).sample(shots=shots, rng=0)


def test_counts_follow_the_exact_distribution_with_loss_and_displacement(hbar):
    commands = light(3, 0.6)
    program = program_of(3, *commands, (ops.MeasureFock(), 2, 0), (ops.MeasureFock(), 1))
    first, again = (sf.Engine(sl.FastGaussian(0)).run(program, shots=30_000).samples for _ in range(2))
    assert first.dtype == int
    assert np.array_equal(first, again)
    assert_chi_square(first, probabilities(3, commands, 6))


@pytest.mark.parametrize(("r", "alpha"), [(0.6, 0.4), (1.7, 0.9)])
def test_clicks_follow_the_exact_distribution(r, alpha):
    mean, covariance = moments(3, commands := light(3, r, alpha, 0.95))
    chances = np.ones((2, 2, 2))
    for pattern in list(itertools.product((0, 1), repeat=3))[:-1]:  # first, that the modes marked 0 are dark
        rows = np.flatnonzero(np.tile(pattern, 2) == 0)
        spread = covariance[np.ix_(rows, rows)] + np.eye(len(rows))
        chances[pattern] = stats.multivariate_normal.pdf(mean[rows], cov=spread) * (4 * np.pi) ** (
            len(rows) / 2
        )
    for axis in range(3):
        chances = np.diff(chances, axis=axis, prepend=0)
    assert_chi_square(sample(3, *commands, (ops.MeasureThreshold(), 0, 1, 2)), chances)


@pytest.mark.parametrize(
    ("modes", "r", "alpha", "shots"), [(2, 1.0, 9.0, 1500), (2, 0.0, 1e4, 4000), (2, 1.8, 0, 1500)]
)
def test_bright_light_is_not_truncated(modes, r, alpha, shots):
    mean, covariance = moments(modes, commands := light(modes, r, alpha, 0.95))
    counts = sample(modes, *commands, (ops.MeasureFock(), *range(modes)), shots=shots)
    centred = counts - photon_number_mean_vector(mean, covariance)
    products = centred[:, :, None] * centred[:, None] - photon_number_covmat(mean, covariance)
    for errors in centred, products:
        assert (np.abs(errors.mean(0)) < 5 * errors.std(0) / np.sqrt(shots)).all()


def test_thermal_light_has_no_limit():
    modes = range(40)
    spread = [(ops.Thermal(4e6), 0), (ops.Interferometer(np.fft.fft(np.eye(40), norm="ortho")), *modes)]
    counts = sample(40, *spread, (ops.MeasureFock(), *modes), shots=2000)
    assert stats.kstest(counts[:, 7], "expon", [0, 1e5]).pvalue > 1e-3
    assert_normal(counts[:, 0] - counts[:, 1], 0, counts.mean(1) * 2)


def test_the_walruss_hafnians_draw_the_same_counts(rng):
    unitary, chances = stats.unitary_group.rvs(4, random_state=0), rng.random(30)
    pairs, loops = 0.3 * unitary @ unitary.T, rng.normal(size=(30, 4)) + 1j * rng.normal(size=(30, 4))
    counts = rng.integers(3, size=(30, 4))
    counting._count_next(pairs, loops / 2, counts, 3, chances)
    for shot, found, chance in zip(loops / 2, counts, chances, strict=True):
        assert counting._by_hafnian(pairs, shot, found[:3], chance, np.ones(4)) == found[3]


def test_too_many_entangled_photons_are_refused():
    with pytest.raises(ValueError, match="too many to count exactly"):
        sample(12, *light(12, 2.0), (ops.MeasureFock(), *range(12)), shots=1)


def test_counts_are_correlated_with_quadratures():
    x, count = sample(2, (ops.S2gate(0.6), 0, 1), (ops.MeasureFock(), 1), (ops.MeasureX, 0)).T
    assert_normal(x[count == 0], 0, 0.25)
    assert stats.kstest(4 * x[count == 1] ** 2, "chi2", [3]).pvalue > 1e-3


def test_a_selected_count_heralds_a_photon():
    x, count = sample(
        2, (ops.S2gate(0.4), 0, 1), (ops.MeasureFock(select=1), 1), (ops.MeasureX, 0), shots=3000
    ).T
    assert (count == 1).all()
    assert stats.kstest(4 * x**2, "chi2", [3]).pvalue > 1e-3


def test_counts_and_quadratures_feed_forward_into_each_other():
    program = sf.Program(3)
    with program.context as q:
        ops.S2gate(0.4) | (q[0], q[1])
        ops.MeasureThreshold() | q[0]
        ops.Dgate(5 * q[0].par) | q[1]
        ops.MeasureX | q[1]
    click, x = sl.Circuit(program).sample(shots=5000, rng=0).T
    assert_chi_square(click[:, None], np.array([np.cosh(0.4) ** -2, np.tanh(0.4) ** 2]))
    assert_normal(x[click == 0], 0, 0.25)
    assert_normal(x[click == 1], 5, (3 + 2 * np.sinh(0.4) ** 2) / 4)

    program = sf.Program(2)
    with program.context as q:
        ops.MeasureX | q[0]
        ops.Dgate(5 + q[0].par ** 2) | q[1]
        ops.MeasureFock() | q[1]
    x, count = sl.Circuit(program).sample(shots=300, rng=0).T
    assert_normal(count, (5 + 4 * x**2) ** 2, (5 + 4 * x**2) ** 2)


def test_dark_counts_are_seeded_and_a_counted_mode_is_empty():
    counts = sample(1, (ops.Coherent(1.0), 0), (ops.MeasureFock(dark_counts=0.5), 0), (ops.MeasureFock(), 0))
    assert_chi_square(counts[:, :1], stats.poisson.pmf(range(8), 1.5))
    assert not counts[:, 1].any()


def test_counts_one_call_after_the_other_agree():
    backend, found = sl.FastGaussian(0), []
    for _ in range(40):
        backend.begin_circuit(2)
        backend.squeeze(0.7, 0, 0)
        backend.squeeze(-0.7, 0, 1)
        backend.beamsplitter(np.pi / 4, 0, 0, 1)
        found.append([backend.measure_fock([mode]).item() for mode in (0, 1)])
    first, second = np.transpose(found)
    assert first.any()
    assert (first == second).all()


def test_what_counts_cannot_give_is_said():
    program = program_of(2, (ops.S2gate(0.5), 0, 1), (ops.MeasureFock(), 0))
    state = sf.Engine(sl.FastGaussian(0)).run(program).state
    with pytest.warns(UserWarning, match="the state that reached the counters"):
        assert state.mean_photon(0)[0] == pytest.approx(np.sinh(0.5) ** 2)
    with pytest.raises(sl.BackendError, match="use sample"):
        sl.Circuit(program).moments()
    with pytest.raises(sl.BackendError, match="bias photon counts"):
        sl.Circuit(program, backend=sf.Engine("gaussian")).sample()
