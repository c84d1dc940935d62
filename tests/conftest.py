import gc
import os
import sys
from functools import partial

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the workers fill the cores
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("SCIPY_ARRAY_API", "1")  # or scikit-learn skips one of its estimator checks

import numpy as np
import pytest
from helpers import lacks_a_build
from hypothesis import settings

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields.backends.fockbackend.circuit import Circuit

gc.set_threshold(200_000)  # TensorFlow keeps so many objects that each search for garbage is slow
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """On Python 3.15, a test is skipped at the point where it needs TensorFlow or h5py."""
    try:
        return (yield)
    except (Exception, SystemExit) as error:
        if lacks_a_build(error):
            pytest.skip("TensorFlow and h5py need Python 3.14")
        raise


pytest_runtest_setup = pytest_runtest_call


@pytest.fixture
def rng():
    return np.random.default_rng(2019)


@pytest.fixture(params=[0.5, 1, 2])
def hbar(request, monkeypatch):
    monkeypatch.setattr(sf, "hbar", request.param)
    return request.param


@pytest.fixture
def cloud(monkeypatch):
    from loopback_cloud import serving

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving() as server:
        yield server


@pytest.fixture
def engine_named(monkeypatch):
    """Makes local engines. Those in Fock space get a coarser grid, and run their small gates uncompiled."""
    from thewalrus import fock_gradients

    def make(name):
        if name not in ("fock", "tf"):
            return sf.Engine(sl.FastGaussian(0) if name == "fast_gaussian" else name)
        engine = sf.Engine(name, backend_options={"cutoff_dim": 7})
        for gate in "displacement", "squeezing", "beamsplitter":
            place = f"strawberryfields.backends.{name}backend.ops.{gate}_tw"
            monkeypatch.setattr(place, getattr(fock_gradients, gate).py_func)
        monkeypatch.setattr(Circuit, "_apply_two_mode_passive", staticmethod(splitter))
        grid = {"num_bins" if name == "fock" else "kwargs": 1000}  # as each of them reads it
        engine.backend.measure_homodyne = partial(engine.backend.measure_homodyne, **grid)
        return engine

    splitter = Circuit._apply_two_mode_passive.py_func
    return make


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def slaen(capsys, monkeypatch, tmp_path):
    """Runs the command in an empty folder. Returns what it printed, or raises SystemExit with its message."""
    from slaen_sf.cli import main

    monkeypatch.chdir(tmp_path)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["slaen", *line.split()])
        try:
            main()
        except SystemExit as stop:
            if stop.code:
                raise
        return capsys.readouterr().out

    return run
