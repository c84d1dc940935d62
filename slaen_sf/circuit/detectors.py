"""A Program's detectors: their outcomes, the distribution of those, and the light that they meet."""

import copy
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from slaen_sf import limits
from slaen_sf.backends.experiment import Experiment
from slaen_sf.circuit.conditioning import Conditioned
from slaen_sf.circuit.distributions import NormalOutcomes, OutcomeDistribution
from slaen_sf.circuit.observables import NO_JOINT_STATE, Observables
from slaen_sf.compiler import instructions, time_bins
from slaen_sf.compiler.gaussian.builder import READOUT, TableBuilder
from slaen_sf.compiler.gaussian.unrolling import unroll
from slaen_sf.compiler.instructions import counts_photons
from slaen_sf.compiler.programs import placed
from slaen_sf.errors import BackendError
from slaen_sf.gaussian.table import Batch, GateTable

import strawberryfields as sf

_FEW_OUTCOMES = 128
"""Up to this many, shots come from the distribution. Its covariance grows as their square, so more are
quicker on the built-in engine, one setting at a time."""
_NO_MOMENTS_OF_COUNTS = "photon counts are not Gaussian, so they have only shots: use sample"


class Detectors:
    """Compiles a Program. Its outcomes are in the order of their modes, and for each mode in that of time.

    Without detectors, the outcomes are all quadratures: every x, and then every p.

    Attributes:
        parameters: the names of the free parameters.
        measured: whether the Program has detectors.
        selected: for each detector's outcome, whether it is post-selected.
        unconditioned: the rows of the outcomes, with no regard for post-selection or for what is counted.
    """

    def __init__(self, program: sf.Program) -> None:
        self.parameters = tuple(time_bins.free_names(program))
        self._builder = builder = _built(program, self.parameters)
        readouts = np.asarray(builder.readouts, READOUT)
        self._readouts = readouts[np.argsort(readouts["mode"], kind="stable")]
        self._counted = counts_photons(self._readouts["kind"])
        self.measured = len(readouts) > 0
        self.selected = ~np.isnan(self._readouts["value"])
        if self.measured:
            rows = self._readouts["row"]
        else:
            xpxp = builder.rows(ref.ind for ref in program.register)
            rows = np.array(xpxp[::2] + xpxp[1::2])
        self.unconditioned = Observables.of(builder, rows)
        self._too_long = (
            isinstance(program, sf.TDMProgram) and len(rows) * builder.n_rows > limits.MAX_OUTCOMES
        )

    @cached_property
    def distribution(self) -> OutcomeDistribution:
        """That of the outcomes. Where they have only shots, it raises a `BackendError` that says why."""
        if not self.measured:
            return NormalOutcomes.of(self.quadratures)
        return NormalOutcomes(self.quadratures, self._readouts["value"])

    @cached_property
    def quadratures(self) -> Observables:
        """The outcomes as observables, for a caller that combines them. It raises as `distribution` does."""
        if self._why_only_shots:
            raise BackendError(self._why_only_shots)
        return self._given_selected(self.unconditioned.rows)

    @cached_property
    def light(self) -> Observables:
        """Both quadratures of the detected modes that are not post-selected, or else of all modes."""
        if not self.measured:
            return self.quadratures
        if self._builder.fed_forward:
            raise BackendError(NO_JOINT_STATE)
        if self._too_long or (self._counted & self.selected).any():
            raise BackendError(self._why_only_shots)
        if self.selected.all():
            raise BackendError("every detector is post-selected, so no outcome is left to learn from")
        return self._given_selected(self.unconditioned.rows[~self.selected]).conjugates

    def sample(self, batch: Batch, shots: int, rng: np.random.Generator) -> np.ndarray:
        """Outcomes (samples, shots, k). Counts alone come as integers."""
        k = len(self._readouts)
        if k <= _FEW_OUTCOMES and not self._why_only_shots:
            return self.distribution.sample(batch, shots, rng)
        outcomes = np.empty((len(batch.data), shots, k), int if self._counted.all() else float)
        for sample, experiment in enumerate(self._experiments(batch)):
            outcomes[sample] = experiment.sample(shots, rng).T
        return outcomes

    def check(self, batch: Batch) -> None:
        """Refuses values at which a gate is not physical."""
        for _ in self._experiments(batch):
            pass

    def _experiments(self, batch: Batch) -> Iterator[Experiment]:
        """The circuit at each sample's values, for the built-in engine."""
        table = self._whole_table
        feed_forward = self._builder.feed_forward
        for part in limits.chunks(len(batch.data), table.n_slots):
            for values in self.unconditioned.completed(batch._replace(data=batch.data[part])).values().T:
                named = dict(zip(self.parameters, values, strict=False)) if feed_forward else {}
                fed = tuple(gate.given(named) for gate in feed_forward)
                yield Experiment(table.gates, table.arguments(values), table.n_rows, self._readouts, fed)

    @cached_property
    def _whole_table(self) -> GateTable:
        """With the gates that reach no outcome too, since readouts and feed-forward go by positions in it."""
        return self._builder.table()

    @cached_property
    def _why_only_shots(self) -> str:
        """Why the outcomes have no distribution in closed form. It is empty if they have one."""
        if self._counted.any():
            return _NO_MOMENTS_OF_COUNTS
        if self._builder.feed_forward:
            return (
                f"the feed-forward {self._builder.feed_forward[0].expression} is not a displacement that is "
                "linear in the outcomes, so they are not Gaussian and have only shots: use sample"
            )
        if self._too_long:
            return (
                f"the covariance of {len(self.unconditioned.rows):,} outcomes is over the limit: use sample"
            )
        return ""

    def _given_selected(self, rows: np.ndarray) -> Observables:
        plain = self.unconditioned
        if not self.selected.any():
            return copy.replace(plain, rows=rows)
        chosen = self._readouts[self.selected]
        selected, values = chosen["row"].copy(), chosen["value"].copy()
        return Conditioned(
            plain.table, rows, plain.n_parameters, plain.expressions, plain.fed_forward, selected, values
        )


def _built(program: sf.Program, parameters: tuple[str, ...]) -> TableBuilder:
    """The gate table of a Program, with its time bins unrolled if it has any."""
    builder = TableBuilder(parameters)
    one_bin = time_bins.bin_commands(program)
    if one_bin is None:
        for instruction in instructions.read(map(placed, program.circuit)):
            builder.add(instruction)
    else:
        in_space = time_bins.is_unrolled_in_space(program)
        unroll(builder, program, one_bin, 1 if in_space else time_bins.unrolled_shots(program), in_space)
    return builder
