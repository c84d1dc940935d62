"""How well `read_squeezing` finds the best level of a spectrum, and the level of a band.

The spectra come from the physics of three kinds of source, seen by an analyser whose points are averages of
exponentially distributed powers. None of this is the model that the reader assumes.
"""

from timing import header, row  # isort: skip

import sys
import tempfile
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

import slaen_sf as sl

RUNS = 100


def lorentzian(u, centre, width):
    return 1 / (1 + ((u - centre) / width) ** 2)


def opo(u, rng):
    """An oscillator below threshold, under the laser's noise at low frequencies and its relaxation peak."""
    pump = rng.uniform(0.2, 0.8)
    squeezing = rng.uniform(0.5, 0.95) * 4 * pump / ((1 + pump) ** 2 + (u / rng.uniform(0.2, 1)) ** 2)
    return (
        1
        - squeezing
        + 3 * lorentzian(u, 0, 0.01)
        + rng.uniform(1, 10) * lorentzian(u, rng.uniform(0.1, 0.6), 0.005)
    )


def fano(width):
    """Ponderomotive squeezing: a dip right beside a mechanical resonance's peak."""

    def spectrum(u, rng):
        detuning = (u - rng.uniform(0.2, 0.8)) / width
        depth = rng.uniform(0.2, 0.7)
        return 1.05 - depth + depth * (detuning + rng.uniform(0.5, 2)) ** 2 / (1 + detuning**2)

    return spectrum


def comb(u, rng):
    """The resonances of a cavity, a free spectral range apart, which grow weaker."""
    spacing = rng.uniform(0.15, 0.3)
    depth = rng.uniform(0.3, 0.7)
    return 1 - sum(depth * 0.9**k * lorentzian(u, k * spacing, 0.02) for k in range(1, 7))


def with_spurs(u, rng):
    lines = (10 ** rng.uniform(-1, 2) * np.exp(-(((u - at) / 0.002) ** 2)) for at in rng.uniform(0, 1, 12))
    return opo(u, rng) + sum(lines)


def flat(u, rng):
    return np.full(len(u), rng.uniform(0.2, 0.9))


def unsqueezed(u, rng):
    return np.ones(len(u))


def mixed(u, rng):
    return [opo, fano(0.02), fano(0.1), comb, with_spurs][rng.integers(5)](u, rng)


def measured(power, rng, scatter_db, blur):
    """In dBm. Each point is a mean of exponential powers, which `blur` shares with its neighbours."""
    averages = (10 / np.log(10) / scatter_db) ** 2
    if not blur:
        return 10 * np.log10(power * rng.gamma(averages, 1 / averages, len(power)))
    averages /= 2 * np.sqrt(np.pi) * blur
    noise = gaussian_filter1d(rng.gamma(averages, 1 / averages, len(power)), blur, mode="wrap")
    return 10 * np.log10(power * noise)


CASES = [
    # name, source, points, scatter in dB, blur in points, dark noise against shot noise
    ("resonances of all kinds below", mixed, 1001, 0.1, 0, 0),
    ("an OPO with technical noise", opo, 1001, 0.1, 0, 0),
    ("the same, with 12 spurs", with_spurs, 1001, 0.1, 0, 0),
    ("a broad Fano dip", fano(0.1), 1001, 0.1, 0, 0),
    ("a narrow Fano dip, 10 points wide", fano(0.005), 1001, 0.1, 0, 0),
    ("a comb of dips", comb, 1001, 0.1, 0, 0),
    ("flat", flat, 1001, 0.1, 0, 0),
    ("no squeezing", unsqueezed, 1001, 0.1, 0, 0),
    ("a broad Fano dip, 41 points", fano(0.1), 41, 0.1, 0, 0),
    ("flat, 21 points", flat, 21, 0.1, 0, 0),
    ("all kinds, 10,001 points, 0.5 dB of scatter", mixed, 10_001, 0.5, 0, 0),
    ("all kinds, 0.3 dB of scatter", mixed, 1001, 0.3, 0, 0),
    ("all kinds, correlated over 7 points", mixed, 1001, 0.1, 2, 0),
    ("no squeezing, correlated over 18 points", unsqueezed, 1001, 0.1, 5, 0),
    ("all kinds, dark noise 7 dB below shot noise", mixed, 1001, 0.1, 0, 0.2),
]


def held(errors, stderrs):
    errors = np.array(errors)
    covered = np.mean(np.abs(errors) < 1.96 * np.array(stderrs))
    return f"{errors.mean():+.3f}", f"{np.sqrt(np.mean(errors**2)):.3f}", f"{covered:.0%}"


def study(path, seed, runs):
    header("Spectrum", "Bias (dB)", "RMSE", "Covered", "Lowest point: bias", "Band: bias", "RMSE", "Covered")
    for number, (name, source, points, scatter_db, blur, dark) in enumerate(CASES):
        rng = np.random.default_rng([seed, number])
        u = np.linspace(0.002, 1, points)
        response = 1e-8 / (1 + u**2) * (1 + 0.03 * np.sin(25 * u))  # a roll-off, and a cable's ripple
        in_band = (u >= 0.2) & (u <= 0.7)
        best, band, lowest = [], [], []
        for _ in range(runs):
            truth = source(u, rng)
            powers = {"trace": truth + dark, "shot": 1 + dark} | ({"dark": dark} if dark else {})
            traces = {
                role: measured(response * power, rng, scatter_db, blur) for role, power in powers.items()
            }
            np.savez(path, frequency=1e7 * u, **traces)
            options = {"unit": "dBm", "dark_noise": "dark" if dark else None}
            found = sl.read_squeezing(path, "shot", **options)
            best.append((found.squeezing_db + 10 * np.log10(truth.min()), found.squeezing_stderr))
            lowest.append(10 * np.log10(truth.min()) - found.trace_db.min())

            found = sl.read_squeezing(path, "shot", band=(2e6, 7e6), **options)
            mean = 10 * np.log10(np.average(truth[in_band], weights=response[in_band]))
            if np.isnan(found.squeezing_db):
                band.append((mean - found.antisqueezing_db, found.antisqueezing_stderr))
            else:
                band.append((mean + found.squeezing_db, found.squeezing_stderr))
        row(name, *held(*np.transpose(best)), f"{np.mean(lowest):+.2f}", *held(*np.transpose(band)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        seed, runs = map(int, sys.argv[1:] or [0, RUNS])
        study(Path(scratch, "spectra.npz"), seed, runs)
