"""A whole Gaussian state, carried forwards through gates and conditioned on outcomes.

The state is kept as a square root of its covariance, as in a square-root Kalman filter. A variance is then a
sum of squares, and stays positive under any squeezing.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates, sampling
from slaen_sf.gaussian.schedule import Event, mix, schedule
from slaen_sf.jit import kernel

OVERFLOW = "the state overflows: the squeezing or the displacements are too large"
_MANY_ROWS = 200
"""From this many rows on, a Cholesky decomposition saves enough time over QR to be tried first."""
_SAFE_PIVOT = 1e-4
"""If each row keeps this share of its variance given the earlier ones, Cholesky has lost at most 4 digits."""
_COLUMNS_PER_ROW, _SPARE_COLUMNS = 3, 128
"""The room for new noises. With less, too much of the time goes into folding them together."""


class FactoredState(NamedTuple):
    """The normal distribution of some rows, as `mean + factor @ z` for independent standard normals z."""

    mean: Floats
    """(rows,)."""
    factor: Floats
    """(rows, noises)."""

    def sample(self, shots: int, rng: np.random.Generator) -> Floats:
        """Values of the rows, as (rows, shots)."""
        if len(self.mean) == 1:
            variance = self.factor @ self.factor.T
            return sampling.draw_with_covariance(self.mean[None], variance[None], shots, rng)[0].T
        return sampling.draw(self.mean[None], triangular(self.factor)[None], shots, rng)[0].T


NO_ROWS = FactoredState(np.zeros(0), np.zeros((0, 0)))


def propagate(
    table: np.ndarray, arguments: Floats, start: FactoredState, outcomes: Floats, rows: Indices
) -> FactoredState:
    """The state of `rows` after the gates of `table`, which have these `arguments`.

    Args:
        start: the state in which the first rows begin. All others begin as the vacuum.
        outcomes: for every row, the final value that the state is conditioned on, or NaN.
    """
    held, n_noises = start.factor.shape
    plan = schedule(table, len(outcomes), held, np.flatnonzero(~np.isnan(outcomes)), rows)
    # Column 0 is the mean. Each noise opens a further column, and an event may open two.
    used = 1 + n_noises
    width = used + 2 + min(plan.sources, _COLUMNS_PER_ROW * plan.height + _SPARE_COLUMNS)
    limits.enforce(
        "the size of the joint state",
        plan.height * width,
        limits.MAX_OUTCOMES,
        "use fewer modes or bins, or take the shots of a TDMProgram from Circuit.sample",
    )
    storage = np.zeros((plan.height, width))
    storage[:held, 0] = start.mean
    storage[:held, 1:used] = start.factor
    done = 0
    while True:
        done, used = _walk(
            table, arguments, plan.events, plan.places, plan.kept, outcomes, storage, done, used
        )
        if done == len(plan.events):
            break
        folded = triangular(storage[:, 1:used])
        used = 1 + folded.shape[1]
        storage[:, 1:used] = folded
        storage[:, used:] = 0
    final = storage[plan.places[rows], :used]
    if not np.isfinite(final).all():
        raise ValueError(OVERFLOW)
    return FactoredState(final[:, 0], final[:, 1:])


def triangular(factor: Floats) -> Floats:
    """A lower triangular factor of the same covariance, with no more columns than rows."""
    if len(factor) >= _MANY_ROWS:
        covariance = factor @ factor.T
        variances = covariance.diagonal()
        lit = np.flatnonzero(variances)
        with suppress(np.linalg.LinAlgError):
            root = np.linalg.cholesky(covariance[np.ix_(lit, lit)])
            if (root.diagonal() ** 2 > _SAFE_PIVOT * variances[lit]).all():
                covariance[np.ix_(lit, lit)] = root
                return covariance
    return np.transpose(np.linalg.qr(factor.T, mode="r"))


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _walk(
    table: np.ndarray,
    arguments: Floats,
    events: np.ndarray,
    places: Indices,
    kept: np.ndarray,
    outcomes: Floats,
    storage: Floats,
    done: int,
    used: int,
) -> tuple[int, int]:
    """Follows the events after `done` until the columns run out. Returns those done, and the columns used."""
    while done < len(events) and used + 2 <= storage.shape[1]:
        event, index = events[done, 0], np.intp(events[done, 1])
        done += 1
        if event == Event.ACT:
            gate = table[index]
            u, v = places[gate["u"]], places[gate["v"]]
            action = gates.maths(np, gate["kind"], arguments[index])[0]
            mix(storage, gate["kind"], u, v, action, 0, used)
            storage[u, 0] += action[gates.SHIFT_U]
            noises = action[gates.NOISE_U], action[gates.NOISE_V]
        else:
            u, v = places[2 * index], places[2 * index + 1]
            vacuum = gates.VACUUM_VARIANCE if event == Event.ENTER else 0.0
            noises = vacuum, vacuum
        for side in range(2):
            place = v if side else u
            if noises[side] > 0:
                storage[place, used] = math.sqrt(noises[side])
                used += 1
            if event == Event.LEAVE:
                outcome = outcomes[2 * index + side]
                if not math.isnan(outcome):
                    _condition(storage, place, outcome, used)
                if not kept[index]:
                    for j in range(used):
                        storage[place, j] = 0
    return done, used


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _condition(storage: Floats, place: int, outcome: float, used: int) -> None:
    """Fixes one row at `outcome`. Every other row keeps only the residual of its regression on that one."""
    known = storage[place, 1:used]
    variance = 0.0
    for j in range(used - 1):
        variance += known[j] * known[j]
    innovation = outcome - storage[place, 0]
    for other in range(len(storage)):
        row = storage[other, 1:used]
        covariance = 0.0
        for j in range(used - 1):
            covariance += row[j] * known[j]
        if other != place and covariance != 0:
            slope = covariance / variance
            storage[other, 0] += slope * innovation
            for j in range(used - 1):
                row[j] -= slope * known[j]
    storage[place, 0] = outcome
    for j in range(used - 1):
        known[j] = 0
