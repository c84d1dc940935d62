import numpy as np
import pytest
from records import filtered

from slaen_sf.robust.correlation import long_run_variance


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
