"""References and stand-ins that several test files use."""

import importlib
import subprocess
import sys

import numpy as np
from scipy import stats

import slaen_sf as sl

import strawberryfields as sf


class OnFirstUse:
    """Stands for a library that Python 3.15 lacks, so that only the tests that use it are skipped there."""

    def __init__(self, name):
        self._name = name

    def __getattr__(self, attribute):
        if attribute.startswith("_") or attribute == "pytestmark":  # pytest looks at all that a file imports
            raise AttributeError(attribute)
        return getattr(importlib.import_module(self._name), attribute)


tf, keras, h5py = map(OnFirstUse, ["tensorflow", "keras", "h5py"])


def lacks_a_build(error):
    """Whether this error comes from a library that cannot be installed on this Python."""
    while error is not None and not isinstance(error, ModuleNotFoundError):
        error = error.__cause__ or error.__context__
    return sys.version_info >= (3, 15) and error is not None and error.name in ("tensorflow", "keras", "h5py")


def assert_normal(samples, mean, variance):
    """Mean and variance within five standard errors, on samples that could show a factor of 2."""
    z = np.ravel((np.asarray(samples) - mean) / np.sqrt(variance))
    assert z.size >= 40 or abs(np.mean(mean / np.sqrt(variance))) / 2 > 8 / np.sqrt(z.size)
    assert abs(z.mean()) < 5 / np.sqrt(z.size)
    low, high = stats.chi2.ppf(stats.norm.cdf([-5, 5]), z.size - 1) / z.size
    assert low < z.var() < high


def stock_moments(program, gain, backend="gaussian", **options):
    """Mean and covariance of gain @ outcomes in amplitude units, from a stock backend's state."""
    engine = sf.Engine(backend, backend_options=options)
    state = engine.run(program, shots=None, compile_options={"warn_connected": False}).state
    gain = np.atleast_2d(gain)
    detectors = gain.shape[1]
    if backend == "gaussian":
        mean, covariance = state.means()[:detectors], state.cov()[:detectors, :detectors]
    else:
        mean, variances = np.real([state.quad_expectation(mode) for mode in range(detectors)]).T
        covariance = np.diag(variances)
    return gain @ mean / np.sqrt(2 * sf.hbar), gain @ covariance @ gain.T / (2 * sf.hbar)


def run_python(code, **kwargs):
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=False, **kwargs
    )
    assert result.returncode == 0, result.stderr
    return result


def times_floor(model, X, y, normal):
    return model.error_probability(X, y) / sl.theory.error_probability(model.network, normal, X, y)


class Lab:
    """A user's instrument. It hides its data, counts what it is asked, and can fail at a given shot."""

    def __init__(self, X, network=None, seed=0, fails_at=None, error=OSError):
        self._measure = sl.SimulatedInstrument(network or sl.SensorNetwork(), X, seed).measure
        self.n_samples, self.n_sensors = X.shape
        self.shots = self.settings = self.most_rows = 0
        self.fails_at, self.error = fails_at, error

    def measure(self, weights, samples):
        self.shots += len(samples)
        self.settings += 1
        self.most_rows = max(self.most_rows, len(weights))
        if self.fails_at is not None and self.shots >= self.fails_at:
            self.fails_at = None
            raise self.error("the laser lost its lock")
        return self._measure(weights, samples)
