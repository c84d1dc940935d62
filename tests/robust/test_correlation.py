import numpy as np
import pytest
from records import filtered

from slaen_sf.robust.correlation import long_run_variance, slow_wander


@pytest.mark.parametrize(
    ("lag_1", "length", "least"),
    [(0, 4, 0.92), (0, 50, 0.92), (0.95, 16, 0.72), (0.95, 32, 0.84), (0.95, 64, 0.89), (0.95, 400, 0.92)],
)
def test_the_interval_of_a_mean_covers(lag_1, length, least, rng):
    series = filtered(rng, lag_1, (1000, length))
    stderr = np.array([long_run_variance(row).stderr for row in series])
    covered = np.mean(np.abs(series.mean(1)) < 1.96 * stderr)
    assert least < covered < 0.985


@pytest.mark.parametrize("unit", [1e-100, 1, 1e100])
def test_the_long_run_variance_of_an_autoregression_in_any_unit(unit, rng):
    found = long_run_variance(unit * (1000 + filtered(rng, 0.8, 200_000)))
    assert found.autocorrelation_time == pytest.approx(9, rel=0.2)
    assert found.variance / unit**2 == pytest.approx(9, rel=0.2)


def test_a_steady_series_has_no_error_and_a_single_value_is_refused():
    assert long_run_variance(np.full(50, 2.0)).stderr == 0
    with pytest.raises(ValueError, match="2 values or more"):
        long_run_variance([1.0])


def test_a_slow_wander_is_found_where_neighbours_hardly_show_it(rng):
    white = rng.normal(size=(400, 4000))
    wander = 0.1 * filtered(rng, np.exp(-1 / 100), white.shape)  # its time is 1 + 0.01 * 200
    steady, wandering = (
        slow_wander(rows - rows.mean(1, keepdims=True)).time_if(2) for rows in (white, white + wander)
    )
    assert np.mean(steady > 1) < 0.1
    errors = (white + wander).mean(1) * np.sqrt(4000)
    assert 0.87 < np.mean(np.abs(errors) < 1.96 * np.sqrt(wandering)) < 0.99  # without the time, 74%
