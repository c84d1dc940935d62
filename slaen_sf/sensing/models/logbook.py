"""What a fit's shots say about an apparatus that is not our own simulation."""

from collections.abc import Callable
from dataclasses import dataclass, field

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
        if self.readings:
            return _ratio(_tally(network, lambda network: self._misfits(network, X[:: len(X) // 16 + 1])))
        return _ratio(self.tally) if network.backend is not None else None

    def _misfits(self, network: SensorNetwork, X: Floats) -> tuple[Floats, Floats]:
        """Outcomes are linear in the weights, so what no sample could explain is noise."""
        sigmas = [np.sqrt(network.moments(weights, X)[1].mean(0)) for weights in self.settings]
        by_sample: dict[int, list[Floats]] = {}
        for number, samples, outcomes in self.readings:
            weights = np.broadcast_to(self.settings[number], (len(samples), *self.settings[number].shape))
            blocks = np.dstack([weights, outcomes]) / (sigmas[number][:, None] + 1e-150)
            for sample, block in zip(samples.tolist(), blocks, strict=True):
                by_sample.setdefault(sample, []).append(block)
        squares, freedom = np.zeros((2, len(by_sample)))
        for i, rows in enumerate(map(np.concatenate, by_sample.values())):
            best, _, rank, _ = np.linalg.lstsq(rows[:, :-1], rows[:, -1], rcond=1e-10)
            if len(rows) > rank:
                squares[i], freedom[i] = np.sum((rows[:, -1] - rows[:, :-1] @ best) ** 2), len(rows) - rank
        return squares, freedom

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


def _tally(network: SensorNetwork, misfits: Callable[[SensorNetwork], tuple[Floats, Floats]]) -> Floats:
    """Sums of: degrees of freedom, chi-squares, their variances, and chi-squares for the steady noise."""
    squares, freedom = misfits(network)
    if not network.heavy_tailed:
        return np.array([freedom.sum(), squares.sum(), 0, squares.sum()])
    steady = misfits(network.steadied())[0]
    return np.array([freedom.sum(), squares.sum(), np.sum((squares - freedom) ** 2), steady.sum()])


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

        def misfits(network: SensorNetwork) -> tuple[Floats, Floats]:
            mean, variance = network.moments(weights, self._simulation.data[samples])
            squares = np.ravel((outcomes - mean) ** 2 / (variance + 1e-300))
            return squares, np.ones(len(squares))

        if self._book.tally[0] < _CAPACITY:
            self._book.tally = self._book.tally + _tally(self._simulation.network.direct(), misfits)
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
