"""Generated tasks: the paper's two, one of low rank, and radio-frequency direction finding."""

from typing import NamedTuple

import numpy as np

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats, Indices, Seed


class Labelled(NamedTuple):
    X: Floats
    y: Indices
    normal: Floats
    """The true hyperplane, which passes through the origin."""


def hyperplane(
    n_sensors: int = 10, n_samples: int = 1000, a0: float = 2.0, margin: float = 0.1, rng: Seed = None
) -> Labelled:
    """The paper's SVM task: uniform in [-a0/2, a0/2], labelled +-1 by a random plane, `margin` off it."""
    rng = _checked(n_sensors, n_samples, rng)
    a0, margin = checks.positive("a0", a0), checks.non_negative("margin", margin)
    normal = _orthonormal(rng, 1, n_sensors)[0]
    X = np.zeros((0, n_sensors))
    for _ in range(1000):
        drawn = rng.uniform(-a0 / 2, a0 / 2, (n_samples, n_sensors))
        X = np.concatenate([X, drawn[np.abs(drawn @ normal) >= margin]])[:n_samples]
        if len(X) == n_samples:
            return Labelled(X, np.where(X @ normal > 0, 1, -1), normal)
    raise ValueError(f"margin must leave room for samples at a0={a0}, got {margin}")


def principal_axis(
    n_sensors: int = 20, n_samples: int = 4000, a0: float = 0.02, dominance: float = 20.0, rng: Seed = None
) -> Floats:
    """The paper's PCA task: N(0, a0^2 diag(P, 1, ..., 1)), where P is `dominance`."""
    X = _checked(n_sensors, n_samples, rng).normal(0, checks.positive("a0", a0), (n_samples, n_sensors))
    X[:, 0] *= np.sqrt(checks.positive("dominance", dominance))
    return X


def low_rank(
    n_sensors: int = 100,
    n_samples: int = 1000,
    rank: int = 3,
    a0: float = 2.0,
    margin: float = 0.1,
    clutter: float = 0.05,
    rng: Seed = None,
) -> Labelled:
    """`hyperplane` in a random subspace of dimension `rank`, plus normal `clutter` outside that subspace."""
    rng = _checked(n_sensors, n_samples, rng)
    checks.number("rank", rank, f"up to n_sensors={n_sensors}", lambda r: r <= n_sensors)
    latent, y, normal = hyperplane(rank, n_samples, a0, margin, rng)
    basis = _orthonormal(rng, rank, n_sensors)
    outside = rng.normal(0, checks.non_negative("clutter", clutter), (n_samples, n_sensors))
    return Labelled(latent @ basis + outside - outside @ basis.T @ basis, y, normal @ basis)


def rf_directions(
    n_sensors: int = 8, n_samples: int = 1000, sector: float = 0.25, rng: Seed = None
) -> tuple[Floats, Indices]:
    """Does a plane wave arrive within `sector` radians of broadside (+1), or from either side (-1)?

    The antennas stand in a line, half a wavelength apart, and the phase is pi/2 at its centre. Half the waves
    come from inside the sector, and half from 1.2 to 3 times its angle. The columns are as for `RFPhotonic`.
    No hyperplane on them separates the classes, as the sector lies between the two sides.
    """
    rng = _checked(n_sensors, n_samples, rng)
    checks.number("sector", sector, "in (0, 0.5]", lambda angle: 0 < angle <= 0.5)
    y, side = rng.choice([-1, 1], (2, n_samples))
    direction = side * sector * np.where(y > 0, rng.uniform(0, 1, n_samples), rng.uniform(1.2, 3, n_samples))
    phases = np.pi / 2 + np.pi * np.outer(np.sin(direction), np.arange(n_sensors) - (n_sensors - 1) / 2)
    return np.hstack([np.repeat(rng.uniform(0.4, 0.6, (n_samples, 1)), n_sensors, axis=1), phases]), y


def _checked(n_sensors: int, n_samples: int, rng: Seed) -> np.random.Generator:
    limits.enforce("n_sensors", checks.count("n_sensors", n_sensors), limits.MAX_SENSORS, "use fewer sensors")
    values = n_sensors * checks.count("n_samples", n_samples)
    limits.enforce("n_sensors x n_samples", values, limits.MAX_OUTCOMES, "generate fewer samples")
    return np.random.default_rng(rng)


def _orthonormal(rng: np.random.Generator, rows: int, columns: int) -> Floats:
    axes, triangle = np.linalg.qr(rng.standard_normal((columns, rows)))
    return (axes * np.sign(np.diag(triangle))).T
