"""A lowered circuit whose parameters have values: its shots, and the state that it leaves."""

import copy
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.lowering import CLICK, COUNT, READING, Lowering
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.branches import Branches
from slaen_sf.gaussian.normals import standard_normal
from slaen_sf.gaussian.schedule import schedule
from slaen_sf.gaussian.state import NOTHING, State, propagate, triangular
from slaen_sf.gaussian.trajectories import Reaction, follow

MOST_TRIALS = 10**7
"""Shots that are tried in vain before a selected count is given up."""
_MOST_RUNS = 10**6
"""The same for a selected quadrature."""
_IN_BRANCHES = 2**19
"""The numbers in the states of runs that are followed at once."""
_NO_ROWS = np.zeros(0, np.intp)


@dataclass(frozen=True, eq=False)
class Experiment:
    table: np.ndarray
    arguments: Floats
    n_rows: int
    readings: np.ndarray
    reactions: tuple[Reaction, ...] = ()
    start: State = NOTHING
    """Of the first rows."""

    @classmethod
    def of(cls, lowering: Lowering, start: State = NOTHING) -> Self:
        """For one without free parameters."""
        table, readings = lowering.table().gates, np.asarray(lowering.readings, READING)
        return cls(table, table["offset"].copy(), lowering.n_rows, readings, reactions(lowering, {}), start)

    def sample(self, shots: int, rng: np.random.Generator) -> Floats:
        """(readings, shots), in amplitude units. A reading that has a value conditions all the others."""
        limits.enforce_outcomes(shots, len(self.readings))
        counted, free = self.readings["kind"] >= COUNT, np.isnan(self.readings["value"])
        if not counted.any():
            return self._unsifted(shots, rng)
        for reaction in self.reactions:
            if (fed := counted & free & np.isin(self.readings["row"], reaction.rows)).any():
                return self._by_counts(reaction.gate, fed, shots, rng)
        if (selected := counted & ~free).any():
            return self._sifted(selected, shots, rng)
        return self._unsifted(shots, rng)

    def given(self, which: np.ndarray | slice, values: Floats) -> Experiment:
        """With values for some readings. The gates that react to nothing else become plain ones."""
        readings, arguments, left = self.readings.copy(), self.arguments.copy(), []
        readings["value"][which] = values
        known = self._by_row(readings)
        for reaction in self.reactions:
            if np.isnan(inputs := known[reaction.rows]).any():
                left.append(reaction)
            else:
                arguments[reaction.gate] = reaction.argument(*inputs)
        return copy.replace(self, readings=readings, arguments=arguments, reactions=tuple(left))

    def state(self, rows: Indices) -> State:
        """Given the quadratures that have values, and averaged over the other readings."""
        assert not self.reactions
        known = self._by_row(self.readings[self.readings["kind"] < COUNT])
        return propagate(self.table, self.arguments, self.start, known, rows)

    def _by_row(self, readings: np.ndarray) -> Floats:
        values = np.full(self.n_rows, np.nan)
        values[readings["row"]] = readings["value"]
        return values

    def _unsifted(self, shots: int, rng: np.random.Generator) -> Floats:
        """With no regard for selected counts."""
        readings = self.readings
        counted = readings["kind"] >= COUNT
        drawn = ~counted & np.isnan(readings["value"])
        if drawn.all():
            return self._quadratures(readings["row"].copy(), shots, rng)
        outcomes = readings["value"][:, None].repeat(shots, 1)
        if drawn.any() or counted.any():
            rows, wires = readings["row"][drawn], readings["row"][counted]
            way = self._branching if self.reactions else self._jointly
            found = way(rows, np.concatenate([wires, wires + 1]), shots, rng)
            outcomes[drawn], outcomes[counted] = found[: len(rows)], found[len(rows) :]
        return outcomes

    def _quadratures(self, rows: Indices, shots: int, rng: np.random.Generator) -> Floats:
        """By following every shot, or from the outcomes' joint state, whichever takes fewer nanoseconds."""
        if not self.reactions and shots > 1000 and self.n_rows < 64:  # too small to be worth the thought
            return self.state(rows).sample(shots, rng)
        plan, k = schedule(self.table, self.n_rows, len(self.start.mean), rows, _NO_ROWS), len(rows)
        height, work = plan.height + 2 * k, len(self.table)
        each = shots * (work + 5 * plan.sources)
        joint = 3e4 + shots * k * (5 + k / 16) + 4 * height * work + plan.sources * height**2 / 4
        if self.reactions or each < joint:
            return follow(self.table, self.arguments, plan, self.start, self.reactions, rows, shots, rng)
        return self.state(rows).sample(shots, rng)

    def _jointly(self, rows: Indices, wires: Indices, shots: int, rng: np.random.Generator) -> Floats:
        """The outcomes in `rows`, and then the counts of the `wires` (all x, then all p) given those."""
        state, k = self.state(np.concatenate([rows, wires])), len(rows)
        if not len(wires):
            return state.sample(shots, rng)
        factor, normals = triangular(state.factor), standard_normal((k, shots), rng)
        means = state.mean[:, None] + (factor[:, :k] @ normals if k else 0)
        counts = self._counts(means[k:].T, (factor[k:, k:] @ factor[k:, k:].T)[None], shots, rng)
        return np.vstack([means[:k], counts]) if k else counts

    def _counts(self, means: Floats, covariances: Floats, shots: int, rng: np.random.Generator) -> np.ndarray:
        from slaen_sf.gaussian.counting import count

        counters = self.readings[self.readings["kind"] >= COUNT]
        counts = count(means, covariances, counters["kind"] == CLICK, shots, rng)
        if counters["dark_counts"].any():
            counts += rng.poisson(counters["dark_counts"], counts.shape)
        return counts.T

    def _branching(self, rows: Indices, wires: Indices, shots: int, rng: np.random.Generator) -> Floats:
        """As `_jointly`, where non-linear feed-forward gives each run a state of its own.

        A quadrature that is selected after that favours some runs. So they are kept in proportion to its
        density, over the largest density that is met until there are 100 runs to spare.
        """
        first, quadratures = self.reactions[0].gate, self.readings[self.readings["kind"] < COUNT]
        early = self._by_row(quadratures[quadratures["gates"] <= first])
        late = quadratures[(quadratures["gates"] > first) & ~np.isnan(quadratures["value"])]
        state = propagate(
            self.table[:first], self.arguments[:first], self.start, early, np.arange(len(early))
        )
        start = State(state.mean, triangular(state.factor))
        noises = 2 * int(np.isin(self.table["kind"][first:], [gates.LOSS, gates.NOISE]).sum())
        most = max(1, _IN_BRANCHES // (self.n_rows * (self.n_rows + noises)))
        wanted = shots + 100 * bool(len(late))
        outcomes, scores, best, tried = [], np.zeros(0), -np.inf, 0
        while (found := int((scores >= best).sum())) < wanted:
            if tried > _MOST_RUNS + 100 * shots:
                raise BackendError(
                    "the post-selected values are too unlikely after this non-linear feed-forward"
                )
            size = min(math.ceil((wanted - found) * (tried + 1) / (found + 1)), most)
            branches = Branches(start, noises, size)
            part = self._run(branches, late, rows, wires, rng)
            best, tried = max(best, branches.log_density.max()), tried + size
            score = branches.log_density + rng.exponential(size=size)  # over `best` with just that chance
            outcomes.append(part[:, score >= best])
            scores = np.append(scores, score[score >= best])
        return np.hstack(outcomes)[:, scores >= best][:, :shots]

    def _run(
        self,
        branches: Branches,
        selected: np.ndarray,
        rows: Indices,
        wires: Indices,
        rng: np.random.Generator,
    ) -> Floats:
        """From the first reaction on. An outcome is drawn as late as it can be, after the most selections."""
        known = {
            row: value for row, value in self.readings[["row", "value"]].tolist() if not math.isnan(value)
        }
        pending = sorted(selected[["gates", "row", "value"]].tolist(), reverse=True)
        reactions, first = {reaction.gate: reaction for reaction in self.reactions}, self.reactions[0].gate

        def outcome(row: int) -> Any:
            if row not in known:
                known[row] = branches.draw(row, rng)
            return known[row]

        for gate, (kind, u, v) in enumerate(self.table[["kind", "u", "v"]][first:].tolist(), first):
            argument = self.arguments[gate]
            if reaction := reactions.get(gate):
                argument = reaction.argument(*map(outcome, reaction.rows))
            branches.act(kind, u, v, argument)
            while pending and pending[-1][0] == gate + 1:
                branches.select(*pending.pop()[1:])
        found, moments = [outcome(row) for row in rows.tolist()], branches.moments(wires)
        return np.vstack([*found, *(self._counts(*moments, len(moments[0]), rng) if len(wires) else ())])

    def _by_counts(self, gate: int, fed: np.ndarray, shots: int, rng: np.random.Generator) -> Floats:
        """Feed-forward from counts: draw those first, then the rest as if each pattern had been selected."""
        before = self.readings["gates"] <= gate
        if not np.isnan(self.readings["value"][~before]).all():
            raise BackendError("nothing can be post-selected after a feed-forward from photon counts")
        early = copy.replace(
            self,
            table=self.table[:gate],
            arguments=self.arguments[:gate],
            readings=self.readings[before],
            reactions=tuple(reaction for reaction in self.reactions if reaction.gate < gate),
        )
        patterns, which = np.unique(early.sample(shots, rng)[fed[before]].T, axis=0, return_inverse=True)
        outcomes = np.empty((len(self.readings), shots))
        for number, pattern in enumerate(patterns):
            members = np.flatnonzero(which.ravel() == number)
            outcomes[:, members] = self.given(fed, pattern).sample(len(members), rng)
        return outcomes

    def _sifted(self, selected: np.ndarray, shots: int, rng: np.random.Generator) -> Floats:
        """Heralding, as on a bench: shots with other counts are thrown away."""
        wanted, parts, found, tried = self.readings["value"][selected, None], [], 0, 0
        while found < shots:
            if tried > MOST_TRIALS * (found + 1):
                raise BackendError(
                    f"the counts {wanted.ravel().astype(int).tolist()} are too rare to select: "
                    f"they came up {found} times in {tried:,} shots"
                )
            size = min(max((shots - found) * (tried + 1) // (found + 1), 16), limits.CHUNK)
            trial = self._unsifted(size, rng)
            parts.append(trial[:, (trial[selected] == wanted).all(0)])
            found, tried = found + parts[-1].shape[1], tried + size
        return np.hstack(parts)[:, :shots]


def reactions(lowering: Lowering, parameters: Mapping[str, float]) -> tuple[Reaction, ...]:
    return tuple(Reaction(f.gate, list(f.rows.values()), f.function(parameters)) for f in lowering.feeds)
