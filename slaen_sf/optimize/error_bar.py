"""The cost at the end of a training, with a standard error that holds also under correlated noise.

The final readings come one after the other, so they miss any noise that is slower than they last. That shows
in *reference pairs*: two readings in a row, at one fixed theta, taken again and again through most
of the training. The scatter within the pairs is the fast noise, and that between them is all the noise.
"""

import math

import numpy as np
from scipy import special

from slaen_sf.arrays import Floats
from slaen_sf.optimize.function import Function
from slaen_sf.robust.correlation import long_run_variance, student_widening

_BUDGET_PER_READING, _FEWEST_READINGS, _MOST_READINGS = 60, 3, 100
_BUDGET_PER_PAIR, _FEWEST_PAIRS, _MOST_PAIRS = 70, 4, 30
"""The final readings take a sixtieth of the budget, and the pairs about 3%."""
_LEAST_BUDGET_FOR_PAIRS = 100
"""Below it, four pairs would take more than 8% from the training."""
_FIRST_PAIR = 0.25
"""The share of the budget after which the pairs begin. Earlier, the cost's noise may be of another size."""
_MOST_FALSE_ALARMS, _FALSE_ALARMS_TIMES_READINGS = 0.35, 2.5
"""The level of the test for slow noise is 2.5 / n, as a false alarm undoes the averaging of n readings."""
_FEWEST_INDEPENDENT = 3
"""The pairs count as so many at least, however much they correlate."""
_LOWEST_BY_CHANCE, _LOWER_BY_CHANCE = 6.0, 3.0
"""How many standard deviations of the noise may explain: for the lowest of all readings, and a fresh one."""


class FinalReadings:
    """Holds back a part of a function's budget, and spends it on the result's cost and error bar.

    Args:
        spare: the evaluations that the trainer can do without, 1 at least.
    """

    def __init__(self, cost: Function, spare: int) -> None:
        self._cost = cost
        budget = cost.run.budget
        self._readings = min(max(1 + budget // _BUDGET_PER_READING, _FEWEST_READINGS), _MOST_READINGS, spare)
        pairs = min(max(budget // _BUDGET_PER_PAIR, _FEWEST_PAIRS), _MOST_PAIRS)
        if budget < _LEAST_BUDGET_FOR_PAIRS or self._readings + 2 * pairs > spare:
            pairs = 0
        cost.run.budget -= self._readings + 2 * pairs
        self._due = np.linspace(
            _FIRST_PAIR * cost.run.budget, cost.run.budget, pairs, endpoint=False
        ).tolist()
        self._pairs: list[tuple[float, float]] = []
        self._reference: Floats | None = None
        cost.after_checkpoint = self._read_pair

    def _read_pair(self) -> None:
        cost = self._cost
        if not self._due or cost.spent < self._due[0]:
            return
        del self._due[0]
        if self._reference is None:
            self._reference = cost.theta * cost.space.scale  # in the user's units, as the scales may change
        theta = self._reference / cost.space.scale
        cost.run.budget += 2
        self._pairs.append((cost(theta), cost(theta)))

    def mean_and_stderr(self) -> tuple[float, float]:
        """Read the cost at the published theta. One reading has no standard error."""
        cost = self._cost
        last = cost.spent + self._readings
        first = self._fall_back(cost(cost.theta)) if self._readings > 1 else cost(cost.theta)
        readings = np.array([first] + [cost(cost.theta) for _ in range(last - cost.spent)])
        if len(readings) == 1:
            return first, 0.0 if cost.noise == 0 else math.nan
        if not np.ptp(readings):
            return first, 0.0
        return readings.mean(), _stderr(readings, np.array(self._pairs))

    def _fall_back(self, reading: float) -> float:
        """Publish the place of the lowest reading, if the training has ended clearly above it.

        So no result is worse than the start. Takes a reading at the published theta, and returns one.
        """
        cost = self._cost
        if not reading - cost.lowest.cost > _LOWEST_BY_CHANCE * cost.noise:
            return reading
        theta = cost.lowest.point / cost.space.scale
        again = cost(theta)
        if reading - again <= _LOWER_BY_CHANCE * cost.noise:
            return reading
        cost.publish(theta)
        return again


def _stderr(readings: Floats, pairs: Floats) -> float:
    """The standard error of the readings' mean: their own, unless an F test finds slow noise in the pairs.

    With the noise's whole variance V, and its variance F from one reading to the next, neighbours correlate
    by rho = 1 - F / V. The mean of n readings then has the larger of two variances:

        V / n * (1 + 2 * sum over k < n of (1 - k / n) * rho^k)    for an autoregression of order 1
        V - (the variance among those n)                           for any noise, but less precisely
    """
    own = long_run_variance(readings).stderr
    n = len(readings)
    count = len(pairs)
    if count < _FEWEST_INDEPENDENT:
        return own
    fast = (np.sum(np.diff(pairs) ** 2) + np.sum(np.diff(readings) ** 2)) / 2 / (count + n - 1)
    fast_freedom = count + 2 * (n - 1) / 3  # successive differences overlap
    means = pairs.mean(1)
    in_pairs = max(fast, np.mean(np.diff(pairs) ** 2) / 2)  # a cost that was higher there may be noisier
    chance = special.fdtrc(count - 1, fast_freedom, 2 * means.var(ddof=1) / in_pairs)
    if chance > min(_FALSE_ALARMS_TIMES_READINGS / n, _MOST_FALSE_ALARMS):
        return own

    independent = _effective_count(means)
    whole = means.var() * independent / (independent - 1) + fast / 2
    lags = np.arange(1, n)
    correlations = max(1 - fast / whole, 0) ** lags
    autoregressive = whole / n * (1 + 2 * np.sum((1 - lags / n) * correlations))
    variance = max(autoregressive, whole - readings.var())
    return max(student_widening(independent - 1) * math.sqrt(variance), own)


def _effective_count(series: Floats) -> float:
    """N (1 - r) / (1 + r): as how many independent values N count, whose neighbours correlate by r."""
    deviations = series - series.mean()
    bias = -1 / len(series)  # of r, through the mean that was taken off
    r = max(float(deviations[1:] @ deviations[:-1] / (deviations @ deviations)) - bias, 0)
    return max(len(series) * (1 - r) / (1 + r), _FEWEST_INDEPENDENT)
