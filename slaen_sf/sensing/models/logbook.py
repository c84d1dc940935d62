"""What a fit's shots say about an apparatus that is not our own simulation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.backends.external import checked_outcomes
from slaen_sf.sensing.network.instruments import Instrument, SimulatedInstrument
from slaen_sf.sensing.network.sensor_network import SensorNetwork

_WATCHED = 200
"""The first samples to be probed are followed through the fit, as only repeated readings show the noise."""
_CAPACITY = 50_000
"""Numbers to keep or to compare, besides the first settings, which grow as the square of the sensors."""
_FALSE_ALARMS = 1e-6
_NEGLIGIBLE = 0.05
"""A share of the variance."""
_CANDIDATES, _ALIKE = 400, 5
"""Where the noise depends on the signal, a hidden sample's is bounded by the few candidates most like it."""


class Misfits(NamedTuple):
    """An entry for each sample, or for each shot."""

    freedom: Floats
    squares: Floats
    """Its chi-square at the most noise that it may have."""
    quiet_squares: Floats
    """And at the least."""
    loudness: Floats
    """Its noise over that of the others."""


@dataclass
class Logbook:
    """An instrument's samples are unknown, so some of its readings are kept. A backend's are only tallied."""

    settings: list[Floats] = field(default_factory=list)
    readings: list[tuple[int, Indices, Floats]] = field(default_factory=list)
    """The number of a setting, the samples, and their outcomes."""
    tally: Floats = field(default_factory=lambda: np.zeros(4))

    def contradiction(self, network: SensorNetwork, X: Floats) -> float | None:
        """The shots' variance over that which `network` gives, if they differ by more than chance.

        Where the noise depends on the signal, `X` stands in for an instrument's samples.
        """
        if not self.readings:
            return _ratio(self.tally) if network.backend is not None else None
        terms, loudness = _terms(network, partial(self._misfits, X[:: len(X) // _CANDIDATES + 1]))
        # Too much noise on the quiet samples could make up for too little on the loud ones.
        low, high = np.quantile(loudness, [1 / 3, 2 / 3])
        groups = loudness >= 0, loudness <= low, loudness >= high
        ratios = (_ratio(terms[:, group].sum(1)) for group in groups)
        return next((ratio for ratio in ratios if ratio is not None), None)

    def _misfits(self, X: Floats, network: SensorNetwork) -> Misfits:
        moments = [network.moments(weights, X) for weights in self.settings]
        steady = not any(np.ptp(variance, 0).any() for _, variance in moments)
        by_sample: dict[int, list[tuple[int, Floats]]] = {}
        for number, samples, outcomes in self.readings:
            for sample, outcome in zip(samples.tolist(), outcomes, strict=True):
                by_sample.setdefault(sample, []).append((number, outcome))
        found = np.zeros((4, len(by_sample)))
        for i, readings in enumerate(by_sample.values()):
            numbers, outcomes = [number for number, _ in readings], np.concatenate([o for _, o in readings])
            weights, rows = np.concatenate([self.settings[n] for n in numbers]), slice(1 if steady else None)
            means, variances = (np.hstack([moments[n][part][rows] for n in numbers]) for part in range(2))
            alike = variances[
                np.argsort(((means - outcomes) ** 2 / (variances.mean(0) + 1e-300)).sum(1))[:_ALIKE]
            ]
            found[:2, i] = _unexplained(weights, outcomes, alike.max(0))
            found[2, i] = found[1, i] if steady else _unexplained(weights, outcomes, alike.min(0))[1]
            found[3, i] = 1 if steady else alike.mean() / variances.mean()
        return Misfits(*found)

    def shows_other_samples(self, measure: Callable[[Floats, Indices], Floats], shots: int) -> bool:
        """Take an early reading twice more, in at most `shots`. Has it changed by more than its noise?"""
        from scipy import stats

        if not self.readings:
            return False
        number, samples, outcomes = max(self.readings, key=lambda reading: len(set(reading[1].tolist())))
        chosen = np.unique(samples, return_index=True)[1][: min(shots // 2, 100)]
        if len(chosen) < 8:
            return False
        then = outcomes[chosen]
        now, again = np.split(measure(self.settings[number], np.tile(samples[chosen], 2)), 2)
        change, noise, spread = (
            np.abs(values - np.median(values, axis=0)).sum(1) for values in (then - now, again - now, then)
        )
        # A bench may drift a little. Other samples change the outcomes by as much as they vary.
        large = np.median(change) > 0.5 * np.median(spread)
        return bool(large and stats.mannwhitneyu(change, noise, alternative="greater").pvalue < 1e-4)


def _unexplained(weights: Floats, outcomes: Floats, variances: Floats) -> tuple[int, float]:
    """Outcomes are linear in the weights, so what no sample explains is noise: its freedom and chi-square."""
    sigmas = np.sqrt(variances) + 1e-150
    weights, outcomes = weights / sigmas[:, None], outcomes / sigmas
    best, _, rank, _ = np.linalg.lstsq(weights, outcomes, rcond=1e-10)
    freedom = len(outcomes) - int(rank)
    return freedom, np.sum((outcomes - weights @ best) ** 2) * bool(freedom)


def _terms(network: SensorNetwork, misfits: Callable[[SensorNetwork], Misfits]) -> tuple[Floats, Floats]:
    """Of a tally: freedom, chi-square, its variance, and that for the steady noise. Then the loudness."""
    (freedom, squares, steady, loudness), heavy = misfits(network), network.heavy_tailed
    if heavy:
        steady = np.maximum(steady, misfits(network.steadied()).quiet_squares)
    return np.array([freedom, squares, heavy * (squares - freedom) ** 2, steady]), loudness


def _ratio(tally: Floats) -> float | None:
    from scipy import stats

    freedom, squares, variance, steady = tally
    if not freedom:
        return None
    if (ratio := squares / freedom) > 1:  # heavy tails make each shot worth less
        worth = min(freedom, 2 * squares**2 / variance) if variance else freedom
        chance, excess = stats.chi2.sf(ratio * worth, worth), ratio - 1
    else:  # and their rare large outcomes may all be missing
        chance, excess = stats.chi2.cdf(steady, freedom), 1 - steady / freedom
    return float(ratio) if chance < _FALSE_ALARMS and excess > _NEGLIGIBLE else None


class Tallied:
    """A simulation on a backend, whose outcomes are compared with the exact moments as they come."""

    def __init__(self, simulation: SimulatedInstrument, book: Logbook) -> None:
        self.n_samples, self.n_sensors = simulation.n_samples, simulation.n_sensors
        self._simulation, self._book = simulation, book

    def measure(self, weights: Floats, samples: Indices) -> Floats:
        outcomes = self._simulation.measure(weights, samples)

        def misfits(network: SensorNetwork) -> Misfits:
            mean, variance = network.moments(weights, self._simulation.data[samples])
            squares = np.ravel((outcomes - mean) ** 2 / (variance + 1e-300))
            return Misfits(ones := np.ones(len(squares)), squares, squares, ones)

        if self._book.tally[0] < _CAPACITY:
            self._book.tally = self._book.tally + _terms(self._simulation.network.direct(), misfits)[0].sum(1)
        return outcomes


class Logged:
    """An instrument, some of whose readings are written down."""

    def __init__(self, instrument: Instrument, book: Logbook) -> None:
        self.n_samples, self.n_sensors = instrument.n_samples, instrument.n_sensors
        self._instrument, self._book = instrument, book
        self._numbers = {weights.tobytes(): number for number, weights in enumerate(book.settings)}
        self._watched = {sample for _, samples, _ in book.readings for sample in samples.tolist()}
        used = sum(w.size for w in book.settings) + sum(s.size + o.size for _, s, o in book.readings)
        self._room = _CAPACITY + min(4 * self.n_sensors**2, 10 * _CAPACITY) - used

    def measure(self, weights: Floats, samples: Indices) -> Floats:
        if self._room < weights.size:
            return self._instrument.measure(weights, samples)
        outcomes = self._instrument.measure(weights.copy(), samples.copy())
        outcomes = checked_outcomes("the instrument", outcomes, (len(samples), len(weights)))
        probed = samples[: _CAPACITY // 4 // len(weights)].tolist()
        self._watched.update(probed[: max(_WATCHED - len(self._watched), 0)])
        repeated = 2 * len(set(probed)) <= len(probed)
        if kept := [i for i, sample in enumerate(probed) if repeated or sample in self._watched]:
            if (key := weights.tobytes()) not in self._numbers:
                self._book.settings.append(weights.copy())
                self._numbers[key] = len(self._book.settings) - 1
                self._room -= weights.size
            self._book.readings.append((self._numbers[key], samples[kept], outcomes[kept]))
            self._room -= len(kept) * (1 + len(weights))
        return outcomes
