"""The built-in engine: the shots of a gate table whose arguments are numbers, and the state that it leaves.

Every outcome stays in its row to the end, so all are drawn after the last gate: the quadratures first, and
then the counts given those. Feed-forward that is not linear takes further care, as the methods explain.
"""

import copy
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.compiler.gaussian.builder import READOUT, TableBuilder
from slaen_sf.compiler.instructions import OutcomeKind, counts_photons
from slaen_sf.errors import BackendError
from slaen_sf.gaussian import gates, sampling
from slaen_sf.gaussian.branches import Branches
from slaen_sf.gaussian.forward import NO_ROWS, FactoredState, propagate, triangular
from slaen_sf.gaussian.schedule import Schedule, schedule
from slaen_sf.gaussian.trajectories import FeedForward, follow

_MOST_TRIALS_OF_COUNTS = 10**7
"""The shots that are tried in vain for each one with the selected counts. They take some seconds."""
_MOST_TRIALS_OF_QUADRATURES, _TRIALS_PER_SHOT = 10**6, 100
"""The same in all for quadratures that are selected after feed-forward, and what each shot adds to that."""
_FEWEST_TRIALS = 16
"""In one round. Fewer take no less time."""
_SPARE_SHOTS = 100
"""Are accepted beyond those asked for, so that the largest density is near its bound even for one shot."""
_IN_BRANCHES = 2**19
"""The numbers in the states of the shots that are followed at once."""
_MANY_SHOTS, _FEW_ROWS = 1000, 64
"""With more shots of fewer rows, the joint state is quicker, and to estimate the costs is a waste."""
_JOINT_OVERHEAD, _PER_NORMAL, _PER_PRODUCT = 30_000, 5, 1 / 16
"""Measured nanoseconds: to set a joint state up, to draw a normal number, and for a term of a product."""


@dataclass(frozen=True, eq=False)
class Experiment:
    """A circuit at one setting."""

    table: np.ndarray
    """Records of the type `GATE`."""
    arguments: Floats
    """One for each gate."""
    n_rows: int
    readouts: np.ndarray
    """Records of the type `READOUT`. One that has a value conditions all the others."""
    feed_forward: tuple[FeedForward, ...] = ()
    start: FactoredState = NO_ROWS
    """The state in which the first rows begin."""

    @classmethod
    def of(cls, builder: TableBuilder, start: FactoredState = NO_ROWS) -> Self:
        """For instructions without free parameters."""
        table = builder.table().gates
        readouts = np.asarray(builder.readouts, READOUT)
        return cls(
            table, table["offset"].copy(), builder.n_rows, readouts, tuple(builder.feed_forward), start
        )

    def sample(self, shots: int, rng: np.random.Generator) -> Floats:
        """Outcomes (readouts, shots), in amplitude units."""
        limits.enforce_outcomes(shots, len(self.readouts))
        counted = counts_photons(self.readouts["kind"])
        if counted.any():
            unknown = np.isnan(self.readouts["value"])
            for fed in self.feed_forward:
                inputs = counted & unknown & np.isin(self.readouts["row"], fed.rows)
                if inputs.any():
                    return self._fed_by_counts(fed.gate, inputs, shots, rng)
            if (counted & ~unknown).any():
                return self._heralded(counted & ~unknown, shots, rng)
        return self._unheralded(shots, rng)

    def given(self, which: np.ndarray | slice, values: Floats) -> Experiment:
        """With values for some readouts. Feed-forward from these alone becomes a plain gate."""
        readouts = self.readouts.copy()
        readouts["value"][which] = values
        known = self._values_by_row(readouts)
        arguments = self.arguments.copy()
        waiting = []
        for fed in self.feed_forward:
            if np.isnan(known[fed.rows]).any():
                waiting.append(fed)
            else:
                arguments[fed.gate] = fed.argument(*known[fed.rows])
        return copy.replace(self, readouts=readouts, arguments=arguments, feed_forward=tuple(waiting))

    def state(self, rows: Indices) -> FactoredState:
        """The final state of `rows`, given the quadratures that have values and averaged over the rest."""
        assert not self.feed_forward
        return propagate(
            self.table, self.arguments, self.start, self._values_by_row(self._quadratures()), rows
        )

    def _quadratures(self) -> np.ndarray:
        return self.readouts[~counts_photons(self.readouts["kind"])]

    def _values_by_row(self, readouts: np.ndarray) -> Floats:
        values = np.full(self.n_rows, np.nan)
        values[readouts["row"]] = readouts["value"]
        return values

    def _unheralded(self, shots: int, rng: np.random.Generator) -> Floats:
        """As `sample`, with no regard for selected counts."""
        readouts = self.readouts
        counted = counts_photons(readouts["kind"])
        drawn = ~counted & np.isnan(readouts["value"])
        if drawn.all():
            return self._plain_quadratures(readouts["row"].copy(), shots, rng)
        outcomes = readouts["value"][:, None].repeat(shots, 1)
        if drawn.any() or counted.any():
            rows = readouts["row"][drawn]
            x_rows = readouts["row"][counted]
            method = self._from_branches if self.feed_forward else self._from_joint_state
            found = method(rows, np.concatenate([x_rows, x_rows + 1]), shots, rng)
            outcomes[drawn], outcomes[counted] = found[: len(rows)], found[len(rows) :]
        return outcomes

    def _plain_quadratures(self, rows: Indices, shots: int, rng: np.random.Generator) -> Floats:
        """Where nothing is selected or counted: by the quicker of trajectories and the joint state."""
        if self.feed_forward or shots <= _MANY_SHOTS or self.n_rows >= _FEW_ROWS:
            plan = schedule(self.table, self.n_rows, len(self.start.mean), rows, rows[:0])
            if self.feed_forward or _trajectories_are_quicker(plan, len(self.table), len(rows), shots):
                return follow(
                    self.table, self.arguments, plan, self.start, self.feed_forward, rows, shots, rng
                )
        return self.state(rows).sample(shots, rng)

    def _from_joint_state(
        self, rows: Indices, counted: Indices, shots: int, rng: np.random.Generator
    ) -> Floats:
        """The outcomes in `rows`, and then the counts of the modes in `counted` (all x, then all p)."""
        state = self.state(np.concatenate([rows, counted]))
        if not len(counted):
            return state.sample(shots, rng)
        # In a triangular factor, the k quadratures fix the first k noises. The rest make the counted state.
        k = len(rows)
        factor = triangular(state.factor)
        means = sampling.draw(state.mean[None], factor[None, :, :k], shots if k else 1, rng)[0]
        rest = factor[k:, k:]
        counts = self._counts(means[:, k:], (rest @ rest.T)[None], shots, rng)
        return np.vstack([means[:, :k].T, counts]) if k else counts

    def _counts(self, means: Floats, covariances: Floats, shots: int, rng: np.random.Generator) -> np.ndarray:
        """(counters, shots) for light of these moments, with the dark counts."""
        from slaen_sf.photons.counting import count  # it loads SciPy's graphs, which most runs never need

        counters = self.readouts[counts_photons(self.readouts["kind"])]
        counts = count(means, covariances, counters["kind"] == OutcomeKind.CLICK, shots, rng)
        if counters["dark_counts"].any():
            counts += rng.poisson(counters["dark_counts"], counts.shape)
        return counts.T

    def _from_branches(self, rows: Indices, counted: Indices, shots: int, rng: np.random.Generator) -> Floats:
        """As `_from_joint_state`, where non-linear feed-forward gives each shot a state of its own.

        A quadrature that is selected after the feed-forward favours some shots. So this is rejection
        sampling: a trial is accepted with that value's density over the largest density among the trials.
        """
        first = self.feed_forward[0].gate
        quadratures = self._quadratures()
        is_early = quadratures["position"] <= first
        selected_late = quadratures[~is_early & ~np.isnan(quadratures["value"])]
        known = self._values_by_row(quadratures[is_early])
        common = propagate(
            self.table[:first], self.arguments[:first], self.start, known, np.arange(self.n_rows)
        )
        common = FactoredState(common.mean, triangular(common.factor))
        noises = 2 * int(gates.adds_noise(self.table["kind"][first:]).sum())
        most_at_once = max(1, _IN_BRANCHES // (self.n_rows * (self.n_rows + noises)))

        wanted = shots + (_SPARE_SHOTS if len(selected_late) else 0)
        outcomes = []
        scores = np.zeros(0)
        largest = -np.inf
        accepted = tried = 0
        while accepted < wanted:
            if tried > _MOST_TRIALS_OF_QUADRATURES + _TRIALS_PER_SHOT * shots:
                raise BackendError(
                    "the post-selected values are too unlikely after this non-linear feed-forward"
                )
            size = min(math.ceil((wanted - accepted) * (tried + 1) / (accepted + 1)), most_at_once)
            branches = Branches(common, noises, size)
            trials = self._follow_branches(branches, selected_late, rows, counted, rng)
            tried += size
            largest = max(largest, branches.log_density.max())
            # A score is over `largest` with the chance density / largest density, whatever that becomes.
            score = branches.log_density + rng.exponential(size=size)
            outcomes.append(trials[:, score >= largest])
            scores = np.append(scores, score[score >= largest])
            accepted = int((scores >= largest).sum())
        return np.hstack(outcomes)[:, scores >= largest][:, :shots]

    def _follow_branches(
        self,
        branches: Branches,
        selected: np.ndarray,
        rows: Indices,
        counted: Indices,
        rng: np.random.Generator,
    ) -> Floats:
        """From the first feed-forward on. Each outcome is drawn after as many selections as it can be."""
        known = {
            row: value for row, value in self.readouts[["row", "value"]].tolist() if not math.isnan(value)
        }
        to_select = sorted(selected[["position", "row", "value"]].tolist(), reverse=True)
        fed_at = {fed.gate: fed for fed in self.feed_forward}
        first = self.feed_forward[0].gate

        def outcome(row: int) -> Any:
            if row not in known:
                known[row] = branches.draw(row, rng)
            return known[row]

        for gate, (kind, u, v) in enumerate(self.table[["kind", "u", "v"]][first:].tolist(), first):
            fed = fed_at.get(gate)
            branches.act(kind, u, v, fed.argument(*map(outcome, fed.rows)) if fed else self.arguments[gate])
            while to_select and to_select[-1][0] == gate + 1:
                _, row, value = to_select.pop()
                branches.select(row, value)
        quadratures = [outcome(row) for row in rows.tolist()]
        means, covariances = branches.moments(counted)
        counts = self._counts(means, covariances, len(means), rng) if len(counted) else ()
        return np.vstack([*quadratures, *counts])

    def _fed_by_counts(self, gate: int, inputs: np.ndarray, shots: int, rng: np.random.Generator) -> Floats:
        """Draws the counts that `gate` reads, and then the rest as if each pattern had been selected."""
        before = self.readouts["position"] <= gate
        if not np.isnan(self.readouts["value"][~before]).all():
            raise BackendError("nothing can be post-selected after a feed-forward from photon counts")
        early = copy.replace(
            self,
            table=self.table[:gate],
            arguments=self.arguments[:gate],
            readouts=self.readouts[before],
            feed_forward=tuple(fed for fed in self.feed_forward if fed.gate < gate),
        )
        counts = early.sample(shots, rng)[inputs[before]]
        patterns, pattern_of = np.unique(counts.T, axis=0, return_inverse=True)
        outcomes = np.empty((len(self.readouts), shots))
        for number, pattern in enumerate(patterns):
            members = np.flatnonzero(pattern_of.ravel() == number)
            outcomes[:, members] = self.given(inputs, pattern).sample(len(members), rng)
        return outcomes

    def _heralded(self, selected: np.ndarray, shots: int, rng: np.random.Generator) -> Floats:
        """Rejection sampling, as on a bench: shots without the `selected` counts are thrown away."""
        wanted = self.readouts["value"][selected, None]
        parts = []
        accepted = tried = 0
        while accepted < shots:
            if tried > _MOST_TRIALS_OF_COUNTS * (accepted + 1):
                raise BackendError(
                    f"the counts {wanted.ravel().astype(int).tolist()} are too rare to select: "
                    f"they came up {accepted} times in {tried:,} shots"
                )
            likely_enough = (shots - accepted) * (tried + 1) // (accepted + 1)
            size = min(max(likely_enough, _FEWEST_TRIALS), limits.CHUNK)
            trials = self._unheralded(size, rng)
            parts.append(trials[:, (trials[selected] == wanted).all(0)])
            accepted += parts[-1].shape[1]
            tried += size
        return np.hstack(parts)[:, :shots]


def _trajectories_are_quicker(plan: Schedule, n_gates: int, k: int, shots: int) -> bool:
    """Than shots from the joint state of k outcomes, by a rough count of nanoseconds."""
    trajectories = shots * (n_gates + _PER_NORMAL * plan.sources)
    height = plan.height + 2 * k
    walk = 4 * height * n_gates  # a factor has up to four columns for each row
    folding = plan.sources * height**2 / 4
    return trajectories < _JOINT_OVERHEAD + walk + folding + shots * k * (_PER_NORMAL + _PER_PRODUCT * k)
