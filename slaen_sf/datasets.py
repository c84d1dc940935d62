"""Generated tasks: the two of Zhuang and Zhang, one of low rank, and radio-frequency direction finding.

Each row is a *sample*: what one object does to the sensors. `rng` is a seed or a NumPy generator.
"""

from typing import NamedTuple

import numpy as np

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats, Indices, Seed

__all__ = ["hyperplane", "low_rank", "principal_axis", "rf_directions"]


class Labelled(NamedTuple):
    X: Floats
    y: Indices
    normal: Floats
    """The true hyperplane, which passes through the origin."""


def hyperplane(
    n_sensors: int = 10, n_samples: int = 1000, a0: float = 2.0, margin: float = 0.1, rng: Seed = None
) -> Labelled:
    """Two classes on either side of a random plane through the origin: the paper's task for the SVM.

    Args:
        a0: each displacement is uniform in [-a0/2, a0/2], in amplitude units.
        margin: no sample is closer to the plane than this.

    Returns:
        `X` (n_samples, n_sensors), the labels `y` (n_samples,) of +1 or -1, and the plane's unit `normal`
        (n_sensors,), as a named tuple.

    Examples:
        >>> X, y, normal = sl.datasets.hyperplane(n_sensors=3, n_samples=100, rng=0)
        >>> X.shape, bool(np.all(y * (X @ normal) >= 0.1))
        ((100, 3), True)
    """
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
    """Normal displacements that vary most at the first sensor: the paper's task for PCA.

    Args:
        a0: the standard deviation at every other sensor, in amplitude units.
        dominance: the first sensor's variance over theirs, which the paper calls P.

    Returns:
        `X` (n_samples, n_sensors).

    Examples:
        >>> X = sl.datasets.principal_axis(n_sensors=3, a0=1, dominance=9, rng=0)
        >>> X.std(axis=0).round()
        array([3., 1., 1.])
    """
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
    """The task of `hyperplane`, hidden in a random subspace of the sensors. PCA can find that first.

    Args:
        rank: the subspace's dimension.
        a0, margin: as for `hyperplane`, within the subspace.
        clutter: the standard deviation along each direction outside it, in amplitude units.

    Returns:
        `X` (n_samples, n_sensors), `y` (n_samples,) and `normal` (n_sensors,), as `hyperplane` does.

    Examples:
        >>> X, y, normal = sl.datasets.low_rank(n_sensors=20, rank=2, clutter=0, rng=0)
        >>> X.shape, int(np.linalg.matrix_rank(X))
        ((1000, 20), 2)
    """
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
    come from inside the sector, and half from 1.2 to 3 times its angle. No hyperplane on the columns
    separates the classes, as the sector lies between the two sides.

    Returns:
        `X` (n_samples, 2 n_sensors), with every antenna's amplitude and then every phase in radians, as
        `RFPhotonic` takes them, and the labels `y` (n_samples,).

    Examples:
        >>> X, y = sl.datasets.rf_directions(n_sensors=4, n_samples=10, rng=0)
        >>> X.shape, sl.RFPhotonic()(X).shape
        ((10, 8), (10, 4))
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
