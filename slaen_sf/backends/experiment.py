"""A lowered circuit whose parameters have values: its shots, and the state that it leaves."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.lowering import CLICK, COUNT, READING, Lowering
from slaen_sf.gaussian.normals import standard_normal
from slaen_sf.gaussian.schedule import schedule
from slaen_sf.gaussian.state import NOTHING, State, propagate, triangular
from slaen_sf.gaussian.trajectories import Reaction, follow

MOST_TRIALS = 10**7
"""Shots that are tried in vain before a selected count is given up."""
_MOST_RUNS = 10**5
"""The same for a selected quadrature, where each trial is a walk of its own."""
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

    def given(self, which: np.ndarray | slice, values: Floats) -> Self:
        """With values for some readings. The gates that react to nothing else become plain ones."""
        readings, arguments, left = self.readings.copy(), self.arguments.copy(), []
        readings["value"][which] = values
        known = self._by_row(readings)
        for reaction in self.reactions:
            if np.isnan(inputs := known[reaction.rows]).any():
                left.append(reaction)
            else:
                arguments[reaction.gate] = reaction.argument(*inputs)
        return replace(self, readings=readings, arguments=arguments, reactions=tuple(left))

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
        wires = readings["row"][counted]
        rows, k = np.concatenate([readings["row"][drawn], wires, wires + 1]), int(drawn.sum())
        if self.reactions:
            parts = [self._finish(state, k, 1, rng) for state in self._shot_by_shot(rows, shots, rng)]
            found = np.hstack(parts)
        else:
            found = self._finish(self.state(rows), k, shots, rng) if len(rows) else np.empty((0, shots))
        outcomes = np.empty((len(readings), shots))
        outcomes[~drawn] = readings["value"][~drawn, None]
        outcomes[drawn], outcomes[counted] = found[:k], found[k:]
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

    def _finish(self, state: State, k: int, shots: int, rng: np.random.Generator) -> Floats:
        """From the state of k quadratures and then the counted wires, their outcomes and then the counts."""
        if len(state.mean) == k:
            return state.sample(shots, rng)
        from slaen_sf.gaussian.counting import count

        factor, normals = state.factor, standard_normal((k, shots), rng)
        quadratures, means = normals, state.mean[k:, None]
        if k:
            lit = np.flatnonzero(factor[:k].any(1))  # the others have been drawn already
            factor = triangular(np.vstack([factor[lit], factor[k:]]))
            quadratures = np.repeat(state.mean[:k, None], shots, 1)
            quadratures[lit] += factor[: len(lit), : len(lit)] @ normals[lit]
            means = means + factor[len(lit) :, : len(lit)] @ normals[lit]
            factor = factor[len(lit) :, len(lit) :]
        counters = self.readings[self.readings["kind"] >= COUNT]
        counts = count(means, factor @ factor.T, counters["kind"] == CLICK, shots, rng)
        if counters["dark_counts"].any():
            counts += rng.poisson(counters["dark_counts"][:, None], counts.shape)
        return np.vstack([quadratures, counts])

    def _shot_by_shot(self, rows: Indices, shots: int, rng: np.random.Generator) -> list[State]:
        """For each shot, the state of `rows` once the outcomes that are fed forward have been drawn.

        A quadrature that is selected after that favours some of those outcomes. So runs are kept in
        proportion to its density, over the largest density in a pool that would yield 100 runs to spare.
        """
        readings = self.readings[self.readings["kind"] < COUNT]
        selected = readings[~np.isnan(readings["value"])]
        if not (selected["gates"] >= self.reactions[0].gate).any():
            return [self._run(rows, selected, rng) for _ in range(shots)]
        pool: list[State] = []
        while len(pool) < _MOST_RUNS + 100 * shots:
            pool += [self._run(rows, selected, rng) for _ in range(100 + shots // 4 + len(pool) // 4)]
            logs = np.array([state.log_density for state in pool])
            chances = np.exp(logs - logs.max())
            if chances.sum() >= 100 + shots + 5 * shots**0.5:
                kept = np.flatnonzero(rng.random(len(pool)) < chances)
                if len(kept) >= shots:
                    return [pool[index] for index in kept[:shots]]
        raise BackendError("the post-selected values are too unlikely after this non-linear feed-forward")

    def _run(self, rows: Indices, selected: np.ndarray, rng: np.random.Generator) -> State:
        state, arguments, known = self.start, self.arguments.copy(), self._by_row(self.readings)
        everything, done, log_density = np.arange(self.n_rows), 0, 0.0
        news, pending = np.full(self.n_rows, np.nan), selected

        def advance(gate: int, kept: Indices) -> State:
            nonlocal pending, done, log_density
            due, pending = pending[pending["gates"] <= gate], pending[pending["gates"] > gate]
            news[:] = self._by_row(due)
            found = propagate(self.table[done:gate], arguments[done:gate], state, news, kept)
            done, log_density = gate, log_density + found.log_density
            return found

        for gate, inputs, argument in self.reactions:
            if unknown := [row for row in inputs if np.isnan(known[row])]:
                state = advance(gate, everything)
                news[:] = np.nan
                known[unknown] = news[unknown] = State(state.mean[unknown], state.factor[unknown]).sample(
                    1, rng
                )[:, 0]
                state = propagate(self.table[:0], arguments[:0], state, news, everything)
            arguments[gate] = argument(*known[inputs])
        return advance(len(self.table), rows)._replace(log_density=log_density)

    def _by_counts(self, gate: int, fed: np.ndarray, shots: int, rng: np.random.Generator) -> Floats:
        """Feed-forward from counts: draw those first, then the rest as if each pattern had been selected."""
        before = self.readings["gates"] <= gate
        if not np.isnan(self.readings["value"][~before]).all():
            raise BackendError("nothing can be post-selected after a feed-forward from photon counts")
        early = replace(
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
