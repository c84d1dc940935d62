"""The sensor network: its shots, and their exact distribution."""

import math
from collections.abc import Callable, Hashable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from slaen_sf import checks, limits
from slaen_sf.arrays import Array, Floats, Seed, as_tensor, in_graph, is_tensor, static, tensorflow
from slaen_sf.gaussian.table import Moments
from slaen_sf.sensing.network import noise, shots
from slaen_sf.sensing.network.blueprint import Blueprint
from slaen_sf.sensing.network.estimates import Tuned, tensor_moments
from slaen_sf.sensing.network.layout import Layout
from slaen_sf.sensing.network.setting import Setting


class SensorNetwork(Blueprint):
    """Sensors that estimate w.x with squeezed light. Their number follows from the weights or the data.

    squeezer -> B+(w) -> loss -> displacement by x -> loss -> B(w) -> homodyne

    Every continuous parameter may be a TensorFlow tensor or variable, and is read at each call. A subclass
    adds gates by `after_sources`, `before_sensors`, `after_sensors` and `before_detectors`, and its annotated
    attributes are parameters.

    Args:
        photons: squeezed photons per shot, for all sensors together. Or give `squeezing_db`, the squeezing of
            one beam that holds them all. That is the *source's*, before any loss: `infer_source` finds it
            from the squeezing and anti-squeezing that you measure.
        probe: one beam shared by all sensors ("entangled"), one each ("separable"), or none ("vacuum").
        allocation: how a separable probe divides its photons, "equal" or "optimal" for the weights.
        transmissivity: after the sensors, where loss shrinks the signal too. One number, or one per sensor.
        transmissivity_before: the same, before the sensors.
        thermal_photons: in the bath that the loss after the sensors couples to.
        phase_noise: rms jitter of the local oscillator from shot to shot, in radians.
        transducer: `PhaseShift`, `MachZehnder`, `RFPhotonic`, or a function from samples to displacements.
        outlier_rate, outlier_state: in this share of the shots, each source emits this state instead.
        backend: None for the fast engine, an `sf.Engine`, an `sf.RemoteEngine`, or an object with
            `run(program, shots=...)`.
        readout: "combined" by beam splitters onto one homodyne, or "local": one homodyne per sensor, and a
            weighted sum afterwards. Only an entangled probe has this choice.
        splitters: a "chain", or a "tree", in which light passes log2(M) of them on each side.
        imperfections: the `Imperfections` of the bench.
        corrected_for: the `Imperfections` that the settings make up for, as `calibrate` finds them.

    Examples:
        >>> round(sl.SensorNetwork(photons=1, transmissivity=0.9).variance([0.6, -0.8]), 6)
        0.070671
    """

    def measure(self, w: ArrayLike, X: ArrayLike, rng: Seed = None) -> Floats:
        """One shot per row of X: unbiased estimates of `X @ w`, shape (n,).

        Args:
            w: weights (sensors,), of any length and sign. Or k rows of them, which are read in the same shot
                and share its photons. The result's shape is then (n, k).
            X: displacements (n, sensors) in amplitude units, or samples for the `transducer`.
        """
        weights, data, shape = self._arguments(w, X)
        if self.backend is not None or self.transducer is not None:
            checks.finite("X", data)
        outcomes = self.shoot(weights, data, np.random.default_rng(rng))
        if not math.isfinite((flat := outcomes.ravel()).dot(flat)):  # far cheaper than scanning X
            checks.finite("X", data)
            checks.finite("X @ w", outcomes)
        return outcomes.reshape(shape)

    def detect(self, w: ArrayLike | Setting, X: ArrayLike, rng: Seed = None) -> Floats:
        """One shot per row of X, as the detectors' own outcomes in amplitude units: (n, detectors).

        `w` is weights, or a `Setting` of the dials. `setting(w).gain` turns the outcomes into estimates.

        Examples:
            >>> network = sl.SensorNetwork(readout="local")
            >>> outcomes = network.detect([1, 1], np.zeros((1000, 2)), rng=0)
            >>> bool(np.corrcoef(outcomes.T)[0, 1] < -0.9)
            True
        """
        design, rng = self.tuned(w).layout.design, np.random.default_rng(rng)
        data = self._arguments(np.ones(design.sensors), checks.finite("X", X))[1]
        limits.enforce_outcomes(len(data), design.detectors)
        outcomes = self._mixed(shots.outcomes, lambda misfiring: self.tuned(w, misfiring), data, rng)
        return outcomes if np.ndim(X) == 2 else outcomes[0]

    @static
    def moments(self, w: Array, X: Array) -> tuple[Array, Array]:
        """The exact mean and variance of what `measure` returns, each in its shape.

        If the weights, the data or a parameter are TensorFlow tensors, so are the results, in float64, and
        gradients flow to all of them. `w` is then a single row.
        """
        if is_tensor(w) or is_tensor(X) or self.has_tensors(*(1, *np.shape(w))[-2:]):
            return self._tensor_moments(w, X)
        weights, data, shape = self._arguments(w, X)
        mean, variance = noise.moments(np, self.sources(weights, checks.finite("X", data)), self.phase_noise)
        return mean.reshape(shape)[()], variance.reshape(shape)[()]

    @static
    def variance(self, w: Array) -> Array:
        """The variance of one estimate of w.x, at zero signal where the noise depends on the signal."""
        w = as_tensor(w) if is_tensor(w) else checks.floats("w", w)
        variance = self.direct().moments(w, np.zeros(w.shape[-1:]))[1]
        return variance if is_tensor(variance) or np.ndim(variance) else float(variance)

    def shoot(self, weights: Floats, data: Floats, rng: np.random.Generator) -> Floats:
        """`measure` without its checks, for weights (k, sensors) and transduced data (n, sensors)."""
        if type(rate := self.outlier_rate) is float and not rate:
            return shots.estimates(self._tuned(weights), data, self.backend, rng)
        return self._mixed(shots.estimates, lambda misfiring: self._tuned(weights, misfiring), data, rng)

    def sources(self, weights: Array, data: Array) -> list[tuple[Array, Moments]]:
        """For each state that the source can emit, its probability and the estimates' moments.

        Takes the arguments of `shoot`, or tensors. Under phase noise, the moments of p follow those of x.
        """
        if is_tensor(weights):
            misfiring, chances = zip(*self._chances(on_tensors=True), strict=True)
            return list(zip(chances, self._tensor_walk(weights, data, misfiring), strict=True))
        return [
            (chance, self._tuned(weights, misfiring).moments(data)) for misfiring, chance in self._chances()
        ]

    def sign_errors(self, w: Floats, data: Floats, signs: Array, intercept: float) -> Floats:
        """For each transduced sample, the chance that one estimate plus `intercept` lacks its sign, +-1."""
        errors = np.zeros(len(data))
        for misfiring, chance in self._chances():
            tuned = self._tuned(w[None], misfiring)
            jitters = self.now("phase_noise"), tuned.layout.own_jitter
            for share, mean, variance in noise.gaussian_parts(
                partial(tuned.observe, data), tuned.gain[0], *jitters
            ):
                errors += chance * share * special.ndtr(-signs * (mean + intercept) / np.sqrt(variance))
        return errors

    def tuned_by_tensor(self, w: Array) -> Tuned:
        """As `tuned`, for one row of weights as a tensor."""
        design, numbers = self.described(1, w.shape[0])
        rewired = self._rewired(self.layout(1, w.shape[0]), "gradients")
        return Tuned(Layout(design, _tensors(numbers), tensorflow()), w[None], rewired)

    def fingerprint(self) -> Hashable | None:
        """Equal only for networks whose moments are the same function of w and X. None if that is unknown."""
        if type(self) is not SensorNetwork or self is not self.direct() or self.has_tensors(1, 1):
            return None
        return self.frozen(1, 1), self.outlier_rate, self.outlier_state

    def _chances(self, on_tensors: bool = False) -> list[tuple[bool, Array]]:
        """Whether the source misfires, and how likely that is."""
        rate = (
            as_tensor(self.outlier_rate)
            if on_tensors and is_tensor(self.outlier_rate)
            else self.now("outlier_rate")
        )
        return [(False, 1 - rate), (True, rate)] if is_tensor(rate) or rate else [(False, 1.0)]

    def _mixed(
        self,
        take: Callable[..., Floats],
        tuned: Callable[[bool], Tuned],
        data: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        """Shots by `take`, in some of which the source misfires."""
        if not (rate := self.now("outlier_rate")):
            return take(tuned(False), data, self.backend, rng)
        faulty = rng.random(len(data)) < rate
        # On the fast engine, simulating spare shots beats copying the data.
        sound = slice(None) if self.backend is None else ~faulty
        taken = take(tuned(False), data[sound], self.backend, rng)
        outcomes = np.empty((len(data), taken.shape[1]))
        outcomes[sound], outcomes[faulty] = taken, take(tuned(True), data[faulty], self.backend, rng)
        return outcomes

    def _tensor_walk(self, weights: Array, data: Array, misfiring: tuple[bool, ...]) -> list[Moments]:
        sources = []
        for misfires in misfiring:  # the last one has all the numbers
            design, numbers = self.described(*weights.shape, misfiring=misfires)
            numbers, rewired = _tensors(numbers), None
            if self._overrides_program:
                rewired = self._rewired(Layout(design, numbers, tensorflow()), "gradients")
            sources.append((tuple(numbers), rewired))
        graph = in_graph(tensor_moments, design, tuple(sources), tuple(numbers))
        return graph(*numbers.values(), weights, data)

    def _tensor_moments(self, w: Array, X: Array) -> tuple[Array, Array]:
        w, X = as_tensor(w), as_tensor(X) if is_tensor(X) else checks.finite("X", X)
        single = len(X.shape) == 1
        X = X[None] if single else X
        data = as_tensor(self.transduce(as_tensor(X) if self.transducer_has_tensors else X))
        if len(w.shape) != 1 or len(data.shape) != 2 or data.shape[1] != w.shape[0]:
            raise ValueError(f"w must have shape (sensors,) and X (n, sensors), got {w.shape} and {X.shape}")
        mean, variance = noise.moments(tensorflow(), self.sources(w[None], data), self.phase_noise)
        return (mean[0, 0], variance[0, 0]) if single else (mean[:, 0], variance[:, 0])


def _tensors(numbers: dict[str, Array]) -> dict[str, Array]:
    return {name: as_tensor(value) for name, value in numbers.items()}
