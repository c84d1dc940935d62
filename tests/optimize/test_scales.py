"""No trainer may depend on a dial's unit or offset."""

import math
from itertools import islice

import numpy as np
import pytest
from helpers import tf
from numpy.testing import assert_allclose

import slaen_sf as sl
from slaen_sf.optimize.spsa_gains import orthogonal_signs

MEASURED = [sl.SPSA(), sl.MeasuredGradient()]
UNITS = [(1e-9, 0), (1e-4, 0), (0.1, 0), (10, 0), (1e4, 0), (1e9, 0), (1, 1000)]


def fringes(x):
    """Its least value is 0, as for the other costs. The last dial is flat."""
    return 2 - np.cos(x[0] - 0.7) - np.cos(x[1] + 0.4)


def bowl(x):
    """From 0, the first dial is at its own best."""
    return (x[0] - x[2]) ** 2 + 3 * (x[1] + 0.5) ** 2 + (x[2] - 1) ** 2


def peak(x):
    return 2 + np.cos(x[0]) + np.cos(x[1])


@pytest.mark.parametrize("trainer", MEASURED)
@pytest.mark.parametrize("cost", [fringes, bowl, peak])
@pytest.mark.parametrize(("unit", "offset"), UNITS)
def test_a_measured_cost_ends_at_its_least_in_any_unit(trainer, cost, unit, offset):
    rng = np.random.default_rng(0)

    def natural(values):
        return (values - [offset, 0, 0]) / [unit, 1, 1]

    def measured(values):
        return cost(natural(values)) + 0.01 * rng.standard_normal()

    runs = [sl.minimize(measured, [offset, 0, 0], trainer, evaluations=800, random_state=s) for s in range(3)]
    ends = [cost(natural(found.values)) for found in runs]
    assert np.median(ends) < 3e-3  # in a unit of 1, one run in 60 ends near this
    assert max(ends) < 0.01  # the noise of one reading. A dial whose scale is missed leaves 0.2 or more.


@pytest.mark.parametrize("trainer", MEASURED)
@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_one_dial_among_many_is_found_from_a_start_of_0(trainer, unit):
    units, best = np.append(unit, np.ones(11)), np.linspace(0.7, -1, 12)
    found = sl.minimize(
        lambda v: np.sum(1 - np.cos(v / units - best)),
        np.zeros(12),
        trainer,
        evaluations=2400,
        random_state=0,
    )
    assert found.cost < 1e-4
    assert 1 / 8 <= found.scales[0] / unit <= 8


@pytest.mark.parametrize("trainer", MEASURED)
def test_a_fine_dial_ends_on_the_fringe_where_it_began(trainer):
    found = sl.minimize(lambda v: 1 - np.cos(v / 1e-6 - 0.7), 1e-7, trainer, evaluations=100, random_state=0)
    assert found.values == pytest.approx(7e-7, rel=1e-3)


@pytest.mark.parametrize("size", [3, 70])
@pytest.mark.parametrize(("unit", "offset"), UNITS)
def test_a_given_gradient_converges_in_any_unit(size, unit, offset):
    units, offsets = np.append(unit, np.ones(size - 1)), np.append(offset, np.zeros(size - 1))

    def cost(values):
        angles = np.diff((values - offsets) / units, append=0) - 0.7
        return np.sum(1 - np.cos(angles)), -np.diff(np.sin(angles), prepend=0) / units

    found = sl.minimize(cost, offsets, jac=True, random_state=0)
    assert found.status == "converged"
    assert found.cost < 1e-10


def test_tensorflows_gradient_converges_in_unlike_units():
    units, offsets = np.array([1e-9, 1e9, 1]), np.array([0, 0, 1550.1])
    found = sl.minimize(
        lambda v: tf.reduce_sum(1 - tf.cos((v - offsets) / units - 0.3)),
        offsets,
        sl.Gradient(),
        random_state=0,
    )
    assert found.status == "converged"
    assert found.cost < 1e-12


def test_given_gains_act_on_the_nominal_scales():
    found = sl.minimize(
        bowl, [100, 0, 0.1], sl.SPSA(c=0.1), bounds=[(0, 200), (-9, 9), (0, 0.5)], evaluations=99
    )
    assert_allclose(found.scales, [8, 1, 0.25])


def test_a_survey_turns_back_where_the_cost_fails_but_hides_no_other_failure():
    def fails_far_out(x):
        return fringes(x) if abs(x[2]) < 100 else np.nan

    assert sl.minimize(fails_far_out, np.zeros(3), evaluations=500, random_state=0).cost < 1e-6
    calls = iter(range(500))
    with pytest.raises(ValueError, match="finite number, got nan"):
        sl.minimize(lambda x: np.nan if next(calls) == 5 else fringes(x), np.zeros(3), evaluations=500)


def test_too_many_dials_for_a_measured_gradient_are_refused_before_any_evaluation():
    with pytest.raises(
        ValueError, match="MeasuredGradient is 30,000, over the limit of 4,000: train by SPSA"
    ):
        sl.minimize(pytest.fail, np.zeros(30_000), sl.MeasuredGradient())


@pytest.mark.parametrize("trainer", MEASURED)
@pytest.mark.parametrize("evaluations", [24, 60])
def test_a_budget_too_small_for_a_survey_ends_no_worse_than_the_start(trainer, evaluations):
    units = 10.0 ** np.arange(-8, 8, 2)

    def cost(values):
        return np.sum(1 - np.cos(values / units - 0.7))

    for seed in range(3):
        found = sl.minimize(cost, np.zeros(8), trainer, evaluations=evaluations, random_state=seed)
        assert found.cost == cost(found.values) <= cost(np.zeros(8))


@pytest.mark.parametrize("trainer", MEASURED)
@pytest.mark.parametrize(("units", "offset"), [([10, 1], 0), ([1e-6, 1e4], 1e6)])
def test_neither_a_factor_of_ten_nor_an_offset_of_the_cost_hides_a_scale(trainer, units, offset):
    for seed in range(6):
        found = sl.minimize(
            lambda v: offset + fringes(v / units), np.zeros(2), trainer, evaluations=400, random_state=seed
        )
        assert fringes(found.values / units) < 1e-7


@pytest.mark.parametrize("trainer", MEASURED)
@pytest.mark.parametrize(
    ("cost", "size"), [(lambda x: (x[0] * x[1] - 1) ** 2, 2), (lambda x: np.sum(1 + np.cos(x)), 8)]
)
def test_a_saddle_or_a_maximum_is_left(trainer, cost, size):
    assert sl.minimize(cost, np.zeros(size), trainer, evaluations=800, random_state=0).cost < 1e-4


@pytest.mark.parametrize("trainer", [*MEASURED, sl.Gradient()])
@pytest.mark.parametrize(("unit", "start"), [(1, 3), (1, 0.05), (1e-9, 3)])
def test_a_training_turns_back_from_where_the_cost_raises(trainer, unit, start):
    def cost(values):
        x, y = values / [unit, 1]
        return x - math.log(x) - 1 + (y - 1) ** 2, np.array([(1 - 1 / x) / unit, 2 * (y - 1)])

    for evaluations, reached in (60, 2), (600, 1e-3):
        found = sl.minimize(
            cost, [start * unit, 0], trainer, evaluations=evaluations, jac=True, random_state=0
        )
        assert found.cost < reached
        assert found.evaluations <= evaluations


def test_a_minimum_at_the_edge_of_the_costs_range_asks_for_bounds():
    with pytest.raises(ValueError, match="give bounds"):
        sl.minimize(lambda x: math.sqrt(x) if x >= 0 else math.nan, 0.5, random_state=0)


@pytest.mark.parametrize("size", [1, 6, 40])
def test_a_cycle_of_spsas_signs_weighs_all_directions_alike(size):
    cycle = 2 ** math.ceil(math.log2(size))
    signs = np.array(list(islice(orthogonal_signs(size, np.random.default_rng(0)), cycle)))
    assert_allclose(signs.T @ signs, cycle * np.eye(size))
