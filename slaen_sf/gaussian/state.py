"""A whole Gaussian state, carried forwards through gates and conditioned on outcomes."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.normals import standard_normal
from slaen_sf.gaussian.schedule import ACT, ENTER, mix, schedule
from slaen_sf.jit import kernel

OVERFLOW = "the state overflows: the squeezing or the displacements are too large"
_WIDE = 200
"""From this many rows on, a QR decomposition is worth avoiding."""


class State(NamedTuple):
    """Some rows, as `mean + factor @ z` for independent standard normals z.

    The square-root form keeps variances positive under any squeezing.
    """

    mean: Floats
    factor: Floats

    def sample(self, shots: int, rng: np.random.Generator) -> Floats:
        """(rows, shots)."""
        if len(self.mean) == 1:
            outcomes = standard_normal((1, shots), rng)
            outcomes *= math.sqrt(self.factor[0] @ self.factor[0])
        else:
            factor = triangular(self.factor)
            outcomes = factor @ standard_normal((factor.shape[1], shots), rng)
        outcomes += self.mean[:, None]
        return outcomes


NOTHING = State(np.zeros(0), np.zeros((0, 0)))


def propagate(table: np.ndarray, arguments: Floats, start: State, outcomes: Floats, rows: Indices) -> State:
    """The state of `rows` after the gates, given `outcomes`: one for each row, and NaN where it is unknown.

    The first rows begin in the state `start`, and all others as the vacuum.
    """
    held, columns = start.factor.shape
    plan = schedule(table, len(outcomes), held, np.flatnonzero(outcomes == outcomes), rows)
    width = 3 + columns + min(plan.sources, 3 * plan.height + 128)
    limits.enforce(
        "the size of the joint state",
        plan.height * width,
        limits.MAX_OUTCOMES,
        "use fewer modes or bins, or take the shots of a TDMProgram from Circuit.sample",
    )
    # Column 0 is the mean. Each noise opens a further column, until they are folded into fewer.
    storage = np.zeros((plan.height, width))
    storage[:held, 0], storage[:held, 1 : 1 + columns] = start.mean, start.factor
    done, used = 0, 1 + columns
    while True:
        done, used = _walk(
            table, arguments, plan.events, plan.places, plan.kept, outcomes, storage, done, used
        )
        if done == len(plan.events):
            break
        folded = triangular(storage[:, 1:used])
        used = 1 + folded.shape[1]
        storage[:, 1:used], storage[:, used:] = folded, 0
    final = storage[plan.places[rows], :used]
    if not np.isfinite(final).all():
        raise ValueError(OVERFLOW)
    return State(final[:, 0], final[:, 1:])


def triangular(factor: Floats) -> Floats:
    """A lower triangular factor of the same covariance, with no more columns than rows."""
    if len(factor) >= _WIDE:
        covariance = factor @ factor.T
        lit = np.flatnonzero(variances := covariance.diagonal())
        with suppress(np.linalg.LinAlgError):
            root = np.linalg.cholesky(covariance[np.ix_(lit, lit)])
            if (root.diagonal() ** 2 > 1e-4 * variances[lit]).all():  # squaring has cost few digits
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
    """Goes on until the columns run out. Returns the events done and the columns used."""
    while done < len(events) and used + 2 <= storage.shape[1]:
        event, index = events[done, 0], np.intp(events[done, 1])
        done += 1
        if event == ACT:
            gate = table[index]
            u, v = places[gate["u"]], places[gate["v"]]
            action = gates.maths(np, gate["kind"], arguments[index])[0]
            mix(storage, gate["kind"], u, v, action, 0, used)
            storage[u, 0] += action[gates.SHIFT_U]
            noises = action[gates.NOISE_U], action[gates.NOISE_V]
        else:
            u, v = places[2 * index], places[2 * index + 1]
            noises = (gates.VACUUM_VARIANCE, gates.VACUUM_VARIANCE) if event == ENTER else (0.0, 0.0)
        for side in range(2):
            place = v if side else u
            if noises[side] > 0:
                storage[place, used] = math.sqrt(noises[side])
                used += 1
            if event > ACT:
                if not math.isnan(outcomes[2 * index + side]):
                    _condition(storage, place, outcomes[2 * index + side], used)
                if not kept[index]:
                    for b in range(used):
                        storage[place, b] = 0
    return done, used


@kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _condition(storage: Floats, place: int, outcome: float, used: int) -> None:
    known, variance = storage[place, 1:used], 0.0
    for b in range(used - 1):
        variance += known[b] * known[b]
    surprise = outcome - storage[place, 0]
    for other in range(len(storage)):
        row, shared = storage[other, 1:used], 0.0
        for b in range(used - 1):
            shared += row[b] * known[b]
        if other != place and shared != 0:
            slope = shared / variance
            storage[other, 0] += slope * surprise
            for b in range(used - 1):
                row[b] -= slope * known[b]
    storage[place, 0] = outcome
    for b in range(used - 1):
        known[b] = 0
