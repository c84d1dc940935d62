"""Any Gaussian Program, compiled once."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks, limits
from slaen_sf.arrays import Array, Floats, Seed, in_graph, numeric, static
from slaen_sf.backends import external
from slaen_sf.circuit import quantum_fisher
from slaen_sf.circuit.detectors import Detectors
from slaen_sf.circuit.distributions import NormalOutcomes
from slaen_sf.circuit.template import Template
from slaen_sf.circuit.values import Reader, Shape, shaped
from slaen_sf.display import html_summary
from slaen_sf.gaussian.table import Batch, Moments

import strawberryfields as sf

if TYPE_CHECKING:
    from slaen_sf.circuit.fit import Fit

type PullBack = Callable[[ArrayLike, ArrayLike], Floats]


class Circuit:
    """A Gaussian `sf.Program` as a function of its free parameters. It is immutable.

    Every method takes `values` for the parameters: a dict by name, whose entries broadcast to a batch of
    shape `...`, or one array `(..., parameters)`. Results are in amplitude units, where the vacuum has
    variance 1/4. The k *outcomes* are the detectors in the order of their modes: one for a homodyne, and the
    real and imaginary part for a heterodyne, and a count for a photon counter or a threshold detector. A
    `TDMProgram` has those for each time bin in turn. A post-selected outcome is constant, and conditions all
    the others. Photon counts have only shots, and so has any feed-forward other than a displacement that is
    linear in the outcomes.

    If a value is a TensorFlow tensor, moments and Fisher information are float64 tensors, and can be
    differentiated twice: eagerly, under `tf.function` and XLA, or in a Keras layer.

    Args:
        program: any Gaussian operations, with expressions of `program.params(...)` in any argument.
        backend: what takes the shots of `sample`: None for the built-in engine, an `sf.Engine`, an
            `sf.RemoteEngine`, or an object with `run(program, shots=...)`.

    Attributes:
        parameters: their names, in the Program's order.
        n_outcomes: the number of outcomes in a shot, k.

    Examples:
        >>> program = sf.Program(1)
        >>> r, eta = program.params("r", "eta")
        >>> with program.context as q:
        ...     _ = sf.ops.Sgate(r) | q
        ...     _ = sf.ops.LossChannel(eta) | q
        ...     _ = sf.ops.MeasureX | q
        >>> mean, covariance = sl.Circuit(program).moments({"r": 1.0, "eta": [1.0, 0.5]})
        >>> covariance[:, 0, 0].round(4)
        array([0.0338, 0.1419])
    """

    parameters: tuple[str, ...]
    n_outcomes: int
    backend: Any
    detectors: Detectors
    _template: Template
    _read: Reader

    def __init__(self, program: sf.Program, backend: Any = None) -> None:
        if not isinstance(program, sf.Program):
            raise ValueError(f"program must be an sf.Program, got {checks.shown(program)}")
        with in_linear_time():
            detectors = Detectors(program)
            vars(self).update(
                parameters=detectors.parameters,
                n_outcomes=len(detectors.unconditioned.rows),
                backend=external.checked_backend("backend", backend),
                detectors=detectors,
                _template=Template(program),
                _read=Reader(detectors.parameters, detectors.unconditioned),
            )

    @static
    def moments(self, values: Any = None) -> Moments:
        """The outcomes' exact mean `(..., k)` and covariance `(..., k, k)`.

        Without detectors they are those of every quadrature: all x, then all p.
        """
        batch, shape = self._read(values)
        distribution = self.detectors.distribution
        mean, covariance = _call(type(distribution).moments, distribution, batch)
        return Moments(shaped(mean, batch, shape), shaped(covariance, batch, shape))

    def vjp(self, values: Any) -> tuple[Moments, PullBack]:
        """The moments, and a function that turns a cost's gradient by them into that by the parameters.

        `pull_back(d_mean, d_covariance)` takes what broadcasts to the moments' shapes, and returns
        `(..., parameters)`. It needs no TensorFlow, and costs about as much for all parameters as for one.
        """
        batch, shape = self._numbers(values)
        if batch.data.base is not None:  # the caller may reuse its array before pulling back
            batch = Batch(batch.shared, batch.columns, batch.data.copy(), batch.linear)
        distribution = self.detectors.distribution
        mean, covariance = distribution.moments(batch)
        moments = Moments(shaped(mean, batch, shape), shaped(covariance, batch, shape))
        k = self.n_outcomes

        def pull_back(d_mean: ArrayLike, d_covariance: ArrayLike) -> Floats:
            seeds = _seed("d_mean", d_mean, shape, (k,)), _seed("d_covariance", d_covariance, shape, (k, k))
            return shaped(distribution.pull_back(batch, *seeds), batch, shape)

        return moments, pull_back

    def sample(self, values: Any = None, shots: int = 1, rng: Seed = None) -> Floats:
        """Outcomes `(..., shots, k)` from the backend, as an array. Shots have no gradient."""
        self._need_detectors("sample")
        batch, shape = self._numbers(values)
        shots = checks.count("shots", shots)
        rng = np.random.default_rng(rng)
        k = self.n_outcomes
        limits.enforce_outcomes(len(batch.data) * shots, k)
        if not external.is_built_in(self.backend):
            self.detectors.check(batch)
            settings = batch.values().T.repeat(shots, 0)
            outcomes = external.run_each(self.backend, self._template.numeric, settings, k, rng)
            return outcomes.reshape(*shape, shots, k)
        return self.detectors.sample(batch, shots, rng).reshape(*shape, shots, k)

    def program(self, values: Any = None) -> sf.Program:
        """A new numeric Program for one set of values. Without values, one with the free parameters."""
        if values is None:
            return self._template.symbolic()
        batch, shape = self._read(values)
        if shape:
            raise ValueError(f"a Program takes one value of each parameter, got a batch of shape {shape}")
        if type(batch.data) is np.ndarray:
            self.detectors.check(batch)
        return self._template.numeric(batch.values()[:, 0])

    @static
    def fisher_information(self, values: Any, about: Sequence[str] | None = None) -> Array:
        """What one shot's outcomes tell of the parameters `about` (by default all), as `(..., a, a)`.

        Its inverse, over the number of shots, is the least covariance of unbiased estimates of them.
        """
        self._need_detectors("fisher_information")
        distribution = self.detectors.distribution
        return self._information(type(distribution).fisher_information, distribution, values, about)

    @static
    def quantum_fisher_information(self, values: Any, about: Sequence[str] | None = None) -> Array:
        """As `fisher_information`, of the state that reaches the detectors, or without any of all modes.

        No measurement of that state has more. A homodyne's angle counts as a phase shift of its light. At a
        pure state it is the limit from the mixed ones nearby. That is infinite if the parameter mixes the
        state to first order, as loss does to squeezed light. Under feed-forward there is no one state, and
        it is refused.
        """
        return self._information(quantum_fisher.information, self.detectors.light, values, about)

    def fit(self, outcomes: ArrayLike, known: Any = None, start: Any = None) -> "Fit":  # noqa: UP037
        """Find unknown parameters from recorded shots, by maximum likelihood. It needs no TensorFlow.

        Shots that the model gives less than once in 10,000 are left out as outliers. It warns if the model
        does not fit, and names any combination of unknowns that the shots cannot fix.

        Args:
            outcomes: `(n, k)` in amplitude units, in the order in which they were taken.
            known: the known parameters by name, each as one number or one per shot.
            start: a guess for each of the others, by name.

        Returns:
            A `Fit`, with `values` and `stderr` by name.

        Examples:
            >>> program = sf.Program(1)
            >>> r, angle = program.params("r", "angle")
            >>> with program.context as q:
            ...     _ = sf.ops.Sgate(r) | q
            ...     _ = sf.ops.MeasureHomodyne(angle) | q
            >>> circuit, angles = sl.Circuit(program), np.linspace(0, np.pi, 10_000)
            >>> outcomes = circuit.sample({"r": 0.8, "angle": angles}, rng=0)[:, 0]
            >>> fit = circuit.fit(outcomes, known={"angle": angles}, start={"r": 0.3})
            >>> round(fit.values["r"], 1), round(fit.stderr["r"], 3)
            (0.8, 0.008)
        """
        from slaen_sf.circuit import fit

        self._need_detectors("fit")
        outcomes = fit.checked_outcomes(outcomes, self.n_outcomes)
        distribution = self.detectors.distribution
        assert isinstance(distribution, NormalOutcomes)  # the one kind that has a likelihood to fit
        model = fit.CircuitModel(distribution, self.parameters, known, start, len(outcomes))
        found = fit.fit(model, outcomes.compress(~self.detectors.selected, 1))
        fit.warn_of_misfit(found)
        fit.warn_of_undetermined(found)
        return found

    def replace(self, *, backend: Any) -> Circuit:
        """The same circuit on another backend, without compiling it again."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), backend=external.checked_backend("backend", backend))
        return other

    def _information(self, function: Callable[..., Array], subject: Any, values: Any, about: Any) -> Array:
        batch, shape = self._read(values)
        slots = tuple(self._read.slots(about).tolist())
        return shaped(_call(function, subject, batch, slots), batch, shape)

    def _numbers(self, values: Any) -> tuple[Batch, Shape]:
        """Reads the values as arrays, even if they are tensors."""
        batch, shape = self._read(values)
        if type(batch.data) is not np.ndarray:
            batch = batch._replace(shared=numeric(batch.shared), data=numeric(batch.data))
        return batch, shape

    def _need_detectors(self, method: str) -> None:
        if not self.detectors.measured:
            raise ValueError(f"{method} needs detectors, and the Program has no measurement")

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a Circuit is immutable: make a new one in place of setting {name}")

    def __repr__(self) -> str:
        return f"Circuit(parameters={checks.shown(self.parameters)}, n_outcomes={self.n_outcomes})"

    def _repr_html_(self) -> str:
        outcomes = f"{self.n_outcomes} {'from detectors' if self.detectors.measured else 'quadratures'}"
        return html_summary("Circuit", {"parameters": checks.shown(self.parameters), "outcomes": outcomes})


@contextmanager
def in_linear_time() -> Iterator[None]:
    """Pauses Python's garbage collector, which would search a large new circuit's objects again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _call(function: Callable[..., Any], subject: Any, batch: Batch, *options: Any) -> Any:
    """`function(subject, batch, *options)`. On tensors it runs as a graph, which is traced only once."""
    if type(batch.data) is np.ndarray:
        return function(subject, batch, *options)
    graph = in_graph(_on_tensors, function, subject, batch.columns.tobytes(), batch.linear, options)
    return graph(batch.shared, batch.data)


def _on_tensors(
    function: Callable[..., Any],
    subject: Any,
    columns: bytes,
    linear: bool,
    options: Any,
    shared: Array,
    data: Array,
) -> Any:
    """The call in `_call`, with what is hashable first and the tensors last."""
    return function(subject, Batch(shared, np.frombuffer(columns, np.intp), data, linear), *options)


def _seed(name: str, value: ArrayLike, shape: Shape, each: tuple[int, ...]) -> Floats:
    """A cost's gradient by one of the moments, which has the shape `each`, as (samples or 1, *each)."""
    if isinstance(value, float | int):
        seed = np.empty((1, *each))
        seed.fill(value)  # quicker than np.full
        return seed
    seed = checks.floats(name, value)
    if seed.shape == each:
        return np.ascontiguousarray(seed)[None]
    try:
        return np.array(np.broadcast_to(seed, shape + each), order="C").reshape(-1, *each)
    except ValueError:
        raise ValueError(f"{name} must broadcast to the shape {shape + each}, got {seed.shape}") from None
