"""The cost at the end of a training, with a standard error that holds also under correlated noise.

The final readings come one after the other, so they miss any noise that is slower than they last. That shows
in *reference pairs*: two readings in a row, at one fixed theta, taken again and again through the second half
of the training. The scatter within the pairs is the fast noise, and that between them is all the noise.
"""

import math

import numpy as np
from scipy import special

from slaen_sf.arrays import Floats
from slaen_sf.optimize.function import Function
from slaen_sf.robust.correlation import long_run_variance

_BUDGET_PER_READING, _MOST_READINGS = 60, 100
_BUDGET_PER_PAIR, _FEWEST_PAIRS, _MOST_PAIRS = 70, 4, 30
"""The final readings take a sixtieth of the budget, and the pairs about 3%."""
_LEAST_BUDGET_FOR_PAIRS = 150
"""Below it, four pairs would take more than 5% from the training."""
_FALSE_ALARMS, _FALSE_ALARMS_IF_SUSPECT = 0.03, 0.2
"""The level of the test for slow noise, and that if the final readings are themselves correlated."""


class FinalReadings:
    """Holds back a part of a function's budget, and spends it on the result's cost and error bar.

    Args:
        spare: the evaluations that the trainer can do without, 1 at least.
    """

    def __init__(self, cost: Function, spare: int) -> None:
        self._cost = cost
        budget = cost.run.budget
        self._readings = min(1 + budget // _BUDGET_PER_READING, _MOST_READINGS, spare)
        pairs = min(max(budget // _BUDGET_PER_PAIR, _FEWEST_PAIRS), _MOST_PAIRS)
        if budget < _LEAST_BUDGET_FOR_PAIRS or self._readings + 2 * pairs > spare:
            pairs = 0
        cost.run.budget -= self._readings + 2 * pairs
        self._due = np.linspace(cost.run.budget / 2, cost.run.budget, pairs, endpoint=False).tolist()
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
        readings = np.array([self._cost(self._cost.theta) for _ in range(self._readings)])
        if len(readings) == 1:
            return readings[0], math.nan
        if not np.ptp(readings):
            return readings[0], 0.0
        return readings.mean(), _stderr(readings, np.array(self._pairs))


def _stderr(readings: Floats, pairs: Floats) -> float:
    """The standard error of the readings' mean: their own, unless an F test finds slow noise in the pairs.

    With the noise's whole variance V, and its variance F from one reading to the next, neighbours correlate
    by rho = 1 - F / V. The mean of n readings then has the larger of two variances:

        V / n * (1 + 2 * sum over k < n of (1 - k / n) * rho^k)    for an autoregression of order 1
        V - (the variance among those n)                           for any noise, but less precisely
    """
    own = long_run_variance(readings)
    n = len(readings)
    count = len(pairs)
    if count < 2:
        return own.stderr
    fast = (np.sum(np.diff(pairs) ** 2) + np.sum(np.diff(readings) ** 2)) / 2 / (count + n - 1)
    fast_freedom = count + 2 * (n - 1) / 3  # successive differences overlap
    between = 2 * pairs.mean(1).var(ddof=1)
    chance = special.fdtrc(count - 1, fast_freedom, between / fast)
    if chance > (_FALSE_ALARMS if own.autocorrelation_time == 1 else _FALSE_ALARMS_IF_SUSPECT):
        return own.stderr

    whole = (between + fast) / 2
    lags = np.arange(1, n)
    correlations = max(1 - fast / whole, 0) ** lags
    autoregressive = whole / n * (1 + 2 * np.sum((1 - lags / n) * correlations))
    variance = max(autoregressive, whole - readings.var())
    student = special.stdtrit(count - 1, 0.975) / special.ndtri(0.975)
    return float(student * math.sqrt(variance))
