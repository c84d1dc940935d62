"""Keeps a bench's shots, so that a run that was broken off can go on.

A run of `calibrate` or `train_dials` is fixed by its arguments, its seed and the bench's outcomes. So to go
on, it starts again from the same seed, and gets the logged outcomes in place of new ones until they run out.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Integral
from typing import NamedTuple

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats, Seed
from slaen_sf.sensing.bench.benches import Bench, shots_from
from slaen_sf.sensing.network.setting import Setting


class LogEntry(NamedTuple):
    """One call of `Bench.detect`: its setting, its test signals (n, sensors) and outcomes (n, detectors)."""

    setting: Setting
    X: Floats
    outcomes: Floats


@dataclass(frozen=True, eq=False, repr=False)
class ShotLog:
    """What a run has taken from a bench. It can be pickled.

    Attributes:
        seed: of the run's own random choices.
        entries: each has a `setting`, the test signals `X` and the `outcomes`, in the order of taking.
    """

    seed: int
    entries: list[LogEntry]

    @property
    def shots(self) -> int:
        return sum(len(entry.outcomes) for entry in self.entries)

    def __repr__(self) -> str:
        return f"<ShotLog of {self.shots:,} shots at {len(self.entries):,} settings>"


class LoggedBench:
    """A `Bench` that first answers from the `log`, and then adds the real bench's shots to it."""

    def __init__(self, bench: Bench, log: ShotLog) -> None:
        self.n_sensors = bench.n_sensors
        self.log = log
        self._bench = bench
        self._calls = 0

    def detect(self, setting: Setting, X: Floats) -> Floats:
        entries = self.log.entries
        if self._calls == len(entries):
            entries.append(LogEntry(setting, X, shots_from(self._bench, setting, X)))
        elif not _asks_the_same(entries[self._calls], setting, X):
            raise ValueError(
                "resume holds shots at other settings or signals than this call needs: "
                "give it the arguments of the call that was broken off"
            )
        self._calls += 1
        return entries[self._calls - 1].outcomes


@contextmanager
def keeping_shots(bench: Bench, random_state: Seed, resume: ShotLog | None) -> Iterator[LoggedBench]:
    """The bench to use in a run. Any exception leaves with the `ShotLog` as its `result`."""
    if resume is None:
        log = ShotLog(_seed(random_state), [])
    elif isinstance(resume, ShotLog):
        log = ShotLog(resume.seed, list(resume.entries))
    else:
        raise ValueError(f"resume must be the `result` of an exception, got {checks.shown(resume)}")
    try:
        yield LoggedBench(bench, log)
    except BaseException as error:
        vars(error)["result"] = log
        if log.entries:
            error.add_note(
                f"The {log.shots:,} shots so far are this exception's `result`. To go on, repeat the call "
                "with resume=error.result: in a notebook, resume=sys.last_value.result."
            )
        raise


def _seed(random_state: Seed) -> int:
    """A number, since a generator may be shared with a simulated bench, and then cannot be wound back."""
    rng = np.random.default_rng(random_state)
    return int(random_state) if isinstance(random_state, Integral) else int(rng.integers(2**63))


def _asks_the_same(entry: LogEntry, setting: Setting, X: Floats) -> bool:
    """Up to rounding, so that a run can go on on another computer."""
    pairs = zip([entry.X, *vars(entry.setting).values()], [X, *vars(setting).values()], strict=True)
    return all(np.shape(old) == np.shape(new) and np.allclose(old, new) for old, new in pairs)
