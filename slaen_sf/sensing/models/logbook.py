"""What a fit's shots say about an apparatus that is not our own simulation.

An exact error holds only if the network describes the apparatus. So the noise of the fit's shots is compared
with the network's, by a chi-square test. A backend's samples are known, and each of its outcomes has an exact
mean. An instrument's are not, but outcomes are linear in the weights: whatever no one sample can explain of
its repeated readings is noise.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.backends.external import checked_outcomes
from slaen_sf.sensing.network.instruments import Instrument, SimulatedInstrument
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.variants import behind_transducer, is_heavy_tailed, without_heavy_tails

_WATCHED = 200
"""The first samples to be probed are followed through the fit, as only repeated readings show the noise."""
_CAPACITY = 50_000
"""Numbers to keep or to compare, besides the first settings, which grow as the square of the sensors."""
_FALSE_ALARMS = 1e-6
"""The chance that a true description is contradicted."""
_NEGLIGIBLE = 0.05
"""A variance that is off by less than this share is no contradiction, however sure."""
_CANDIDATES, _ALIKE = 400, 5
"""Where the noise depends on the signal, a hidden sample's is bounded by the few candidates most like it."""
_FEWEST_RECOGNISED, _MOST_RECOGNISED = 8, 100
"""Samples that are read again, to tell whether an instrument still holds the same ones."""
_OTHER_SAMPLES, _OTHER_SAMPLES_FALSE_ALARMS = 0.5, 1e-4
"""A bench may drift a little. Other samples change the outcomes by over half as much as they vary."""
_RANK_TOLERANCE = 1e-10
"""Settings that differ by less than this share count as the same direction."""
_TINY = 1e-300
"""Added to a variance that may be 0."""


class Misfits(NamedTuple):
    """How far readings lie from what a network explains, with an entry for each sample or each shot.

    Attributes:
        freedom: the degrees of freedom.
        squares, quiet_squares: the chi-square at the most noise that the sample may have, and at the least.
        loudness: its noise over that of the others.
    """

    freedom: Floats
    squares: Floats
    quiet_squares: Floats
    loudness: Floats


@dataclass
class Logbook:
    """An instrument's samples are unknown, so some of its readings are kept. A backend's are only tallied.

    Attributes:
        settings: the weights (rows, sensors) of each setting that has a reading.
        readings: the number of a setting, the samples, and their outcomes (samples, rows).
        tally: the four sums of `_tally_terms`.
    """

    settings: list[Floats] = field(default_factory=list)
    readings: list[tuple[int, Indices, Floats]] = field(default_factory=list)
    tally: Floats = field(default_factory=lambda: np.zeros(4))

    def contradiction(self, network: SensorNetwork, X: Floats) -> float | None:
        """The shots' variance over that which `network` gives, if they differ by more than chance.

        Where the noise depends on the signal, `X` stands in for an instrument's samples.
        """
        if not self.readings:
            return _significant_ratio(self.tally) if network.backend is not None else None
        candidates = X[:: len(X) // _CANDIDATES + 1]
        terms, loudness = _tally_terms(network, partial(self._misfits, candidates))
        # Too much noise on the quiet samples could make up for too little on the loud ones.
        low, high = np.quantile(loudness, [1 / 3, 2 / 3])
        for group in loudness >= 0, loudness <= low, loudness >= high:
            ratio = _significant_ratio(terms[:, group].sum(1))
            if ratio is not None:
                return ratio
        return None

    def _misfits(self, candidates: Floats, network: SensorNetwork) -> Misfits:
        """Those of each watched sample, whose noise is taken from the candidates with similar outcomes."""
        moments = [network.moments(weights, candidates) for weights in self.settings]
        is_steady = not any(np.ptp(variance, 0).any() for _, variance in moments)
        needed = slice(1 if is_steady else None)
        by_sample: dict[int, list[tuple[int, Floats]]] = {}
        for setting, samples, outcomes in self.readings:
            for sample, outcome in zip(samples.tolist(), outcomes, strict=True):
                by_sample.setdefault(sample, []).append((setting, outcome))

        found = []
        for readings in by_sample.values():
            settings = [setting for setting, _ in readings]
            outcomes = np.concatenate([outcome for _, outcome in readings])
            weights = np.concatenate([self.settings[setting] for setting in settings])
            means = np.hstack([moments[setting][0][needed] for setting in settings])
            variances = np.hstack([moments[setting][1][needed] for setting in settings])
            distances = ((means - outcomes) ** 2 / (variances.mean(0) + _TINY)).sum(1)
            alike = variances[np.argsort(distances)[:_ALIKE]]
            freedom, squares = _unexplained(weights, outcomes, alike.max(0))
            if is_steady:
                found.append((freedom, squares, squares, 1.0))
            else:
                _, quiet_squares = _unexplained(weights, outcomes, alike.min(0))
                found.append((freedom, squares, quiet_squares, alike.mean() / variances.mean()))
        return Misfits(*np.transpose(found))

    def shows_other_samples(self, measure: Callable[[Floats, Indices], Floats], shots: int) -> bool:
        """Take an early reading twice more, in at most `shots`. Has it changed by more than its noise?"""
        from scipy import stats

        if not self.readings:
            return False
        setting, samples, outcomes = max(self.readings, key=lambda reading: len(set(reading[1].tolist())))
        _, first_of_each = np.unique(samples, return_index=True)
        chosen = first_of_each[: min(shots // 2, _MOST_RECOGNISED)]
        if len(chosen) < _FEWEST_RECOGNISED:
            return False
        then = outcomes[chosen]
        now, again = np.split(measure(self.settings[setting], np.tile(samples[chosen], 2)), 2)
        change = _deviations(then - now)
        noise = _deviations(again - now)
        if np.median(change) <= _OTHER_SAMPLES * np.median(_deviations(then)):
            return False
        return bool(
            stats.mannwhitneyu(change, noise, alternative="greater").pvalue < _OTHER_SAMPLES_FALSE_ALARMS
        )


def _deviations(values: Floats) -> Floats:
    """Each row's absolute distance from the columns' medians."""
    return np.abs(values - np.median(values, axis=0)).sum(1)


def _unexplained(weights: Floats, outcomes: Floats, variances: Floats) -> tuple[int, float]:
    """The degrees of freedom and the chi-square of the best fit of outcomes = weights @ x, over all x."""
    sigmas = np.sqrt(variances + _TINY)
    weights = weights / sigmas[:, None]
    outcomes = outcomes / sigmas
    best, _, rank, _ = np.linalg.lstsq(weights, outcomes, rcond=_RANK_TOLERANCE)
    freedom = len(outcomes) - int(rank)
    return freedom, np.sum((outcomes - weights @ best) ** 2) if freedom else 0.0


def _tally_terms(
    network: SensorNetwork, misfits: Callable[[SensorNetwork], Misfits]
) -> tuple[Floats, Floats]:
    """What each entry of the misfits adds to a tally, as four rows, and each entry's loudness.

    The rows are the degrees of freedom, the chi-square, its variance if the noise has heavy tails and else 0,
    and the chi-square at the least noise, which is that without the tails.
    """
    freedom, squares, quiet_squares, loudness = misfits(network)
    variance = np.zeros(len(squares))
    if is_heavy_tailed(network):
        quiet_squares = np.maximum(quiet_squares, misfits(without_heavy_tails(network)).quiet_squares)
        variance = (squares - freedom) ** 2
    return np.array([freedom, squares, variance, quiet_squares]), loudness


def _significant_ratio(tally: Floats) -> float | None:
    """The chi-square over its degrees of freedom, unless chance explains how that differs from 1."""
    from scipy import stats

    freedom, squares, variance, quiet_squares = tally
    if not freedom:
        return None
    ratio = squares / freedom
    if ratio > 1:  # heavy tails make each shot worth less, by Satterthwaite's approximation
        effective_freedom = min(freedom, 2 * squares**2 / variance) if variance else freedom
        chance = stats.chi2.sf(ratio * effective_freedom, effective_freedom)
        excess = ratio - 1
    else:  # and their rare large outcomes may all be missing
        chance = stats.chi2.cdf(quiet_squares, freedom)
        excess = 1 - quiet_squares / freedom
    return float(ratio) if chance < _FALSE_ALARMS and excess > _NEGLIGIBLE else None


class Tallied:
    """A simulation on a backend, whose outcomes are compared with the exact moments as they come."""

    def __init__(self, simulation: SimulatedInstrument, book: Logbook) -> None:
        self.n_samples = simulation.n_samples
        self.n_sensors = simulation.n_sensors
        self._simulation = simulation
        self._book = book

    def measure(self, weights: Floats, samples: Indices) -> Floats:
        outcomes = self._simulation.measure(weights, samples)

        def misfits(network: SensorNetwork) -> Misfits:
            mean, variance = network.moments(weights, self._simulation.data[samples])
            squares = np.ravel((outcomes - mean) ** 2 / (variance + _TINY))
            ones = np.ones(len(squares))
            return Misfits(freedom=ones, squares=squares, quiet_squares=squares, loudness=ones)

        compared = self._book.tally[0]
        if compared < _CAPACITY:
            terms, _ = _tally_terms(behind_transducer(self._simulation.network), misfits)
            self._book.tally = self._book.tally + terms.sum(1)
        return outcomes


class Logged:
    """An instrument, whose readings of watched or repeated samples are written down while there is room."""

    def __init__(self, instrument: Instrument, book: Logbook) -> None:
        self.n_samples = instrument.n_samples
        self.n_sensors = instrument.n_sensors
        self._instrument = instrument
        self._book = book
        self._setting_numbers = {weights.tobytes(): number for number, weights in enumerate(book.settings)}
        self._watched = {sample for _, samples, _ in book.readings for sample in samples.tolist()}
        for_first_settings = min(4 * self.n_sensors**2, 10 * _CAPACITY)
        self._room = _CAPACITY + for_first_settings
        self._room -= sum(weights.size for weights in book.settings)
        self._room -= sum(samples.size + outcomes.size for _, samples, outcomes in book.readings)

    def measure(self, weights: Floats, samples: Indices) -> Floats:
        if self._room < weights.size:
            return self._instrument.measure(weights, samples)
        outcomes = self._instrument.measure(weights.copy(), samples.copy())
        outcomes = checked_outcomes("the instrument", outcomes, (len(samples), len(weights)))
        probed = samples[: _CAPACITY // 4 // len(weights)].tolist()  # no one reading fills the book
        self._watched.update(probed[: max(_WATCHED - len(self._watched), 0)])
        all_repeat = 2 * len(set(probed)) <= len(probed)
        kept = [i for i, sample in enumerate(probed) if all_repeat or sample in self._watched]
        if kept:
            self._book.readings.append((self._number_of(weights), samples[kept], outcomes[kept]))
            self._room -= len(kept) * (1 + len(weights))
        return outcomes

    def _number_of(self, weights: Floats) -> int:
        """Of this setting in the book, where it is written down if it is new."""
        key = weights.tobytes()
        if key not in self._setting_numbers:
            self._setting_numbers[key] = len(self._book.settings)
            self._book.settings.append(weights.copy())
            self._room -= weights.size
        return self._setting_numbers[key]
