"""A user's parameters, by name or in an array, as one flat vector theta whose entries vary by about 1."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats, namespace

_START_OVER_SCALE = 8
"""A large start is nominally known to an eighth of itself."""
_REACH_OVER_DISTANCE = 1.25
"""A dial that has come some way may have a little further to go."""


class Space:
    """Converts between a user's values and theta = values / scale.

    Each scale is a power of two, so that the conversion rounds nothing and bounds hold exactly. It begins as
    the *nominal scale*: 1, as for radians and squeezing, unless the bounds are less than 2 apart or the start
    is 16 or more. `rescale` replaces it by one that was measured.

    Attributes:
        scale: of each dial, in the user's units.
        start, lower, upper: the start and the bounds, as theta.
        bounded: whether any bound is finite.
        narrowest: the least distance between a dial's two bounds, in theta.
    """

    def __init__(self, start: Any, bounds: Any) -> None:
        self._names = list(start.keys()) if hasattr(start, "keys") else None
        if self._names is None:
            if isinstance(bounds, Mapping):
                raise ValueError("bounds can be given by name only if start is a dict")
            parts = [_part("", start, bounds)]
        else:
            bounds = {} if bounds is None else bounds
            by_name = bounds if isinstance(bounds, Mapping) else dict.fromkeys(self._names, bounds)
            if unknown := [name for name in by_name if name not in self._names]:
                raise ValueError(f"bounds names {unknown[0]!r}, which start does not have")
            parts = [_part(f"[{name!r}]", start[name], by_name.get(name)) for name in self._names]
        self._shapes = [part.shape[1:] for part in parts]
        self._edges = np.cumsum([0, *(part[0].size for part in parts)]).tolist()
        self._all_numbers = not any(self._shapes)
        if not self._edges[-1]:
            raise ValueError(f"start must hold at least one parameter, got {checks.shown(start)}")

        self.start, self.lower, self.upper = np.hstack([part.reshape(3, -1) for part in parts])
        self.scale = np.ones(len(self.start))
        self.bounded = bool(np.isfinite([self.lower, self.upper]).any())
        self.rescale(np.maximum(1, abs(self.start) / _START_OVER_SCALE), self.start)

    def rescale(self, factors: Floats, theta: Floats) -> Floats:
        """Multiply the scales by these factors, rounded down to powers of two, and start again from theta.

        No scale exceeds half the distance between its bounds. Returns theta in the new units.
        """
        factors = np.minimum(factors, (self.upper - self.lower) / 2)
        factors = 2 ** np.floor(np.log2(factors))
        self.scale = self.scale * factors
        self.lower = self.lower / factors
        self.upper = self.upper / factors
        self.narrowest = float((self.upper - self.lower).min())
        self.start = theta / factors
        return self.start

    def values(self, theta: Floats) -> Any:
        """The user's values at theta, in the form of the start. They are never a view of theta."""
        return self.shaped(theta * self.scale)

    def shaped(self, flat: Array) -> Any:
        """One number for each dial, in the form of the start. A tensor gives tensors."""
        xp = np if type(flat) is np.ndarray else namespace(flat)
        if self._all_numbers:
            parts = flat.tolist() if xp is np else xp.unstack(flat)
        elif self._names is None:
            return flat.reshape(self._shapes[0]) if xp is np else xp.reshape(flat, self._shapes[0])
        else:
            parts = [
                xp.reshape(flat[first:last], shape) if shape else flat[first]
                for first, last, shape in zip(self._edges, self._edges[1:], self._shapes, strict=False)
            ]
        return parts[0] if self._names is None else dict(zip(self._names, parts, strict=True))

    def gradient_by_theta(self, gradient: Any) -> Floats:
        """From a gradient by the user's values, in the form of the start or flat in the start's order."""
        if type(gradient) is not np.ndarray or gradient.dtype != float:
            gradient = self._flattened(gradient)
        if gradient.shape != self.scale.shape:
            if self._names is not None or gradient.shape != self._shapes[0]:
                raise ValueError(
                    f"the gradient must have the form of start, or be flat with its {len(self.scale)} "
                    f"entries, got the shape {gradient.shape}.{self.advice_on_order}"
                )
            gradient = gradient.ravel()
        return gradient * self.scale

    @property
    def advice_on_order(self) -> str:
        """For errors about a gradient: how to name that of a circuit."""
        if self._names is None:
            return ""
        return (
            f" A flat gradient is read in the order of start's keys, {checks.shown(self._names)}, whereas "
            "vjp's has the order of circuit.parameters: return dict(zip(circuit.parameters, gradient))."
        )

    def reach(self, theta: Floats) -> float:
        """How far the dials are taken to vary: by 1, until their rms way from the start proves longer."""
        distance = float(np.linalg.norm(theta - self.start))
        return max(1.0, _REACH_OVER_DISTANCE * distance / len(theta) ** 0.5)

    def inside(self, theta: Floats, margin: Floats | float = 0.0) -> Floats:
        """The nearest point that is at least `margin` within the bounds."""
        if not self.bounded:
            return theta
        return np.minimum(np.maximum(theta, self.lower + margin), self.upper - margin)

    def _flattened(self, gradient: Any) -> Floats:
        """A gradient by name may hold further names, such as a circuit's parameters that stay fixed."""
        if self._names is None or not hasattr(gradient, "keys"):
            return checks.floats("the gradient", gradient)
        parts = []
        for name, shape in zip(self._names, self._shapes, strict=True):
            if name not in gradient:
                raise ValueError(f"the gradient lacks {name!r}, which start has")
            part = gradient[name]
            if shape or not isinstance(part, float):
                part = checks.floats(f"gradient[{name!r}]", part)
                if part.shape != shape:
                    raise ValueError(f"gradient[{name!r}] must have the shape {shape}, got {part.shape}")
            parts.append(part)
        return np.array(parts) if self._all_numbers else np.concatenate(parts, axis=None)


def _part(label: str, start: Any, bounds: Any) -> Floats:
    """The start, the lower bounds and the upper bounds, stacked."""
    values = checks.finite(f"start{label}", start)
    try:
        pairs = np.array((None, None) if bounds is None else bounds, dtype=object)
        ends = np.where(pairs == np.array(None), [-np.inf, np.inf], pairs).astype(float)
        lower, upper = np.moveaxis(np.broadcast_to(ends, (*values.shape, 2)), -1, 0)
        valid = pairs.shape[-1:] == (2,) and (lower < upper).all()
    except TypeError, ValueError:
        valid = False
    if not valid:
        raise ValueError(
            f"bounds{label} must be a pair (low, high) with low < high, or one such pair per parameter, "
            f"got {checks.shown(bounds)}"
        )
    if ((values < lower) | (values > upper)).any():
        raise ValueError(
            f"start{label} must be within its bounds {checks.shown(bounds)}, got {checks.shown(values)}"
        )
    return np.stack([values, lower, upper])
