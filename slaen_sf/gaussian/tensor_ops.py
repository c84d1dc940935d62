"""Gathers and recurrences whose gradients are gathers and recurrences, which XLA compiles well."""

import numpy as np

from slaen_sf.arrays import Array, Indices, tensorflow

tf = tensorflow()

_MOST_SLICES = 4


def pick(array: Array, indices: Indices) -> Array:
    """`array[indices]`, with zeros where an index is -1."""
    flat = indices.ravel()
    steps = np.diff(flat)
    unbroken = (np.abs(steps) == 1) & (flat[1:] >= 0) & (flat[:-1] >= 0) | (flat[1:] < 0) & (flat[:-1] < 0)
    runs = np.split(flat, np.flatnonzero(~unbroken) + 1)
    if indices.ndim > 1 or len(runs) > _MOST_SLICES or any(_doubles_back(run) for run in runs):
        return _gather(array, indices)
    return tf.concat([_slice(array, run) for run in runs], 0)


def _doubles_back(run: Indices) -> bool:
    return not len(run) or (run[0] >= 0 and abs(run[-1] - run[0]) != len(run) - 1)


def _slice(array: Array, run: Indices) -> Array:
    if run[0] < 0:
        return tf.pad(array[:0], [[len(run), 0]] + [[0, 0]] * (len(array.shape) - 1))
    piece = array[int(run.min()) : int(run.max()) + 1]
    return tf.reverse(piece, [0]) if run[0] > run[-1] else piece


def _gather(array: Array, indices: Indices) -> Array:
    @tf.custom_gradient
    def gather(array: Array) -> tuple[Array, Array]:
        picked = tf.gather(array, indices.clip(0).astype(np.int32))
        if (indices < 0).any():
            present = (indices >= 0).reshape(indices.shape + (1,) * (len(array.shape) - 1))
            picked = tf.where(present, picked, tf.zeros((), tf.float64))
        return picked, lambda gradient: _spread(tf.convert_to_tensor(gradient), indices, array.shape[0])

    return gather(array)


def _spread(gradient: Array, indices: Indices, size: int) -> Array:
    """For each source of a gather, the sum over the places that it went to."""
    rest = [-1 if length is None else length for length in gradient.shape[indices.ndim :]]
    gradient, indices = tf.reshape(gradient, [indices.size, *rest]), indices.ravel()
    places = np.flatnonzero(indices >= 0)
    places = places[np.argsort(indices[places], kind="stable")]
    sources = indices[places]
    ranks = np.arange(len(places)) - np.searchsorted(sources, sources)
    if ranks.max(initial=0) >= _MOST_SLICES:
        return tf.math.unsorted_segment_sum(_gather(gradient, places), sources, size)
    went_to = np.full((ranks.max(initial=0) + 1, size), -1)
    went_to[ranks, sources] = places
    return tf.add_n([pick(gradient, places) for places in went_to])


def through_layers(own: Array, other: Array, partner: Indices, terms: Array) -> Array:
    """y[0] = terms[0], and y[l + 1] = own[l] y[l] + other[l] y[l][partner[l]] + terms[l + 1].

    `terms` is (layers + 1, rows, k, samples), and `own` and `other` are (layers, rows, 1, samples).
    TensorFlow never differentiates the loop: its gradient is the same loop, run the other way.
    """

    def step(y: Array, layer: tuple[Array, ...]) -> Array:
        own, other, partner, term = layer
        return tf.ensure_shape(own * y + other * tf.gather(y, partner) + term, y.shape)

    @tf.custom_gradient
    def solve(own: Array, other: Array, terms: Array) -> tuple[Array, Array]:
        def gradient(by_y: Array) -> tuple[Array, ...]:
            pulled = against_layers(own, other, partner, tf.convert_to_tensor(by_y))
            by_own, by_other = (
                tf.reduce_sum(pulled[1:] * part, 2, True) for part in (y[:-1], swap(y[:-1], partner))
            )
            return by_own, by_other, pulled

        layers = [*map(tf.stop_gradient, (own, other)), partner.astype(np.int32), tf.stop_gradient(terms[1:])]
        first = tf.stop_gradient(terms[0])
        return tf.concat([first[None], tf.scan(step, layers, first)], 0), gradient

    y = solve(own, other, terms)
    return y


def against_layers(own: Array, other: Array, partner: Indices, terms: Array) -> Array:
    """The transpose of `through_layers`."""
    return through_layers(own[::-1], swap(other, partner)[::-1], partner[::-1], terms[::-1])[::-1]


def swap(layers: Array, partner: Indices) -> Array:
    """Each row's partner in its place."""
    return _gather(flattened(layers), partner + partner.shape[1] * np.arange(len(partner))[:, None])


def flattened(layers: Array) -> Array:
    """(layers, rows, k, samples) as (layers x rows, k, samples)."""
    return tf.reshape(layers, (layers.shape[0] * layers.shape[1], layers.shape[2], -1))


def along_chain(factors: Array, terms: Array, backwards: bool = False) -> Array:
    """y[0] = terms[0] and y[i] = factors[i - 1] y[i - 1] + terms[i], or that from the far end, by doubling.

    `terms` is (length, k, samples), and `factors` (length - 1, 1, samples).
    """

    def sides(array: Array, span: int) -> tuple[Array, Array]:
        """The entries that give, and those that take, across `span`."""
        return (array[span:], array[:-span]) if backwards else (array[:-span], array[span:])

    @tf.custom_gradient
    def solve(factors: Array, terms: Array) -> tuple[Array, Array]:
        def gradient(by_y: Array) -> tuple[Array, Array]:
            pulled = along_chain(factors, tf.convert_to_tensor(by_y), not backwards)
            return tf.reduce_sum(sides(pulled, 1)[1] * sides(y, 1)[0], 1, True), pulled

        span, products = 1, factors
        while span < terms.shape[0]:
            padding = [0, span] if backwards else [span, 0]
            terms += tf.pad(products * sides(terms, span)[0], [padding, [0, 0], [0, 0]])
            products, span = products[span:] * products[:-span], 2 * span
        return terms, gradient

    y = solve(tf.identity(factors), terms)  # a gradient's own gradient cannot reach the forward graph
    return y


def cos_and_sin(angles: Array) -> tuple[Array, Array]:
    """From one tangent. XLA takes a sine for cheap, and would compute it again wherever it is used."""

    @tf.custom_gradient
    def both(angles: Array) -> tuple[tuple[Array, Array], Array]:
        half = tf.tan(angles / 2)
        norm = 1 + half * half
        return (
            (1 - half) * (1 + half) / norm,
            2 * half / norm,
        ), lambda by_cos, by_sin: by_sin * cos - by_cos * sin

    cos, sin = both(angles)
    return cos, sin
