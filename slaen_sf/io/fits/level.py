"""A noise power in dB with its error, and one such level against shot noise."""

import math
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.robust import correlation
from slaen_sf.robust.iteration import MAD_PER_SIGMA

OUTLYING = 4.0
"""Standard deviations that noise exceeds at one point in 16,000. What lies further out is a feature."""
TINY = 1e-9
"""A scale that keeps a computed trace, which has no noise, from dividing by zero."""


class Level(NamedTuple):
    """A power in dB, and its standard error."""

    db: float
    stderr: float


UNKNOWN = Level(math.nan, math.nan)
NO_POWER = Level(-math.inf, 0)


def against_shot_noise(level: Level, shot_noise: Level, dark_noise: Level) -> Level:
    """10 log10[(P - D) / (S - D)] for the powers P, S and D of these levels, whose errors are independent."""
    own_share = 1 - 10 ** ((dark_noise.db - level.db) / 10)
    shot_share = 1 - 10 ** ((dark_noise.db - shot_noise.db) / 10)
    if own_share <= 0 or shot_share <= 0:
        raise ValueError("dark noise must lie below the other traces")
    stderr = math.hypot(
        level.stderr / own_share,
        shot_noise.stderr / shot_share,
        dark_noise.stderr * (1 / own_share - 1 / shot_share),
    )
    return Level(level.db - shot_noise.db + 10 * math.log10(own_share / shot_share), stderr)


def madn(residuals: Floats) -> float:
    """The standard deviation of residuals around 0, from their median size, so that outliers do not count."""
    return float(np.median(np.abs(residuals)) / MAD_PER_SIGMA)


def winsorised(residuals: Floats) -> Floats:
    """The residuals with outliers moved in. Coarse digits may leave most of them at 0, and then all stay."""
    limit = OUTLYING * madn(residuals)
    return residuals.clip(-limit, limit) if limit > TINY else residuals


def winsorised_long_run_variance(residuals: Floats) -> float:
    """The variance that independent points would need for their mean to be as uncertain as that of these."""
    kept = winsorised(residuals)
    [time], _ = correlation.autocorrelation_time((kept - kept.mean())[None])
    return float(np.mean(kept**2) * time)
