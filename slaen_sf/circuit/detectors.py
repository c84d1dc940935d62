"""A Program's outcomes: which there are, what can be computed of them, and their shots."""

import copy
from functools import cached_property

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Array, Floats, Indices
from slaen_sf.backends import time_domain
from slaen_sf.backends.experiment import Experiment, reactions
from slaen_sf.backends.expressions import Expressions
from slaen_sf.backends.lowering import COUNT, READING, Lowering
from slaen_sf.circuit import whitening
from slaen_sf.circuit.adaptive import NO_JOINT_STATE, Conditioned, FedForward, Unavailable
from slaen_sf.circuit.compiled import Compiled
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.normals import standard_normal
from slaen_sf.gaussian.table import Batch, GateTable

import strawberryfields as sf

_FEW = 128
"""Up to this many outcomes, shots are drawn from their covariance."""


class Detectors:
    """The outcomes are in the order of their modes, and for each mode in the order of time.

    Attributes:
        compiled: gives the outcomes' moments, or says why it cannot.
        selected: for each outcome, whether it is post-selected.
    """

    def __init__(self, program: sf.Program) -> None:
        self.parameters = tuple(time_domain.free_names(program))
        self._lowering = lowering = Lowering(self.parameters)
        in_time = isinstance(program, sf.TDMProgram)
        if in_time and (commands := time_domain.bin_commands(program)) is not None:
            in_space = program.space_unrolled_circuit is not None
            time_domain.unroll(
                lowering, program, commands, 1 if in_space else program._unrolled_shots or 1, in_space
            )
        else:
            for command in program.circuit:
                lowering.add(command)
        readings = np.asarray(lowering.readings, READING)
        self._readings = readings = readings[np.argsort(readings["mode"], kind="stable")]
        self.measured, self._counted = len(readings) > 0, readings["kind"] >= COUNT
        self.selected = ~np.isnan(readings["value"])
        quadratures = [] if self.measured else lowering.rows(ref.ind for ref in program.register)
        self._plain = Compiled.of(
            lowering, readings["row"] if self.measured else quadratures[::2] + quadratures[1::2]
        )
        self._too_long = in_time and len(self._plain.rows) * lowering.n_rows > limits.MAX_OUTCOMES
        self.compiled = self._for_moments()

    @cached_property
    def informative(self) -> Compiled:
        """The outcomes that are not post-selected."""
        if not isinstance(self.compiled, Conditioned):
            return self.compiled
        return self._free(self.compiled)

    @cached_property
    def state(self) -> Compiled:
        """Both quadratures of the light that reaches their detectors."""
        if not self.measured:
            return self.compiled
        if self._lowering.feeds_forward:
            return self._unavailable(NO_JOINT_STATE)
        if self._too_long or (self._counted & self.selected).any():
            return self.compiled
        return (self._free(self._conditioned()) if self.selected.any() else self._plain).conjugates

    def experiments(self, batch: Batch) -> list[Experiment]:
        """One for each sample, once its values are found to be physical."""
        table, batch = self._table, self._plain.completed(batch)
        kinds: Array = table.gates["kind"]
        found = []
        for values in np.vstack([batch.values(), np.zeros(len(batch.data))]).T:
            arguments = table.gates["offset"] + table.gates["factor"] * values[table.gates["slot"]]
            if not np.isfinite(arguments).all() or gates.unphysical(kinds, arguments).any():
                raise table.refusal(batch)
            named = dict(zip(self.parameters, values, strict=False)) if self._lowering.feeds else {}
            found.append(
                Experiment(
                    table.gates, arguments, table.n_rows, self._readings, reactions(self._lowering, named)
                )
            )
        return found

    def sample(self, batch: Batch, shots: int, rng: np.random.Generator) -> np.ndarray:
        """(samples, shots, k). Counts alone come as integers."""
        if len(self._readings) <= _FEW and not isinstance(self.informative, Unavailable):
            return self._from_moments(batch, shots, rng)
        outcomes = np.empty(
            (len(batch.data), shots, len(self._readings)), int if self._counted.all() else float
        )
        for part in limits.chunks(len(batch.data), len(self._table.gates)):
            for sample, experiment in enumerate(
                self.experiments(batch._replace(data=batch.data[part])), part.start
            ):
                outcomes[sample] = experiment.sample(shots, rng).T
        return outcomes

    def _from_moments(self, batch: Batch, shots: int, rng: np.random.Generator) -> Floats:
        mean, covariance = self.informative.moments(batch)
        drawn = standard_normal((len(batch.data), shots, mean.shape[1]), rng)
        if mean.shape[1] == 1:
            drawn *= np.sqrt(covariance)
        else:
            drawn = drawn @ whitening.square_root(self.informative, batch, covariance).mT
        drawn += mean[:, None]
        if not self.selected.any():
            return drawn
        outcomes = np.tile(self._readings["value"], (len(drawn), shots, 1))
        outcomes[..., ~self.selected] = drawn
        return outcomes

    @cached_property
    def _table(self) -> GateTable:
        return self._lowering.table()

    def _for_moments(self) -> Compiled:
        plain = self._plain
        if self._counted.any():
            return self._unavailable("photon counts are not Gaussian, so they have only shots: use sample")
        if self._lowering.feeds:
            return self._unavailable(
                f"the feed-forward {self._lowering.feeds[0].expression} is not a displacement that is "
                "linear in the outcomes, so they are not Gaussian and have only shots: use sample"
            )
        if self._too_long:
            return self._unavailable(
                f"the covariance of {len(plain.rows):,} outcomes is over the limit: use sample"
            )
        if self.selected.any():
            return self._conditioned()
        return FedForward(*self._fields()) if self._lowering.feeds_forward else plain

    def _conditioned(self) -> Conditioned:
        chosen = self._readings[self.selected]
        return Conditioned(
            *self._fields(), chosen["row"].copy(), chosen["value"].copy(), self._lowering.feeds_forward
        )

    def _free(self, conditioned: Conditioned) -> Compiled:
        if self.selected.all():
            return self._unavailable("every detector is post-selected, so no outcome is left to learn from")
        return copy.replace(conditioned, rows=conditioned.rows[~self.selected])

    def _unavailable(self, reason: str) -> Unavailable:
        return Unavailable(*self._fields(), reason)

    def _fields(self) -> tuple[GateTable, Indices, int, Expressions]:
        plain = self._plain
        return plain.table, plain.rows, plain.n_parameters, plain.expressions
