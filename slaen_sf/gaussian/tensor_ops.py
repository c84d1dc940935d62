"""Gathers and recurrences for the walk on tensors, in forms that XLA compiles well.

TensorFlow's own gradient of a gather is a scatter, and that of a loop keeps stacks. Both are slow under XLA.
Here the gradient of a gather is a gather, and that of a recurrence is the same recurrence, run the other way.
"""

import numpy as np

from slaen_sf.arrays import Array, Indices, tensorflow

tf = tensorflow()

_MOST_SLICES = 4
"""Up to this many slices or gathers are quicker than one general gather or sum of segments."""
_ORTHOGONAL = 1e-9
"""The cosine between two rows at which Jacobi's method stops. Its callers correct for the rest."""
_ROUNDING = 8 * float(np.finfo(float).eps)
"""It also stops where one row has no more than this along the other, as their entries are no better."""
_MOST_SWEEPS = 30
"""It converges quadratically, so only NaN could need more."""


def pick(array: Array, indices: Indices) -> Array:
    """`array[indices]`, with zeros where an index is -1."""
    flat = indices.ravel()
    present = flat >= 0
    neighbours = (np.abs(np.diff(flat)) == 1) & present[1:] & present[:-1]
    both_absent = ~present[1:] & ~present[:-1]
    stretches = np.split(flat, np.flatnonzero(~(neighbours | both_absent)) + 1)
    if indices.ndim > 1 or len(stretches) > _MOST_SLICES or not all(map(_is_slice, stretches)):
        return _gather(array, indices)
    return tf.concat([_slice(array, stretch) for stretch in stretches], 0)


def _is_slice(stretch: Indices) -> bool:
    """Whether neighbouring indices go one way only, or are all absent."""
    return len(stretch) > 0 and (stretch[0] < 0 or abs(stretch[-1] - stretch[0]) == len(stretch) - 1)


def _slice(array: Array, stretch: Indices) -> Array:
    if stretch[0] < 0:
        return tf.pad(array[:0], [[len(stretch), 0]] + [[0, 0]] * (len(array.shape) - 1))
    piece = array[int(stretch.min()) : int(stretch.max()) + 1]
    return tf.reverse(piece, [0]) if stretch[0] > stretch[-1] else piece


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
    """The gradient of a gather: for each of its `size` sources, the sum over the places that it went to."""
    rest = [-1 if length is None else length for length in gradient.shape[indices.ndim :]]
    gradient = tf.reshape(gradient, [indices.size, *rest])
    indices = indices.ravel()
    places = np.flatnonzero(indices >= 0)
    places = places[np.argsort(indices[places], kind="stable")]
    sources = indices[places]
    earlier_uses = np.arange(len(places)) - np.searchsorted(sources, sources)
    if earlier_uses.max(initial=0) >= _MOST_SLICES:
        return tf.math.unsorted_segment_sum(_gather(gradient, places), sources, size)
    went_to = np.full((earlier_uses.max(initial=0) + 1, size), -1)
    went_to[earlier_uses, sources] = places
    return tf.add_n([pick(gradient, places) for places in went_to])


def through_layers(own: Array, other: Array, partner: Indices, terms: Array) -> Array:
    """y[0] = terms[0], and y[l + 1] = own[l] y[l] + other[l] y[l][partner[l]] + terms[l + 1].

    `terms` is (layers + 1, rows, k, samples), and `own` and `other` are (layers, rows, 1, samples).
    """

    def step(y: Array, layer: tuple[Array, ...]) -> Array:
        own, other, partner, term = layer
        return tf.ensure_shape(own * y + other * tf.gather(y, partner) + term, y.shape)

    @tf.custom_gradient
    def solve(own: Array, other: Array, terms: Array) -> tuple[Array, Array]:
        def gradient(by_y: Array) -> tuple[Array, ...]:
            by_terms = against_layers(own, other, partner, tf.convert_to_tensor(by_y))
            by_own = tf.reduce_sum(by_terms[1:] * y[:-1], 2, True)
            by_other = tf.reduce_sum(by_terms[1:] * swap(y[:-1], partner), 2, True)
            return by_own, by_other, by_terms

        layers = [*map(tf.stop_gradient, (own, other)), partner.astype(np.int32), tf.stop_gradient(terms[1:])]
        first = tf.stop_gradient(terms[0])
        return tf.concat([first[None], tf.scan(step, layers, first)], 0), gradient

    y = solve(own, other, terms)
    return y


def against_layers(own: Array, other: Array, partner: Indices, terms: Array) -> Array:
    """The transpose of `through_layers`, as a linear map of `terms`."""
    return through_layers(own[::-1], swap(other, partner)[::-1], partner[::-1], terms[::-1])[::-1]


def swap(layers: Array, partner: Indices) -> Array:
    """(layers, rows, k, samples), with each row's partner in its place."""
    return _gather(flattened(layers), partner + partner.shape[1] * np.arange(len(partner))[:, None])


def flattened(layers: Array) -> Array:
    """(layers, rows, k, samples) as (layers x rows, k, samples)."""
    return tf.reshape(layers, (layers.shape[0] * layers.shape[1], layers.shape[2], -1))


def along_chain(factors: Array, terms: Array, backwards: bool = False) -> Array:
    """y[0] = terms[0] and y[i] = factors[i - 1] y[i - 1] + terms[i], or that from the far end.

    It is a parallel prefix scan, which doubles its span in each step. `terms` is (length, k, samples), and
    `factors` (length - 1, 1, samples).
    """

    def givers(array: Array, span: int) -> Array:
        return array[span:] if backwards else array[:-span]

    def takers(array: Array, span: int) -> Array:
        return array[:-span] if backwards else array[span:]

    @tf.custom_gradient
    def solve(factors: Array, terms: Array) -> tuple[Array, Array]:
        def gradient(by_y: Array) -> tuple[Array, Array]:
            by_terms = along_chain(factors, tf.convert_to_tensor(by_y), not backwards)
            return tf.reduce_sum(takers(by_terms, 1) * givers(y, 1), 1, True), by_terms

        span = 1
        products = factors  # of the factors across each span
        while span < terms.shape[0]:
            padding = [0, span] if backwards else [span, 0]
            terms += tf.pad(products * givers(terms, span), [padding, [0, 0], [0, 0]])
            products = products[span:] * products[:-span]
            span *= 2
        return terms, gradient

    y = solve(tf.identity(factors), terms)  # a gradient's own gradient cannot reach the forward graph
    return y


def cos_and_sin(angles: Array) -> tuple[Array, Array]:
    """From the tangent of half the angle. XLA takes a sine for cheap, and would compute it at every use."""

    @tf.custom_gradient
    def both(angles: Array) -> tuple[tuple[Array, Array], Array]:
        def gradient(by_cos: Array, by_sin: Array) -> Array:
            return by_sin * cos - by_cos * sin

        tangent = tf.tan(angles / 2)
        norm = 1 + tangent * tangent
        return ((1 - tangent) * (1 + tangent) / norm, 2 * tangent / norm), gradient

    cos, sin = both(angles)
    return cos, sin


def left_singular_vectors(matrices: Array) -> Array:
    """Of complex matrices (samples, 2 n, columns) of a norm near 1, from the least singular value up.

    XLA's own decomposition is real, and stops at six digits. So this starts from the eigenvectors of M M+,
    which cannot tell singular values below 1e-8 apart, and goes on by the one-sided Jacobi method: it rotates
    pairs of rows until all are orthogonal. Most matrices need no rotation at all.
    """
    k, width = matrices.shape[1:]
    n = k // 2
    _, vectors = tf.linalg.eigh(tf.matmul(matrices, matrices, adjoint_b=True))
    basis = tf.linalg.adjoint(vectors)
    # Row i meets row n + i. Then all but the first move on in a ring, and are back after a sweep of k - 1.
    ring = np.array([*range(1, n), *range(k - 1, n - 1, -1)])
    moved = np.arange(k)
    moved[ring] = np.roll(ring, 1)

    def unfinished(step: Array, rows: Array) -> Array:
        overlaps = tf.abs(tf.matmul(rows[..., :width], rows[..., :width], adjoint_b=True))
        lengths = tf.sqrt(tf.linalg.diag_part(overlaps))
        first, second = lengths[..., None], lengths[:, None]
        allowed = _ORTHOGONAL * first * second + _ROUNDING * tf.maximum(first, second)
        return (step % (k - 1) > 0) | tf.reduce_any(overlaps * (1 - np.eye(k)) > allowed)

    def rotated(step: Array, rows: Array) -> tuple[Array, Array]:
        upper, lower = rows[:, :n], rows[:, n:]
        overlap = tf.reduce_sum(upper[..., :width] * tf.math.conj(lower[..., :width]), -1, True)
        excess = tf.reduce_sum(tf.abs(upper[..., :width]) ** 2 - tf.abs(lower[..., :width]) ** 2, -1, True)
        angle = tf.atan2(2 * tf.where(excess < 0, -tf.abs(overlap), tf.abs(overlap)), tf.abs(excess)) / 2
        phase = tf.math.angle(overlap)
        cos = tf.cast(tf.cos(angle), rows.dtype)
        sin = tf.complex(tf.sin(angle) * tf.cos(phase), tf.sin(angle) * tf.sin(phase))
        both = tf.concat([cos * upper + sin * lower, cos * lower - tf.math.conj(sin) * upper], 1)
        return step + 1, tf.ensure_shape(tf.gather(both, moved, axis=1), rows.shape)

    start = 0, tf.concat([basis @ matrices, basis], -1)  # the basis is rotated along with the rows
    _, rows = tf.while_loop(unfinished, rotated, start, maximum_iterations=_MOST_SWEEPS * (k - 1))
    return tf.stop_gradient(tf.linalg.adjoint(rows[..., width:]))
