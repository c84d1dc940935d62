"""The light of a circuit as part of a pure state, with its derivatives by some parameters.

Each quadrature is an operator mean + sum over s of sqrt(v_s) (c_s a_s + conj(c_s) a_s+), where every *source*
s is a mode in its vacuum: a wire at its start, the environment of a loss, or the cause of a classical noise.
v_s is the variance that it brings in. The matrix K = c sqrt(v) is so a square root of

    G = K K+ = covariance + i commutators / 2,

which is singular where a mode is pure. K keeps the digits of what little mixing there is, and G does not.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Array, Indices, constant, is_tensor, join, namespace, take, transposed
from slaen_sf.circuit import algebra
from slaen_sf.circuit.conditioning import Conditioned
from slaen_sf.circuit.observables import Observables
from slaen_sf.gaussian import coefficients, gates
from slaen_sf.gaussian.forward import OVERFLOW
from slaen_sf.gaussian.table import Batch

_EPSILON = float(np.finfo(float).eps)
_ROUNDINGS = 4
"""The units in the last place by which a library's function and a few products may be off."""


class Variances(NamedTuple):
    """The variance v that each source brings in, and its derivatives by the a parameters."""

    values: Array
    """(samples, sources)."""
    slopes: Array
    """(samples, a, sources)."""
    curved: Indices
    """The sources whose variance is an expression of those parameters, and not linear in one."""
    at_root: Array
    """(samples, a, curved): whether v is the square of something linear in that parameter, to rounding."""
    curvatures: Array
    """(samples, a, a, curved): the second derivatives."""


class Purification(NamedTuple):
    """Of k combinations of the quadratures, whose covariance is the identity."""

    c: Array
    """(samples, k, sources), complex."""
    d_c: Array
    """(samples, a, k, sources)."""
    variances: Variances
    d_mean: Array
    """(samples, a, k)."""
    rounding: Array
    """(samples, 1): about how far rounding has moved the entries of K."""


def purification(light: Observables, batch: Batch, about: Sequence[int]) -> Purification:
    """Of `light`, which has both quadratures of its modes, by the parameters in the slots `about`."""
    table = light.table
    selected = light.selected if isinstance(light, Conditioned) else light.rows[:0]
    rows = np.concatenate([selected, light.rows])
    adding = coefficients.adding_gates(table)
    n_wires = table.n_rows // 2
    size = (1 + len(about)) * len(rows) * max(len(rows), n_wires + len(adding))
    size *= batch.data.shape[0] or 1
    limits.enforce("the size of the Jacobian", size, limits.MAX_OUTCOMES, "take fewer parameters or samples")

    arguments = _Arguments(light, batch, np.array(about))
    if is_tensor(batch.data):
        from slaen_sf.gaussian import tensor_walk

        found = tensor_walk.coefficients(table, arguments.slots, rows, arguments.slopes(), arguments.moving)
    else:
        with np.errstate(all="ignore"):  # what is not finite is reported
            found = coefficients.coefficients(table, arguments.slots, rows, arguments.slopes())
        if not np.isfinite(found.values[:, 0]).all():
            raise ValueError(OVERFLOW)

    # A wire and a loss bring in both quadratures of a vacuum. A classical noise has only one, and is real.
    kinds = np.concatenate([np.full(n_wires, gates.LOSS), table.gates["kind"][adding]])
    sources = np.flatnonzero(kinds != gates.SHIFT)
    of_u, of_v = found.values[..., 0], found.values[..., 1]
    c = algebra.to_complex(take(of_u, sources, 3), take(of_v, sources, 3) * (kinds[sources] == gates.LOSS))
    variances = arguments.variances(n_wires, adding[kinds[n_wires:] != gates.SHIFT])

    shifts = np.flatnonzero(kinds == gates.SHIFT)
    of_shifts = take(of_u, shifts, 3)
    distances, d_distances = arguments.of(adding[shifts - n_wires])
    mean = algebra.total(of_shifts * distances[:, None, None], -1)  # (samples, 1 + a, k)
    d_mean = mean[:, 1:] + d_distances @ transposed(of_shifts[:, 0])

    gain, rounding = _whitening(c[:, 0], variances.values, found.peak)
    c = algebra.to_complex(gain)[:, None] @ c
    whole = Purification(c[:, 0], c[:, 1:], variances, d_mean @ transposed(gain), rounding)
    if not isinstance(light, Conditioned):
        return whole
    n = len(selected)
    return _conditioned(whole, n, gain[:, :n, :n] @ (light.values - mean[:, 0, :n])[..., None])


def gram(left: Array, weights: Array, right: Array) -> Array:
    """The sum over the sources s of left[..., i, s] weights[..., s] conj(right[..., j, s])."""
    return left @ algebra.adjoint(right * algebra.to_complex(weights)[..., None, :])


def _whitening(c: Array, variances: Array, peak: Array) -> tuple[Array, Array]:
    """A constant, lower triangular gain that whitens the observables, and the rounding in K after it."""
    xp = namespace(c)
    root = constant(c * algebra.to_complex(xp.sqrt(variances))[:, None])
    real_root = join([algebra.real(root), algebra.imag(root)], -1)
    _, upper = xp.linalg.qr(transposed(real_root))
    gain = algebra.inverse_of_lower(transposed(upper))
    # A coefficient that has grown to its peak and then shrunk, as by squeezing and unsqueezing, is off by
    # the rounding of that peak, times the factor by which the light has grown on the way there.
    final = xp.sqrt(algebra.total(real_root**2, -1))
    errors = _EPSILON * xp.maximum(final, gates.VACUUM_VARIANCE * constant(peak) ** 2 / final)
    return gain, algebra.largest(xp.abs(gain) @ errors[..., None], 1)


def _conditioned(whole: Purification, n: int, innovation: Array) -> Purification:
    """The other observables, given that the first n are `innovation` (samples, n, 1) from their means.

    They are their residuals y - B s, where the regression B on the selected s changes with the parameters.
    """
    c, d_c, variances, d_mean, rounding = whole
    v, d_v = variances.values, variances.slopes
    selected, d_selected = c[:, :n], d_c[:, :, :n]
    precision = namespace(v).linalg.inv(algebra.real(gram(selected, v, selected)))
    regression = algebra.real(gram(c[:, n:], v, selected)) @ precision
    residuals = c[:, n:] - algebra.to_complex(regression) @ selected
    d_residuals = d_c[:, :, n:] - algebra.to_complex(regression)[:, None] @ d_selected
    d_covariance = (
        gram(d_residuals, v[:, None], selected[:, None])
        + gram(residuals[:, None], v[:, None], d_selected)
        + gram(residuals[:, None], d_v, selected[:, None])
    )
    d_regression = algebra.real(d_covariance) @ precision[:, None]
    d_residuals -= algebra.to_complex(d_regression) @ selected[:, None]
    moved = (d_regression @ innovation[:, None])[..., 0]
    d_mean = d_mean[..., n:] - d_mean[..., :n] @ transposed(regression) + moved
    return Purification(residuals, d_residuals, variances, d_mean, rounding)


class _Arguments:
    """The gates' arguments in a batch, and their derivatives by the parameters in the slots `about`.

    Attributes:
        slots: the values (slots, samples).
        moving: for each gate, whether its argument holds one of those parameters.
    """

    def __init__(self, light: Observables, batch: Batch, about: Indices) -> None:
        self._gates: Any = light.table.gates
        self._xp = xp = namespace(batch.data)
        self.slots = light.completed(batch).values()
        self._ones = xp.ones_like(self.slots[:1])
        self._padded = join([self.slots, 0 * self._ones])  # a constant's slot, -1, reads the zero
        self._slot = self._gates["slot"] % self._padded.shape[0]
        parameters = self.slots[: light.n_parameters]
        direction = np.full(light.n_parameters, -1)
        direction[about] = np.arange(len(about))

        # Every derivative of a slot is 0, 1 or the slope of a link. `lookup` says which.
        expressions = light.expressions
        links = np.flatnonzero(direction[expressions.by] >= 0)
        lookup = np.zeros((self._padded.shape[0], len(about)), np.intp)
        lookup[about, direction[about]] = 1
        lookup[light.n_parameters + expressions.of[links], direction[expressions.by[links]]] = 2 + links
        pool = [0 * self._ones, self._ones, *([expressions.slopes(parameters)] if len(links) else [])]
        self._slopes = take(join(pool), lookup[self._slot]) * self._gates["factor"][:, None, None]
        self.moving = lookup[self._slot].any(1)

        # Second derivatives matter only for a noise, where the first ones may vanish together with it.
        is_expression = self._gates["slot"] >= light.n_parameters
        self._curved = np.flatnonzero(self.moving & is_expression & gates.adds_noise(self._gates["kind"]))
        if len(self._curved):
            numbers = self._gates["slot"][self._curved] - light.n_parameters
            curvatures, sizes = expressions.near_roots(parameters, numbers, about)
            factors = self._gates["factor"][self._curved]
            self._curvatures = curvatures * factors[:, None, None, None]
            self._sizes = sizes * np.abs(factors)[:, None]

    def of(self, positions: Indices) -> tuple[Array, Array]:
        """The arguments (samples, gates) of these gates, and their derivatives (samples, a, gates)."""
        chosen = self._gates[positions]
        values = self._xp.transpose(take(self._padded, self._slot[positions]))
        return chosen["offset"] + chosen["factor"] * values, self._xp.transpose(take(self._slopes, positions))

    def slopes(self) -> Array:
        """(gates, a, samples), for the walk, which needs that of a transmissivity's root.

        Where the transmissivity is a square that vanishes, the chain rule would give that root no slope. So
        it gets the slope that it has at `LEAST_TRANSMISSIVITY`, where the walk takes the root.
        """
        is_loss = self._gates["kind"][self._curved] == gates.LOSS
        if not is_loss.any():
            return self._slopes
        xp = self._xp
        bends = _diagonal(self._curvatures)
        opaque = xp.transpose(self.of(self._curved)[0] <= 0)[:, None] & is_loss[:, None, None]
        at_root = opaque & (bends > 0)
        slopes = xp.sqrt(2 * gates.LEAST_TRANSMISSIVITY * algebra.where(at_root, bends, 1))
        return self._slopes + algebra.placed(
            algebra.where(at_root, slopes, 0), self._curved, len(self._gates)
        )

    def variances(self, n_wires: int, noisy: Indices) -> Variances:
        """Of the wires, and then of the gates at the positions `noisy`."""
        xp = self._xp
        chosen = self._gates[noisy]
        is_loss = chosen["kind"] == gates.LOSS
        rate = np.where(is_loss, -gates.VACUUM_VARIANCE, 1.0)  # of the variance by the argument
        # The offset is taken in first, so that the loss at a transmissivity of 1 - x^2 keeps all its digits.
        at_zero = gates.VACUUM_VARIANCE * is_loss + rate * chosen["offset"]
        values = at_zero[:, None] + (rate * chosen["factor"])[:, None] * take(self._padded, self._slot[noisy])
        slopes = rate[:, None, None] * take(self._slopes, noisy)
        curved = np.searchsorted(noisy, self._curved)
        at_root = curvatures = None
        if len(curved):
            curvatures = rate[curved, None, None, None] * self._curvatures
            rounding = _ROUNDINGS * _EPSILON * np.abs(rate[curved, None]) * self._sizes
            own = take(values, curved)
            at_root, restored = _roots(own, take(slopes, curved), _diagonal(curvatures), rounding)
            values += algebra.placed(constant(restored - own), curved, len(noisy))
            at_root, curvatures = xp.transpose(at_root), xp.transpose(curvatures)
        values = algebra.where(values < 0, values - constant(values), values)  # rounding, where there is none
        values = join([np.full((n_wires, 1), gates.VACUUM_VARIANCE) * self._ones, values])
        slopes = join([np.zeros((n_wires, slopes.shape[1], 1)) * self._ones, slopes])
        return Variances(xp.transpose(values), xp.transpose(slopes), n_wires + curved, at_root, curvatures)


def _roots(values: Array, slopes: Array, bends: Array, rounding: Array) -> tuple[Array, Array]:
    """Where variances (n, samples) are near a double root in each parameter, and their values from that.

    1 - cos(x)^2 has no digits left at x = 1e-9, but its derivatives have. Near a double root the value is
    v'^2 / (2 v''), and that is taken wherever it agrees with the computed one within `rounding`.
    """
    xp = namespace(values)
    from_slopes = slopes**2 / (2 * algebra.where(bends > 0, bends, 1))
    at_root = (bends > 0) & (xp.abs(from_slopes - values[:, None]) <= rounding[:, None])
    restored = algebra.largest(algebra.where(at_root, from_slopes, -1), 1)
    return at_root, xp.where(restored < 0, values, restored)


def _diagonal(curvatures: Array) -> Array:
    """(n, a, samples) from (n, a, a, samples)."""
    n, a = curvatures.shape[:2]
    return take(namespace(curvatures).reshape(curvatures, (n, a * a, -1)), np.arange(a) * (a + 1), 1)
