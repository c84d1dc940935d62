"""A user's parameters, by name or in an array, as one flat vector theta whose entries vary by about 1."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats, namespace


class Space:
    """theta is the values over their `scale`, which is a power of two, so that bounds hold exactly."""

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
        values, lower, upper = np.hstack([part.reshape(3, -1) for part in parts])
        # Radians and squeezing vary by about 1. Narrow bounds or a large start speak of other units.
        scale = np.minimum((upper - lower) / 2, np.maximum(1, np.abs(values) / 8))
        self.scale = 2 ** np.floor(np.log2(scale))
        self.start, self.lower, self.upper = values / self.scale, lower / self.scale, upper / self.scale
        self.bounded = bool(np.isfinite([lower, upper]).any())
        self.narrowest = float((self.upper - self.lower).min())

    def values(self, theta: Array) -> Any:
        """In the form of the start, and never a view of theta. A tensor gives tensors."""
        flat = theta * self.scale
        xp = namespace(flat)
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

    def reach(self, theta: Floats) -> float:
        """How far the parameters are taken to vary: by 1, until the way from the start proves longer."""
        return max(1.0, 1.25 * float(np.linalg.norm(theta - self.start)) / len(theta) ** 0.5)

    def inside(self, theta: Floats, margin: Floats | float = 0.0) -> Floats:
        """The nearest point that is at least `margin` within the bounds."""
        if not self.bounded:
            return theta
        return np.minimum(np.maximum(theta, self.lower + margin), self.upper - margin)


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
