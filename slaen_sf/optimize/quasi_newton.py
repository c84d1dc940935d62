"""Limited-memory BFGS within bounds, as a step without branches that XLA can put in a loop.

Each step evaluates the cost once, at a trial point. If the cost has not fallen, the next trial is nearer.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats, tensorflow

_MEMORY = 10
_FIRST_RADIUS = 0.5
TOLERANCE = 1e-11
"""A smaller relative fall of the cost is no progress."""
MOST_IDLE = 16


class State(NamedTuple):
    theta: Array
    cost: Array
    gradient: Array
    trial: Array
    steps: Array
    changes: Array
    """Of the gradient, over each of `steps`."""
    products: Array
    """Of each step with its change."""
    inverse: Array
    """Of the matrix of all steps' products with changes that came no earlier. It stands for two loops."""
    slot: Array
    """One-hot: the row to overwrite next."""
    scale: Array
    stretch: Array
    radius: Array
    negligible: Array
    idle: Array
    """Evaluations since the last progress."""


def begin(theta: Floats, negligible: float = 0.0) -> State:
    rows, zeros = np.zeros((_MEMORY, len(theta))), np.zeros((_MEMORY, _MEMORY))
    first_slot = np.eye(_MEMORY)[0]
    return State(
        theta,
        np.inf,
        0 * theta,
        theta,
        rows,
        rows,
        zeros[0],
        zeros,
        first_slot,
        0,
        1,
        _FIRST_RADIUS,
        negligible,
        0,
    )


def advance(old: State, evaluate: Callable[[Array], tuple[Array, Array]], bounds: list[Array]) -> State:
    tf = tensorflow()

    def dot(a: Array, b: Array) -> Array:
        return tf.reduce_sum(a * b, -1)

    def mix(weights: Array, rows: Array) -> Array:
        return tf.linalg.matvec(rows, weights, transpose_a=True)

    cost, gradient = evaluate(old.trial)
    step = old.trial - old.theta
    slope, length = dot(old.gradient, step), tf.sqrt(dot(step, step))
    falls = (cost <= old.cost + 1e-4 * tf.minimum(slope, 0)) & tf.math.is_finite(
        cost + dot(gradient, gradient)
    )
    theta, gradient = tf.where(falls, old.trial, old.theta), tf.where(falls, gradient, old.gradient)
    downhill, change = gradient, gradient - old.gradient
    if bounds:
        held = (theta <= bounds[0]) & (gradient > 0) | (theta >= bounds[1]) & (gradient < 0)
        downhill, change = (tf.where(held, tf.zeros_like(theta), v) for v in (gradient, change))

    product, squared = dot(step, change), dot(change, change)
    learns = product > 1e-10 * length * tf.sqrt(squared)
    new = (old.slot > 0) & learns
    steps, changes = tf.where(new[:, None], step, old.steps), tf.where(new[:, None], change, old.changes)
    products = tf.where(new, product, old.products)
    kept = tf.where(new[:, None] | new, tf.zeros_like(old.inverse), old.inverse)
    column = (old.slot - dot(kept, tf.linalg.matvec(steps, change))) / product
    inverse = tf.where(new, column[:, None], kept)
    scale = tf.where(learns, product / squared, old.scale)

    first = dot(inverse, tf.linalg.matvec(steps, downhill))
    rest = tf.where(scale > 0, scale, 1e100) * (downhill - mix(first, changes))
    second = tf.reduce_sum((products * first - tf.linalg.matvec(changes, rest))[:, None] * inverse, 0)
    direction = rest + mix(second, steps)
    if bounds:
        direction = tf.where(held, tf.zeros_like(theta), direction)

    parabola = -slope / (2 * (cost - old.cost - slope))
    shrink = tf.where(parabola > 0.1, tf.minimum(parabola, 0.5), 0.1)
    radius = tf.where(falls, tf.maximum(old.radius, 3 * length), shrink * length)
    # Where the cost curves downwards there is nothing to learn, and steps grow instead.
    stretch = tf.where(falls & ~learns & (scale > 0), 3 * old.stretch, 1)
    trial = theta - tf.minimum(stretch, radius / (tf.sqrt(dot(direction, direction)) + 1e-300)) * direction
    if bounds:
        trial = tf.clip_by_value(trial, *bounds)
    progress = falls & (old.cost - cost > TOLERANCE * abs(cost) + old.negligible)
    return State(
        theta, tf.where(falls, cost, old.cost), gradient, trial, steps, changes, products, inverse,
        tf.where(learns, tf.concat([old.slot[-1:], old.slot[:-1]], 0), old.slot), scale, stretch, radius,
        old.negligible, tf.where(progress, tf.zeros_like(old.idle), old.idle + 1),
    )  # fmt: skip
