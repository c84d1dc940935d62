"""The state that `FastGaussian` returns."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from thewalrus.quantum import density_matrix

from slaen_sf.arrays import Floats
from slaen_sf.compiler.programs import unit
from slaen_sf.gaussian.forward import FactoredState, triangular

import strawberryfields as sf
from strawberryfields.backends import BaseGaussianState

_ROUNDING = 1e-14
"""Of a covariance's entries, relative to its trace."""
_PURE = 1e-10
"""The log determinant below which Strawberry Fields takes a state as pure, in units of the vacuum."""


class ResultState(BaseGaussianState):
    """A `BaseGaussianState` that is computed when it is first read, and without that class's faults."""

    def __init__(self, compute: Callable[[], FactoredState], modes: Sequence[int]) -> None:
        """`compute` gives all x and then all p, in amplitude units."""
        self._compute = compute
        # The stock class reads these, and the cached properties below.
        self._modes = len(modes)
        self._hbar = sf.hbar
        self._basis = "gaussian"
        self._modemap = {place: f"q[{mode}]" for place, mode in enumerate(modes)}

    @cached_property
    def _state(self) -> FactoredState:
        state = self._compute()
        del self._compute
        return state

    @cached_property
    def _data(self) -> tuple[Floats, Floats]:
        """The mean and the covariance at hbar = 2."""
        mean, factor = self._state
        return unit(2) * mean, unit(2) ** 2 * (factor @ factor.T)

    @cached_property
    def _mu(self) -> Floats:
        return self._data[0] * math.sqrt(self._hbar / 2)

    @cached_property
    def _cov(self) -> Floats:
        return self._data[1] * (self._hbar / 2)

    @cached_property
    def _alpha(self) -> np.ndarray:
        return self._state.mean[: self._modes] + 1j * self._state.mean[self._modes :]

    @cached_property
    def _pure(self) -> bool:
        """The stock test is on the determinant in units of hbar, which can be tiny for any state."""
        factor = unit(2) * self._state.factor
        log_determinant = 2 * np.log(np.abs(triangular(factor).diagonal())).sum()
        return bool(log_determinant < self.EQ_TOLERANCE + _ROUNDING * (factor**2).sum())

    @cached_property
    def _str(self) -> str:
        return f"<GaussianState: num_modes={self._modes}, pure={self._pure}, hbar={self._hbar}>"

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, BaseGaussianState)
            and self.num_modes == other.num_modes
            and np.allclose(self._mu, other.means(), atol=self.EQ_TOLERANCE, rtol=0)
            and np.allclose(self._cov, other.cov(), atol=self.EQ_TOLERANCE, rtol=0)
        )

    def __getstate__(self) -> dict[str, Any]:
        return {"_state": self._state} | vars(self)

    def reduced_gaussian(self, modes: int | list[int]) -> tuple[Floats, Floats]:
        """As copies: `is_coherent`, `is_squeezed` and `squeezing` write to them."""
        mean, covariance = super().reduced_gaussian(modes)
        return mean.copy(), covariance.copy()

    def reduced_dm(self, modes: int | list[int], **kwargs: Any) -> np.ndarray:
        """A part of a pure state need not be pure."""
        mean, covariance = self.reduced_gaussian(modes)
        if len(mean) == len(self._mu) or abs(np.linalg.slogdet(covariance * 2 / self._hbar)[1]) < _PURE:
            return super().reduced_dm(modes, **kwargs)
        return density_matrix(
            mean, covariance, hbar=self._hbar, normalize=True, cutoff=kwargs.get("cutoff", 10)
        )

    def parity_expectation(self, modes: Sequence[int]) -> float:
        """The Wigner function of these modes at zero, over the vacuum's. The stock one takes all modes."""
        if len(modes) != len(set(modes)):
            raise ValueError("There can be no duplicates in the modes specified.")
        mean, covariance = self.reduced_gaussian(sorted(modes))
        exponent = (
            mean @ np.linalg.solve(covariance, mean) + np.linalg.slogdet(covariance * 2 / self._hbar)[1]
        )
        return math.exp(-exponent / 2)

    def squeezing(self, modes: int | Sequence[int] | None = None) -> list[tuple[float, float]]:
        """Each mode's r and phi. The stock angle is an arcsine, and so wrong beyond a quarter turn."""
        found = []
        for mode in range(self._modes) if modes is None else np.atleast_1d(modes).tolist():
            (xx, xp), (_, pp) = self.reduced_gaussian([mode])[1] * 2 / self._hbar
            r = math.acosh(max((xx + pp) / 2, 1)) / 2
            has_axis = math.hypot(xp, pp - xx) > _ROUNDING * (xx + pp)
            phi = math.atan2(0 - 2 * xp, pp - xx) if has_axis else 0.0  # 0 - 0.0 is +0.0, which gives +pi
            found.append((r, phi))
        return found
