"""The quantum Fisher information of Gaussian light, on arrays and tensors alike.

For the mean mu, the covariance S and G = S + i commutators / 2, it is (Safranek, arXiv:1801.00299)

    Q_ij = d_i mu . S^-1 d_j mu + tr(X_i d_j S) / 2,   where   (G X conj(G) + conj(G) X G) / 2 = d S.

In Williamson's basis G is diagonal, and the equation is solved entry by entry. A mode of N thermal photons
then adds dN^2 / (N (N + 1)), which is 0 / 0 as it becomes pure. So N and dN are both formed from the square
root K of G that `purification` gives, where they keep their digits however small they are. For a mode that
is pure to rounding, the term is its limit, 4 (d sqrt N)^2. Q is then four times the Bures metric, which is
continuous (Safranek, Phys. Rev. A 95, 052320 (2017)).
"""

from collections.abc import Sequence

import numpy as np

from slaen_sf.arrays import Array, constant, is_tensor, join, namespace, take, transposed
from slaen_sf.circuit import algebra
from slaen_sf.circuit.algebra import adjoint, conj, indicator, inner, to_complex, total
from slaen_sf.circuit.observables import Observables
from slaen_sf.circuit.purification import Purification, Variances, gram, purification
from slaen_sf.circuit.whitening import inverse_root
from slaen_sf.gaussian.table import Batch

_ABOVE_ROUNDING = 1000
"""A row of K that is this many times its rounding has a direction, and Q from it is good to about 1e-6. A
shorter one counts as zero. Both formulas agree for a parameter that leads straight through a pure state."""
_FOR_DERIVATIVES = 100
"""Rounding e in a row of length x moves the gradient by e^2 / x^3. So derivatives are those of the limit
already where x^2 is below this many times e, which keeps both errors near 1e-7."""
_NEVER_PURE = 1e-4
"""The limit is off by about the mode's entry of G. Above this it is never taken, whatever the rounding."""


def information(light: Observables, batch: Batch, about: Sequence[int]) -> Array:
    """Q as (samples, a, a), for the a parameters in the slots `about`."""
    state = purification(light, batch, about)
    covariance = algebra.real(gram(state.c, state.variances.values, state.c))
    d_mean = state.d_mean @ transposed(inverse_root(covariance))
    modes = _Modes(state)

    floor = _ABOVE_ROUNDING * state.rounding
    found, unbounded = modes.information(floor**2, floor)
    if is_tensor(found):
        smooth, _ = modes.information(_FOR_DERIVATIVES * state.rounding, floor)
        found = constant(found) + (smooth - constant(smooth))
    found += d_mean @ transposed(d_mean)
    xp = namespace(found)
    infinite = algebra.where(unbounded > 0, np.inf + xp.zeros_like(found), -np.inf)
    return xp.where(xp.abs(unbounded) > 0, infinite, found)


class _Modes:
    """A state of n modes in Williamson's basis: their n annihilators, and then their n creators.

    G is diagonal there, with 2 N / (2 N + 1) for an annihilator and 2 (N + 1) / (2 N + 1) for a creator. The
    basis has no derivative wherever two modes are equally mixed. So it is held constant, G is kept as a full
    matrix, and each result is written to be stationary in what is solved for. One Newton step then makes its
    first and second derivatives exact.
    """

    def __init__(self, state: Purification) -> None:
        self._variances = state.variances
        v, d_v = state.variances.values, state.variances.slopes
        basis = _williamson_basis(state.c, v)
        self._c = c = basis @ state.c
        self._d_c = basis[:, None] @ state.d_c
        self._n = c.shape[1] // 2
        self._g = gram(c, v, c)
        self._diagonal = constant(total(algebra.squared_size(c) * v[:, None], -1))

        half = gram(self._d_c, v[:, None], c[:, None]) + gram(c[:, None], d_v / 2, c[:, None])
        d_g = half + adjoint(half)
        # The commutators are constant, so d G and its conjugate are both d S. But where the entries are
        # small, only the first has digits for two annihilators, and only the second for two creators.
        is_annihilator = np.arange(2 * self._n) < self._n
        share = np.add.outer(is_annihilator / 2, is_annihilator / 2)
        self._d_covariance = share * d_g + (1 - share) * self._conjugated(d_g)

    def information(self, pure_below: Array, floor: Array) -> tuple[Array, Array]:
        """The covariance's part of Q, and a matrix that has the sign of Q where that is infinite, or else 0.

        Args:
            pure_below: (samples, 1): the entry of G below which a mode counts as pure.
            floor: (samples, 1): the size in K below which nothing is told from rounding.
        """
        xp = namespace(pure_below)
        pure = indicator(self._diagonal < xp.minimum(pure_below, _NEVER_PURE))
        limit, unbounded = self._of_pure_modes(pure, pure_below, floor)
        return self._of_other_entries(pure) + limit, unbounded

    def _of_other_entries(self, pure: Array) -> Array:
        """tr(X_i d_j S) / 2, without the entries that would mix two pure modes."""
        g = self._g[:, None]
        conjugate = self._conjugated(g)
        products = self._diagonal[..., None] * self._swapped(self._diagonal, -1)[:, None]
        both_pure = pure[..., None] * pure[:, None]
        left_out = both_pure + self._conjugated(both_pure)
        inverse = to_complex((1 - left_out) / ((products + transposed(products)) / 2 + left_out))[:, None]

        def residual(solution: Array) -> Array:
            product = g @ solution @ conjugate
            return self._d_covariance - (product + adjoint(product)) / 2

        solution = constant(inverse * self._d_covariance)
        solution += inverse * residual(solution)
        half = inner(solution, self._d_covariance + residual(solution))
        return (half + transposed(half)) / 4

    def _of_pure_modes(self, pure: Array, pure_below: Array, floor: Array) -> tuple[Array, Array]:
        """2 Re tr(E_i E_j+), where E is the derivative of K's pure rows, less what lies along the others.

        What lies along the other rows is a unitary change of the modes, and is in `_of_other_entries`. The
        rest entangles a pure mode with the outside. With K = c sqrt(v), it is f sqrt(v) + c d sqrt(v).
        """
        n, c, d_c = self._n, self._c, self._d_c
        v, d_v = self._variances.values, self._variances.slopes
        inverse = (1 - pure) / (self._diagonal + pure)  # of G among the other rows
        only_pure = to_complex(pure[:, :n, None])

        # The pure rows, kept orthogonal to the others as a gradient moves the state.
        combination = only_pure * (np.eye(n, 2 * n) - self._g[:, :n] * to_complex(inverse)[:, None])
        rows = combination @ c
        # A source mixes a pure mode only if it reaches it by more than the rounding of the basis.
        reach = total(algebra.squared_size(rows), 1)
        rounding = floor**2 * total(algebra.squared_size(c) * inverse[..., None], 1)
        mixes = indicator(reach > rounding)
        reach *= mixes
        rows = (rows * to_complex(mixes)[:, None])[:, None]

        f = combination[:, None] @ d_c
        others = c[:, None]
        for _ in range(2):  # the projection, and its Newton step
            overlap = gram(f, v[:, None], others) + gram(rows, d_v / 2, others)
            f -= (overlap * to_complex(inverse)[:, None, None]) @ others
        # A source that is just opening makes the mode's row of K, and a turn of that row's phase mixes
        # nothing. This matters only for the gradient by the source's variance.
        opening = constant(mixes * indicator(v < pure_below) / algebra.where(reach > 0, reach, 1))
        turns = constant(algebra.imag(total(conj(rows) * f, 2)))
        of_phases = (turns * (opening * v)[:, None]) @ transposed(turns)
        cross = inner(rows * to_complex(d_v / 2)[:, :, None], f)
        squares = inner(f * to_complex(v)[:, None, None], f) + cross + transposed(cross)
        of_amplitudes, unbounded = _squared_slopes_of_roots(self._variances, reach)
        return 2 * (squares + of_amplitudes - of_phases), unbounded

    def _swapped(self, array: Array, axis: int) -> Array:
        """With the annihilators and the creators in each other's places."""
        return take(array, np.roll(np.arange(2 * self._n), self._n), axis)

    def _conjugated(self, matrices: Array) -> Array:
        """In this basis, the matrices that are the complex conjugates of these on the quadratures."""
        return conj(self._swapped(self._swapped(matrices, -1), -2))


def _williamson_basis(c: Array, variances: Array) -> Array:
    """The unitary (samples, k, k) from whitened quadratures to annihilators and creators, purest first."""
    xp = namespace(c)
    k = c.shape[1]
    root = constant(c * to_complex(xp.sqrt(variances))[:, None])
    vectors = algebra.left_singular_vectors(root)[..., : k // 2]
    # For a very hot mode, rounding cannot tell the annihilator from the creator. So each mode's x and p are
    # made orthogonal to those before it, and the creators are the exact conjugates.
    axes = xp.reshape(xp.stack([algebra.real(vectors), algebra.imag(vectors)], -1), (-1, k, k))
    orthogonal, _ = xp.linalg.qr(axes)
    orthogonal *= 1 - 2 * indicator(total(orthogonal * axes, 1) < 0)[:, None]
    vectors = to_complex(orthogonal[..., ::2], orthogonal[..., 1::2]) * np.sqrt(0.5)
    return constant(join([adjoint(vectors), transposed(vectors)], 1))


def _squared_slopes_of_roots(variances: Variances, weights: Array) -> tuple[Array, Array]:
    """The sum over the sources of weight d_i sqrt(v) d_j sqrt(v), and the signs of its infinite entries.

    That product is d_i v d_j v / (4 v). It is infinite where v vanishes and its slope does not, and at a
    double root it is half the second derivative of v.
    """
    xp = namespace(weights)
    v, d_v = variances.values[:, None], variances.slopes
    weights = weights[:, None]
    amplitudes = d_v / (2 * xp.sqrt(algebra.where(v > 0, v, 1))) * indicator(v > 0)
    steep = constant(d_v * indicator(v <= 0))
    unbounded = (steep * constant(weights)) @ transposed(steep)
    if not len(variances.curved):
        return (amplitudes * weights) @ transposed(amplitudes), unbounded

    at_root = indicator(variances.at_root)
    both = at_root[:, :, None] * at_root[:, None] * take(weights, variances.curved, 2)[:, None]
    found = total(algebra.where(both > 0, variances.curvatures, 0) * both, -1) / 2
    everywhere = xp.transpose(algebra.placed(xp.transpose(at_root), variances.curved, v.shape[-1]))
    plain = amplitudes * (1 - everywhere)
    # The other pairs have at least one parameter that is not at a root.
    pairs = (plain * weights) @ transposed(amplitudes * (1 + everywhere))
    return found + (pairs + transposed(pairs)) / 2, unbounded
