import numpy as np
import pytest
from numpy.testing import assert_allclose

import slaen_sf as sl
from slaen_sf import plot


@pytest.mark.parametrize("sensors", [1, 30])
def test_the_circuit_shows_every_gate_in_its_own_place(sensors):
    program = sl.SensorNetwork(transmissivity=0.9).program(np.ones(sensors), np.zeros(sensors))
    ax = plot.circuit(program)
    assert len({tuple(line.get_xydata().ravel()) for line in ax.lines}) == len(program)
    assert {"loss", "homodyne"} < {text.get_text() for text in ax.get_legend().get_texts()}


@pytest.mark.parametrize("sensors", [1, 2, 5])
def test_the_noise_band_is_two_sigma_wide(sensors):
    X, y, _ = sl.datasets.hyperplane(sensors, 100, rng=0)
    svm, (figure, ax) = sl.SensorSVM(shots=2000).fit(X, np.where(y > 0, "$a_$", "b")), plot.figure()
    assert plot.decision_boundary(svm, X, np.where(y > 0, "$a_$", "b"), ax) is ax
    corners = ax.patches[0].get_xy()
    assert np.linalg.norm(corners[1] - corners[2]) == pytest.approx(
        2 * np.sqrt(sl.SensorNetwork().variance([1]))
    )
    figure.canvas.draw()


def test_an_ellipse_is_in_amplitude_units(hbar):
    outline = (
        plot.phase_space({"squeezed": sl.GaussianState(1 + 2j, squeezing=np.log(2))}).lines[0].get_xydata()
    )
    assert_allclose([outline.min(0), outline.max(0)], [[0.5, 0], [1.5, 4]], atol=1e-3)


def test_the_histogram_counts_outliers_apart():
    ax = plot.histogram([0, 0.1, 0.2, 9, np.inf], [False, False, False, True, True])
    assert [patch.get_data().values.sum() for patch in ax.patches] == [3, 1]


def test_a_probe_keeps_its_colour():
    X, y, normal = sl.datasets.hyperplane(3, 50, rng=0)
    ax = plot.error_against_photons(
        sl.studies.error_against_photons(sl.SensorNetwork(), [1, 10], normal, X, y)
    )
    assert [line.get_color() for line in ax.lines] == [
        plot.COLOURS[p] for p in ("entangled", "separable", "vacuum", "separable")
    ]
    assert ax.get_xlabel()
    assert ax.get_ylabel()
