"""Limited-memory BFGS within bounds (Nocedal, Math. Comp. 35, 773, 1980), as one step without branches.

Each step gets the cost at a trial point. If the cost has fallen, it moves there, and else the next trial is
nearer. The last few moves s_i, and the changes y_i of the gradient over them, are the rows of S and Y. They
give the inverse Hessian H in the compact form of Byrd, Nocedal and Schnabel (Math. Program. 63, 129, 1994):

    p = R^-1 S g
    r = gamma (g - Y^T p)
    H g = r + S^T R^-T (D p - Y r)

Here R_ij = s_i . y_j if move i came no later than move j and 0 otherwise, D is the diagonal of R, and
gamma = s . y / y . y for the latest move. This equals the two-loop recursion, but needs no loop.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats
from slaen_sf.optimize.loops import Algebra

MOST_IDLE = 16
"""Evaluations without progress, after which the search has stalled. They can shorten a trial by 1e16."""
_PROGRESS = 1e-11
"""A smaller relative fall of the cost is no progress."""
_MEMORY = 10
"""The moves that are remembered."""
_FIRST_RADIUS = 0.5
"""The length of the first trial, as theta varies by about 1."""
_ARMIJO = 1e-4
"""The share of the fall that the slope promises, which a trial must achieve."""
_LEAST_COSINE = 1e-10
"""Between s and y. A move with less shows no upward curvature, and is not remembered."""
_LEAST_SHRINK, _MOST_SHRINK = 0.5, 0.1
"""The factors between which a trial that failed is shortened."""
_GROWTH = 3
"""The most by which a trial is longer than the move before it."""
_ENDLESS, _TINY = 1e100, 1e-300
"""Stand in for infinity and 0, where those would give NaN."""


class LBFGSState(NamedTuple):
    """The rows of S and Y are overwritten in turn.

    Attributes:
        theta, cost, gradient: at the lowest point so far.
        trial: where the cost is to be evaluated next.
        moves, changes: S and Y, of shape (memory, parameters).
        products: the diagonal D.
        inverse: R^-1.
        next_row: 1 for the row to overwrite next, and 0 for the others.
        gamma: the inverse curvature along the latest move, or 0 before the first.
        stretch: a factor on the step, which grows while the cost curves downwards.
        radius: the longest trial that is allowed.
        negligible: an absolute fall of the cost that is no progress.
        idle: the evaluations since the last progress.
    """

    theta: Array
    cost: Array
    gradient: Array
    trial: Array
    moves: Array
    changes: Array
    products: Array
    inverse: Array
    next_row: Array
    gamma: Array
    stretch: Array
    radius: Array
    negligible: Array
    idle: Array


def begin(theta: Floats, negligible: float = 0.0) -> LBFGSState:
    """A state whose first trial is theta."""
    return LBFGSState(
        theta=theta,
        cost=np.float64(math.inf),
        gradient=np.zeros_like(theta),
        trial=theta,
        moves=np.zeros((_MEMORY, len(theta))),
        changes=np.zeros((_MEMORY, len(theta))),
        products=np.zeros(_MEMORY),
        inverse=np.zeros((_MEMORY, _MEMORY)),
        next_row=np.eye(_MEMORY)[0],
        gamma=0.0,
        stretch=1.0,
        radius=_FIRST_RADIUS,
        negligible=negligible,
        idle=0.0,
    )


def step(
    algebra: Algebra, old: LBFGSState, cost: Array, gradient: Array, bounds: Sequence[Array]
) -> LBFGSState:
    """The next state, given the cost and its gradient at `old.trial`."""
    xp, choose, least, greatest, dot, combine = algebra

    # Accept the trial if it meets Armijo's condition.
    move = old.trial - old.theta
    slope = dot(old.gradient, move)
    length = xp.sqrt(dot(move, move))
    is_finite = abs(cost + dot(gradient, gradient)) < math.inf
    falls = (cost <= old.cost + _ARMIJO * least(slope, 0)) & is_finite
    theta = choose(falls, old.trial, old.theta)
    gradient = choose(falls, gradient, old.gradient)

    # A dial that the gradient presses against its bound takes no part.
    free_gradient = gradient
    change = gradient - old.gradient
    if bounds:
        lower, upper = bounds
        held = (theta <= lower) & (gradient > 0) | (theta >= upper) & (gradient < 0)
        zeros = xp.zeros_like(theta)
        free_gradient = xp.where(held, zeros, gradient)
        change = xp.where(held, zeros, change)

    # Remember the move. R^-1 loses the row and the column of the oldest, and gains a column.
    product = dot(move, change)
    squared_change = dot(change, change)
    learns = product > _LEAST_COSINE * length * xp.sqrt(squared_change)
    is_new = (old.next_row > 0) & learns
    moves = xp.where(is_new[:, None], move, old.moves)
    changes = xp.where(is_new[:, None], change, old.changes)
    products = xp.where(is_new, product, old.products)
    kept = xp.where(is_new[:, None] | is_new, xp.zeros_like(old.inverse), old.inverse)
    column = (old.next_row - dot(kept, dot(moves, change))) / product
    inverse = xp.where(is_new, column[:, None], kept)
    gamma = choose(learns, product / squared_change, old.gamma)
    next_row = choose(learns, xp.concat([old.next_row[-1:], old.next_row[:-1]], 0), old.next_row)

    # H g. Until a curvature is known, the radius alone sets its length.
    p = dot(inverse, dot(moves, free_gradient))
    r = choose(gamma > 0, gamma, _ENDLESS) * (free_gradient - combine(p, changes))
    direction = r + combine(combine(products * p - dot(changes, r), inverse), moves)
    if bounds:
        direction = xp.where(held, zeros, direction)

    # After a failure, go back to the lowest point of the parabola through both costs.
    lowest = -slope / (2 * (cost - old.cost - slope))
    shrink = choose(lowest > _MOST_SHRINK, least(lowest, _LEAST_SHRINK), _MOST_SHRINK)
    radius = choose(falls, greatest(old.radius, _GROWTH * length), shrink * length)
    stretch = choose(falls & ~learns & (gamma > 0), _GROWTH * old.stretch, 1)
    trial = theta - least(stretch, radius / (xp.sqrt(dot(direction, direction)) + _TINY)) * direction
    if bounds:
        trial = xp.minimum(xp.maximum(trial, lower), upper)

    progress = falls & (old.cost - cost > _PROGRESS * abs(cost) + old.negligible)
    return LBFGSState(
        theta=theta,
        cost=choose(falls, cost, old.cost),
        gradient=gradient,
        trial=trial,
        moves=moves,
        changes=changes,
        products=products,
        inverse=inverse,
        next_row=next_row,
        gamma=gamma,
        stretch=stretch,
        radius=radius,
        negligible=old.negligible,
        idle=choose(progress, 0 * old.idle, old.idle + 1),
    )
