"""Photon counts and clicks, against The Walrus's exact probabilities."""

from functools import cache

import numpy as np
import pytest
from helpers import assert_normal
from numpy.testing import assert_allclose
from programs import program_of
from scipy import stats
from scipy.special import factorial
from thewalrus.quantum import density_matrix, photon_number_covmat, photon_number_mean_vector

import slaen_sf as sl
from slaen_sf.photons import amplitudes, counting, hafnians

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import par_funcs as pf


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


def click_chances(modes, commands):
    (mean, covariance), chances = moments(modes, commands), np.ones((2,) * modes)
    for pattern in list(np.ndindex(chances.shape))[:-1]:  # first, that the modes marked 0 are dark
        rows = np.flatnonzero(np.tile(pattern, 2) == 0)
        density = stats.multivariate_normal.pdf(
            mean[rows], cov=covariance[np.ix_(rows, rows)] + np.eye(len(rows))
        )
        chances[pattern] = density * (4 * np.pi) ** (len(rows) / 2)
    for axis in range(modes):
        chances = np.diff(chances, axis=axis, prepend=0)
    return chances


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
    commands = light(3, r, alpha, 0.95)
    assert_chi_square(sample(3, *commands, (ops.MeasureThreshold(), 0, 1, 2)), click_chances(3, commands))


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


@pytest.mark.parametrize("seed", range(3))
def test_hafnians_draw_the_same_counts_as_the_recurrence(seed, monkeypatch):
    """On the same random numbers. The bright mode is one that the hafnians hand back."""
    commands = [
        *light(5, 0.6, 0.3 * seed, 0.9),
        (ops.Dgate(12 * (seed == 2)), 0),
        (ops.MeasureFock(), *range(5)),
    ]
    by_recurrence = sample(5, *commands, shots=30)
    monkeypatch.setattr(counting, "_CHEAP_SLAB", 0)
    assert np.array_equal(sample(5, *commands, shots=30), by_recurrence)


def test_many_thinly_spread_photons_have_the_chances_of_a_product():
    """Without pairs between the earlier modes, each of their photons multiplies the state by g + b a+."""
    rng, lit = np.random.default_rng(0), 21
    loops, pairs = rng.normal(size=(lit + 1, 2)) @ [0.3, 0.3j], np.zeros((lit + 1, lit + 1), complex)
    pairs[lit, :lit] = pairs[:lit, lit] = rng.normal(size=(lit, 2)) @ [0.1, 0.1j]
    polynomial = np.poly(-loops[:lit] / pairs[lit, :lit])[::-1]
    factorials = factorial(np.arange(60))
    series = np.convolve(polynomial, loops[lit] ** np.arange(60) / factorials)[:60]
    expected, found = (
        np.abs(series) ** 2 * factorials,
        hafnians.weights(pairs, loops, np.ones(lit, int), 1e-13),
    )
    assert_allclose(found[:60] / found.sum(), expected / expected.sum(), atol=1e-9)


def test_too_many_entangled_photons_are_refused():
    with pytest.raises(ValueError, match="too many to count exactly"):
        sample(12, *light(12, 2.0), (ops.MeasureFock(), *range(12)), shots=1)


@pytest.mark.parametrize(
    ("light", "message"),
    [
        ([(ops.Sgate(np.arcsinh(9e5**0.5)), 0)], "900,000, over the limit of 100,000"),
        ([(ops.Sgate(0.1), 0), (ops.Dgate(9e5**0.5), 0)], "over the limit of 100,000"),
        ([(ops.Sgate(8.0), 0), (ops.LossChannel(0.5), 0)], "over the limit of 100,000"),
        ([(ops.S2gate(np.arcsinh(200.0)), 0, 1)], "too many to count exactly"),
        ([(ops.S2gate(0.1), 0, 1), (ops.Dgate(25), 0), (ops.Dgate(300), 1)], "too many to count exactly"),
    ],
)
def test_light_that_is_too_bright_is_refused_before_any_count(light, message, monkeypatch):
    monkeypatch.delattr(amplitudes, "draw_counts")
    with pytest.raises(ValueError, match=message):
        sample(2, *light, (ops.MeasureFock(), 0, 1), shots=1000)


def test_a_squeezed_beam_just_within_the_limit_is_counted():
    r, alpha = 0.5, 310.0
    counts = sample(1, (ops.Sgate(r), 0), (ops.Dgate(alpha), 0), (ops.MeasureFock(), 0), shots=200)[:, 0]
    assert_normal(counts, alpha**2 + np.sinh(r) ** 2, alpha**2 * np.exp(-2 * r) + np.sinh(2 * r) ** 2 / 2)


def slow_chances(a, b, before, cutoff):
    """Of the last mode's count in exp(a+ . A a+ / 2 + b . a+) on the vacuum, by the textbook's recurrence."""

    def without(counts, mode):
        return tuple(count - (other == mode) for other, count in enumerate(counts))

    @cache
    def amplitude(counts):
        if not any(counts):
            return 1
        i = int(np.argmax(counts))
        fewer = without(counts, i)
        pairs = sum(a[i, j] * np.sqrt(n) * amplitude(without(fewer, j)) for j, n in enumerate(fewer) if n)
        return (b[i] * amplitude(fewer) + pairs) / np.sqrt(counts[i])

    chances = np.abs([amplitude((*before, n)) for n in range(cutoff)]) ** 2
    return chances / chances.sum()


@pytest.mark.parametrize("before", [(0, 0, 0), (2, 0, 1), (1, 1, 1), (12, 0, 14)])
def test_the_kernel_and_the_hafnian_have_the_chances_of_the_slow_recurrence(before, rng):
    a = rng.normal(size=(4, 4, 2)) @ [0.06, 0.06j]
    a += a.T.copy()
    b = rng.normal(size=(4, 2)) @ [0.8, 0.8j]
    chances = slow_chances(a, b, before, 60)
    likely = np.flatnonzero(chances > 1e-7)
    # Just inside both ends of each count's share of the uniform numbers.
    uniform = np.append(chances.cumsum()[likely] - 1e-9, (chances.cumsum() - chances)[likely] + 1e-9)
    counts = np.tile([*before, 0], (len(uniform), 1))
    amplitudes.draw_counts(
        a[None], np.tile(b, (len(uniform), 1)), counts, 3, uniform, amplitudes.LARGEST_SLAB
    )
    assert np.array_equal(counts[:, 3], np.tile(likely, 2))
    if sum(before) < 5:
        weights = hafnians.weights(a, b, np.array(before), 1e-13)
        assert_allclose(weights[:60] / weights.sum(), chances, atol=1e-12)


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
    x, count = sl.Circuit(program).sample(shots=3000, rng=0).T
    assert_normal(count, (5 + 4 * x**2) ** 2, (5 + 4 * x**2) ** 2)


@pytest.mark.parametrize(("counter", "r"), [(ops.MeasureFock(), 0.8), (ops.MeasureThreshold(), 2.2)])
def test_each_shot_is_counted_in_the_state_that_its_outcome_chose(counter, r):
    program = sf.Program(3)
    with program.context as q:
        ops.MeasureX | q[0]
        ops.S2gate(r, 1) | q[1:]
        ops.Dgate(0.3) | q[1]
        ops.Rgate(1 + pf.sign(q[0].par)) | q[2]
        ops.BSgate() | q[1:]
        ops.LossChannel(0.7 + 0.25 * pf.sign(q[0].par)) | q[2]
        counter | q[1:]
    shots = sl.Circuit(program).sample(shots=6000, rng=0)
    for sign in -1, 1:
        fixed = [
            (ops.S2gate(r, 1), 0, 1),
            (ops.Dgate(0.3), 0),
            (ops.Rgate(1 + sign), 1),
            (ops.BSgate(), 0, 1),
        ]
        fixed.append((ops.LossChannel(0.7 + 0.25 * sign), 1))
        chances = probabilities(2, fixed, 6) if r < 1 else click_chances(2, fixed)
        assert_chi_square(shots[sign * shots[:, 0] > 0, 1:], chances)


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
