"""Ctrl-C at random moments, and Numba with no cache or a damaged one."""

import gc
import os
import signal
import time
from contextlib import contextmanager
from functools import wraps
from traceback import walk_stack

import numba
import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from helpers import run_python

import slaen_sf as sl
from slaen_sf.interrupts import never_dropped
from slaen_sf.jit import kernel
from slaen_sf.numba_cache import ForgivingCache

# An object that is interrupted while it is made may complain when it goes. A lost Ctrl-C still fails a test.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

X, y, _ = sl.datasets.hyperplane(3, 100, rng=0)


@pytest.fixture(autouse=True)
def _clear_up():
    """Or such an object would go during some other file's test."""
    gc.freeze()  # so that only this test's objects are searched
    yield
    gc.collect()
    gc.unfreeze()


@contextmanager
def ctrl_c_after(seconds):
    """The block must be ended by it. With 0 seconds, the block sends it itself."""

    def alarm(_, frame):
        """A signal from another process arrives at any instruction, as this does once the work has begun."""
        if {"keep_calling", "fit", "sweep"}.isdisjoint(
            caller.f_code.co_name for caller, _ in walk_stack(frame)
        ):
            signal.setitimer(signal.ITIMER_REAL, 1e-3)
        else:
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    handlers = {signal.SIGINT: signal.default_int_handler, signal.SIGALRM: alarm}
    before = {number: signal.signal(number, handler) for number, handler in handlers.items()}
    try:
        with pytest.raises(KeyboardInterrupt) as caught:  # noqa: PT012
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield caught
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in before.items():
            signal.signal(number, handler)


def keep_calling(call):
    deadline = time.monotonic() + 5
    while time.monotonic() < deadline:
        call()


@kernel(inline="always")
def doubled(x):
    return 2 * x


@kernel
def pair(x, rng: np.random.Generator):
    return doubled(x), x + rng.random()


def test_kernels_call_each_other_and_let_ctrl_c_through(rng):
    x = np.ones(3)
    assert pair(x, rng)[0].tolist() == doubled(x).tolist() == [2, 2, 2]
    for call in [lambda: doubled(x), lambda: pair(x, np.random.default_rng(0))] * 50:
        with ctrl_c_after(rng.uniform(1e-3, 2e-3)), never_dropped():  # as in a fit: a finaliser may get it
            keep_calling(call)


def seconds_of(call):
    """Once it is compiled."""
    call()
    start = time.monotonic()
    call()
    return time.monotonic() - start


@pytest.mark.parametrize("kind", [sl.SensorSVM, sl.SensorPCA])
@pytest.mark.parametrize("trainer", [sl.SPSA(), sl.Tomography()])
def test_interrupted_fits_keep_their_work(kind, trainer, rng):
    def fit():
        models.append(kind(trainer=trainer, shots=2000, random_state=0))
        models[-1].fit(X, y)

    models, kept = [], 0
    seconds = seconds_of(fit)
    for _ in range(25):
        with ctrl_c_after(rng.uniform(0.1, 1) * seconds):
            keep_calling(fit)
        if hasattr(model := models[-1], "n_features_in_") and model.shots_used_:
            kept += 1
            assert 3900 < model.set_params(shots=4000).resume(X, y).shots_used_ <= 4000
    assert kept > 10


def test_interrupted_sweeps_lose_no_finished_row(tmp_path, rng):
    def trial(rng, n):
        row = {"value": sl.SensorNetwork().measure([1, 1, 1], X, rng)[0], f"new{n // 5}": 1}
        finished[n] = row["value"]  # no signal is handled between this line and the caller
        return row

    finished, total = {}, 0
    seconds = seconds_of(lambda: sl.sweep(trial, {"n": range(10)}, path=tmp_path / f"warm{rng.random()}.csv"))
    for attempt in range(100):
        finished, path = {}, tmp_path / f"{attempt}.csv"
        with ctrl_c_after(rng.uniform(0.1, 1) * seconds) as caught:
            sl.sweep(trial, {"n": range(100)}, 1, path=path, trial_id="t")
            with never_dropped():
                keep_calling(int)
        if finished:
            stored = pd.read_csv(path)
            assert dict(zip(stored.n, stored.value, strict=True)) == finished
            assert len(finished) == 100 or list(caught.value.table.value) == list(finished.values())
        total += len(finished)
    assert total > 100


@pytest.mark.parametrize("moment", ["__init__", "__del__"])
def test_ctrl_c_waits_while_a_sweeps_lock_is_made_or_dropped(tmp_path, monkeypatch, moment):
    """Interrupted there, filelock refuses to start any further process."""

    def interrupted(self, *args, **kwargs):
        if not finished:
            signal.raise_signal(signal.SIGINT)
            finished.append(moment)
        return stock(self, *args, **kwargs)

    finished, stock = [], getattr(FileLock, moment)
    monkeypatch.setattr(FileLock, moment, wraps(stock)(interrupted))
    with ctrl_c_after(0):
        sl.sweep(lambda rng: {}, path=tmp_path / "r.csv")
    assert finished == [moment]


def test_an_interrupted_parallel_sweep_keeps_what_had_finished(tmp_path):
    def trial(rng, n):
        if n == 7:  # the other worker is stuck on 6, so all before it are done
            os.kill(main, signal.SIGINT)
        time.sleep(60 * (n >= 6))
        return {"value": n}

    main = os.getpid()
    with ctrl_c_after(0):
        sl.sweep(trial, {"n": range(20)}, path=tmp_path / "r.csv", n_jobs=2)
    assert sorted(pd.read_csv(tmp_path / "r.csv").value) == list(range(6))


def test_ctrl_c_in_a_finaliser_still_stops_a_fit():
    class SlowToGo:
        def __del__(self):
            time.sleep(5)

    svm = sl.SensorSVM()
    with ctrl_c_after(0.3):
        svm.set_params(trainer__callback=lambda point: len(svm.history_) == 1 and SlowToGo() is None).fit(
            X, y
        )


def test_a_trial_cannot_turn_ctrl_c_into_a_failure():
    def trial(rng):
        try:
            signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            raise RuntimeError("the driver was disturbed") from None

    with ctrl_c_after(0) as caught:
        sl.sweep(trial, seeds=3)
    assert caught.value.table.empty


def test_the_package_works_where_no_folder_is_writable():
    code = """
from numba.core import caching
def refuse(self):
    raise PermissionError("read-only file system")
caching.CacheImpl._locator_classes[0].__mro__[-2].ensure_cache_path = refuse
import slaen_sf as sl
import strawberryfields, thewalrus.samples, thewalrus.quantum
from slaen_sf.robust.iteration import grid_step
import numpy as np
print(grid_step(np.repeat([0.0, 0.5, 1.0], 50)))
"""
    assert run_python(code, env=os.environ | {"PYTHONWARNINGS": "error"}).stdout == "0.5\n"


@pytest.mark.parametrize("suffix", [".nbi", ".nbc"], ids=["index", "code"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:40], lambda data: bytes(len(data))])
def test_a_damaged_cache_is_compiled_again_and_mended(tmp_path, monkeypatch, suffix, damage):
    def twice(x):
        return 2 * x

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert kernel(twice)(1) == 2
    [file] = tmp_path.rglob(f"*{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert kernel(twice)(2) == 4
    assert (mended := kernel(twice))(3) == 6
    assert mended.dispatcher.stats.cache_hits


def test_the_walrus_has_the_same_cache():
    from thewalrus.charpoly import powertrace

    assert isinstance(powertrace._cache, ForgivingCache)
