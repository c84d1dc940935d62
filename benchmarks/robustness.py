"""The errors, error bars and speed of the homodyne analysis, on records of 5,000 shots.

python benchmarks/robustness.py [SECTION ...]

The sections are clean, outliers, tails, faults, unseen, limits, probe, mirror, state, tracking and speed.
Each ratio is the phase's RMSE over the oracle's: least squares on the true state's shots, without any fault.
"""

from timing import header, row, shown  # isort: skip

import sys
import time
import timeit
from functools import partial

import numpy as np
from scipy import signal

import slaen_sf as sl
from slaen_sf import studies

SHOTS, RUNS = 5000, 300
ALPHA, EPSILONS = 10 + 4j, (0.05, 0.2, 0.35, 0.45)
ACROSS = 1j * ALPHA / abs(ALPHA)
"""The direction in which outliers disturb the phase most."""
TIME = np.linspace(-0.5, 0.5, SHOTS)
ANGLES = {
    "two": np.random.default_rng(0).integers(2, size=SHOTS) * np.pi / 2,
    "alternating": np.arange(SHOTS) % 2 * np.pi / 2,
    "x then p": (TIME > 0) * np.pi / 2,
    "scan": np.linspace(0, 2 * np.pi, SHOTS),
    "half scan": np.linspace(0, np.pi, SHOTS),
    "fast scan": np.linspace(0, 100 * np.pi, SHOTS),
    "six": np.arange(SHOTS) * 6 // SHOTS * np.pi / 6,
    "locked": np.full(SHOTS, 0.6),
}
CLEAN = sl.LightSource(ALPHA)


def near(outliers, epsilon=0.0):
    return sl.LightSource(ALPHA, outliers, epsilon)


def cloud(centre, draw):
    return sl.Distributed(sl.GaussianState(centre), draw)


SOURCES = dict(studies.SCENARIOS) | {
    "6 sigma away in each quadrature": near(ALPHA - 3 + 3j),
    "4 sigma away in each quadrature": near(ALPHA - 2 + 2j),
    "3 sigma away in each quadrature": near(ALPHA - 1.5 + 1.5j),
    "2 sigma away in each quadrature": near(ALPHA - 1 + 1j),
    "6 sigma away, on both sides": near([ALPHA - 3 + 3j, ALPHA + 3 - 3j]),
    "4 times wider, same centre": near(sl.GaussianState(ALPHA, thermal_photons=7.5)),
    "4 times wider, 10 sigma away": near(sl.GaussianState(ALPHA + 5 * ACROSS, thermal_photons=7.5)),
    "Cauchy tails, 10 sigma away": near(
        cloud(ALPHA + 5 * ACROSS, lambda rng, n: 2 * rng.standard_cauchy((n, 2)) @ [1, 1j])
    ),
    "the paper's, but squeezed by 13 dB": near(sl.GaussianState(15 + 15j, squeezing=1.5)),
}


def through(numerator, denominator):
    """Noise of unit variance behind this filter."""
    gain = np.linalg.norm(signal.lfilter(numerator, denominator, signal.unit_impulse(3000)))
    return lambda rng: signal.lfilter(numerator, denominator, rng.normal(size=SHOTS + 1000))[1000:] / gain


def lagged(correlation):
    return through([1], [1, -correlation])


def mean_of(amplitude, angles):
    return (amplitude * np.exp(-1j * angles)).real


def phase_runs(kind, source=CLEAN, noise=None, fault=None, estimators=("adaptive",), runs=RUNS):
    """For each estimator: its RMSE over the oracle's, its coverage, and its interval's width / 3.92."""
    rng, angles, truth = np.random.default_rng(1), ANGLES[kind], np.angle(source.state.amplitude)
    axes, oracle, found = np.array([np.cos(angles), np.sin(angles)]), [], []
    for _ in range(runs):
        outcomes, _, is_outlier = source.measure(SHOTS, angles, rng)
        if noise:
            outcomes = np.where(
                is_outlier, outcomes, mean_of(source.state.amplitude, angles) + noise(rng) / 2
            )
        kept = axes * ~is_outlier
        oracle.append(np.angle(np.linalg.solve(kept @ kept.T, kept @ outcomes) @ [1, 1j]) - truth)
        outcomes = fault(outcomes, angles, rng) if fault else outcomes
        estimates = (sl.estimate_phase(outcomes, angles, estimator) for estimator in estimators)
        found.append([(f.phase - truth, f.covers(truth), np.ptp(f.interval) / 3.92) for f in estimates])
    errors, covered, widths = np.transpose(found, (2, 1, 0))
    best = np.sqrt(np.mean(np.square(oracle)))
    return list(zip(np.sqrt(np.mean(errors**2, 1)) / best, covered.mean(1), widths.mean(1), strict=True))


def cell(ratio, coverage, _):
    return f"{ratio:.2f}, {coverage:.0%}" if ratio < 10 else f"{ratio:.0f}, {coverage:.0%}"


def clean():
    header("Angles", "RMSE ratio", "Coverage", "Mean width over the bisquare's")
    for kind in "two", "x then p", "scan", "half scan":
        [(ratio, coverage, width)] = phase_runs(kind, runs=2000)
        [(_, _, plain)] = phase_runs(kind, estimators=["bisquare"], runs=100)
        row(kind, f"{ratio:.3f}", f"{coverage:.1%}", f"{width / plain:.3f}")


def outliers():
    header(
        "Outliers, at two angles",
        *(f"epsilon = {epsilon}" for epsilon in EPSILONS),
        "Bisquare / gamma at 0.35",
    )
    for name, source in SOURCES.items():
        cells = [cell(*phase_runs("two", source.replace(epsilon=epsilon))[0]) for epsilon in EPSILONS]
        papers = phase_runs("two", source.replace(epsilon=0.35), estimators=["bisquare", "gamma"])
        row(name, *cells, " / ".join(f"{ratio:.3g}" for ratio, _, _ in papers))


def tail(shape, *sizes):
    """Outliers that start at the true state and lie across its amplitude. `sizes` are in sigma."""
    return cloud(ALPHA, lambda rng, n: ACROSS * np.abs(getattr(rng, shape)(*sizes, n)) / 2)


def tails():
    shapes = {
        "exponential, mean 6 sigma": tail("exponential", 6),
        "gamma of shape 1/2, mean 5 sigma": tail("gamma", 0.5, 10),
        "log-normal, median 3.3 sigma": tail("lognormal", 1.2, 1),
        "half-normal, rms 6 sigma": tail("normal", 0, 6),
        "uniform, up to 10 sigma": tail("uniform", 0, 10),
    }
    settings = ("two", 0.05), ("two", 0.2), ("scan", 0.2)
    header("Tail", *(f"{kind}, epsilon = {epsilon}" for kind, epsilon in settings))
    for name, shape in shapes.items():
        cells = []
        for kind, epsilon in settings:
            [found] = phase_runs(kind, near(shape, epsilon))
            oracle = (2 * SHOTS * (1 - epsilon)) ** -0.5 / abs(ALPHA)
            cells.append(f"{cell(*found)}, {found[2] / oracle:.1f}x")
        row(name, *cells)


def offset(sigmas):
    return lambda outcomes, angles, rng: outcomes + sigmas / 2


def turning(by):
    """By `by(rng)` radians in each shot, which average to 0."""

    def fault(outcomes, angles, rng):
        turn = by(rng)
        return outcomes + mean_of(ALPHA * (np.exp(1j * (turn - turn.mean())) - 1), angles)

    return fault


def drift(radians):
    return turning(lambda rng: radians * TIME)


def cases(title, rows):
    header(title, "Angles", "Default", "Bisquare")
    for name, kind, options in rows:
        row(
            name,
            kind,
            *(cell(*found) for found in phase_runs(kind, estimators=["adaptive", "bisquare"], **options)),
        )


def faults():
    rail = {"fault": lambda outcomes, angles, rng: outcomes.clip(max=10.127)}
    cases(
        "Fault",
        [
            *(
                (f"lag-1 correlation {lag}", kind, {"noise": lagged(lag)})
                for lag in (0.5, 0.9, 0.98)
                for kind in ("two", "x then p", "scan")
            ),
            ("offset of 0.4 sigma", "half scan", {"fault": offset(0.4)}),
            ("40% of x at a rail", "two", rail),
            ("drift of 0.1 rad", "x then p", {"fault": drift(0.1)}),
            ("drift of 1 rad", "scan", {"fault": drift(1)}),
        ],
    )


def unseen():
    """Nothing was tuned on these."""
    shapes = {
        "a uniform box from 2 to 12 sigma": cloud(
            ALPHA + 1j, lambda rng, n: rng.uniform(0, 5, (n, 2)) @ [-1, 1j]
        ),
        "a triangular tail, up to 12 sigma": tail("triangular", 0, 0, 12),
        "a Rayleigh tail, mode 3 sigma": tail("rayleigh", 3),
        "the true state, dimmed by any factor": cloud(0, lambda rng, n: ALPHA * rng.random(n)),
        "the true state at a random phase": cloud(
            0, lambda rng, n: ALPHA * np.exp(2j * np.pi * rng.random(n))
        ),
        "three states, 4 to 8 sigma away": [ALPHA + 2 + 2j, ALPHA - 2 + 3j, ALPHA - 4 - 2j],
        "Student's t3, 6 sigma away": cloud(
            ALPHA + 3 * ACROSS, lambda rng, n: rng.standard_t(3, (n, 2)) @ [1, 1j]
        ),
        "squeezed by 9 dB, 4 sigma away": sl.GaussianState(ALPHA - 2 + 2j, 1, 1),
    }
    header("Outliers, epsilon = 0.2", "Default")
    for name, shape in shapes.items():
        row(name, cell(*phase_runs("two", near(shape, 0.2))[0]))
    both = {"source": near(ALPHA - 2 + 2j, 0.2), "noise": lagged(0.9)}
    cases(
        "Noise",
        [
            ("Bessel low-pass at 2% of the rate", "x then p", {"noise": through(*signal.bessel(5, 0.04))}),
            ("Chebyshev low-pass at 5%", "scan", {"noise": through(*signal.cheby1(6, 1, 0.1))}),
            ("resonance at 5%", "two", {"noise": through([1], [1, -1.85, 0.95])}),
            ("an echo 40 shots later", "x then p", {"noise": through([1, *[0] * 39, 0.8], [1])}),
            ("lag-1 0.9 and 20% outliers at 4 sigma", "two", both),
        ],
    )


def limits():
    walk = turning(lambda rng: np.cumsum(rng.normal(0, 0.001, SHOTS)))
    cases(
        "Too slight, or not in the record",
        [
            (
                "20% outliers, 1 sigma away in each quadrature",
                "two",
                {"source": near(ALPHA - 0.5 + 0.5j, 0.2)},
            ),
            (
                "20% outliers, 3 sigma away in all (1.1 in x)",
                "two",
                {"source": near(ALPHA + 1.5 * ACROSS, 0.2)},
            ),
            ("45% of those", "two", {"source": near(ALPHA + 1.5 * ACROSS, 0.45)}),
            (
                "20% in an exponential tail, mean 1.5 sigma",
                "two",
                {"source": near(tail("exponential", 1.5), 0.2)},
            ),
            ("20% in a uniform tail, up to 4 sigma", "two", {"source": near(tail("uniform", 0, 4), 0.2)}),
            ("phase noise of 0.2 rad", "two", {"fault": turning(lambda rng: rng.normal(0, 0.2, SHOTS))}),
            ("phase noise of 0.4 rad", "two", {"fault": turning(lambda rng: rng.normal(0, 0.4, SHOTS))}),
            ("offset of 0.07 sigma", "half scan", {"fault": offset(0.07)}),
            ("offset of 0.4 sigma", "two", {"fault": offset(0.4)}),
            ("drift of 0.01 rad", "x then p", {"fault": drift(0.01)}),
            ("random walk of 0.07 rad", "x then p", {"fault": walk}),
            ("random walk of 0.07 rad", "two", {"fault": walk}),
        ],
    )


def probe():
    probes = {
        "squeezed vacuum, 3 dB": sl.GaussianState(0, 0.345),
        "squeezed vacuum, 10 dB": sl.GaussianState(0, 1.15),
        "amplitude 0.3, 10 dB": sl.GaussianState(0.3, 1.15),
        "amplitude 2, 6 dB, mixed": sl.GaussianState(2, 0.9, np.pi, 0.25),
        "amplitude 1000, coherent": sl.GaussianState(1000),
    }
    kinds, shift, rng = ("scan", "two", "locked"), 0.2, np.random.default_rng(2)
    header("Probe: RMSE over the bound, coverage", *kinds)
    for name, state in probes.items():
        cells = []
        for angles in map(ANGLES.get, kinds):
            records = (sl.LightSource(state).measure(SHOTS, angles - shift, rng) for _ in range(RUNS))
            found = [sl.estimate_phase(record.outcomes, angles, probe=state) for record in records]
            ratio = np.sqrt(np.mean([((f.phase - shift) / f.cramer_rao) ** 2 for f in found]))
            cells.append(cell(ratio, np.mean([f.covers(shift) for f in found]), None))
        row(name, *cells)


def mirror():
    """The probe whose faint mean alone tells a shift from its mirror image, against the exact likelihood."""
    state, shift, rng, angles = sl.GaussianState(0.3, 1.15), 0.2, np.random.default_rng(2), ANGLES["two"]
    shifts, found = np.linspace(-np.pi, np.pi, 40_001), []
    turns = np.array([[0], [np.pi / 2]]) - shifts
    means, variances = 0.3 * np.cos(turns), (np.cosh(2.3) - np.sinh(2.3) * np.cos(2 * turns)) / 4
    for _ in range(2000):
        outcomes = sl.LightSource(state).measure(SHOTS, angles - shift, rng).outcomes
        quadratures = outcomes[angles == 0], outcomes[angles > 0]
        cost = sum(
            len(shots) * ((shots.var() + (shots.mean() - mean) ** 2) / variance + np.log(variance))
            for shots, mean, variance in zip(quadratures, means, variances, strict=True)
        )
        ours = sl.estimate_phase(outcomes, angles, probe=state)
        found.append((np.array([ours.phase, shifts[cost.argmin()]]) - shift) / ours.cramer_rao)
    header("Estimate", "RMSE over the bound", "Mirrored", "The rest, over the bound")
    for name, errors in zip(("probe=", "exact maximum likelihood"), np.transpose(found), strict=True):
        mirrored = np.abs(errors) > 10
        rest = np.sqrt(np.mean(errors[~mirrored] ** 2))
        row(name, f"{np.sqrt(np.mean(errors**2)):.1f}", f"{mirrored.mean():.1%}", f"{rest:.2f}")


def state():
    squeezed, decibels = sl.GaussianState(2 + 1j, 0.8, 1, 0.2), 10 / np.log(10)
    rows = [
        ("coherent", "scan", sl.LightSource(3), None),
        ("squeezed vacuum, 13 dB", "scan", sl.LightSource(sl.GaussianState(0, 1.5, 2)), None),
        ("mixed, 5.5 dB", "six", sl.LightSource(squeezed), None),
        ("that with 30% far outliers", "scan", sl.LightSource(squeezed, 9 + 9j, 0.3), None),
        ("that with 10% vacuum", "scan", sl.LightSource(squeezed, 0, 0.1), None),
        ("that with lag-1 correlation 0.9", "scan", sl.LightSource(squeezed), lagged(0.9)),
    ]
    header(
        "State: coverage",
        "Angles",
        "Amplitude",
        "Squeezing",
        "Anti-squeezing",
        "Angle",
        "Purity",
        "Called Gaussian",
    )
    for name, kind, source, noise in rows:
        rng, angles, true, scores = np.random.default_rng(3), ANGLES[kind], source.state, []
        r, heat = true.squeezing, 2 * true.thermal_photons + 1
        spread = (
            np.sqrt(heat * (np.cosh(2 * r) - np.sinh(2 * r) * np.cos(2 * angles - true.squeezing_angle))) / 2
        )
        truths = {
            "squeezing_db": decibels * (2 * r - np.log(heat)),
            "antisqueezing_db": decibels * (2 * r + np.log(heat)),
            "angle": true.squeezing_angle / 2,
            "purity": 1 / heat,
        }
        for _ in range(RUNS):
            outcomes = source.measure(SHOTS, angles, rng).outcomes
            found = sl.estimate_state(
                mean_of(true.amplitude, angles) + spread * noise(rng) if noise else outcomes, angles
            )
            errors = [(found.amplitude - true.amplitude).imag / found.amplitude_stderr.imag]
            errors += [
                (getattr(found, key) - value) / getattr(found, f"{key}_stderr")
                for key, value in truths.items()
            ]
            scores.append([*(np.abs(errors) < 1.96), found.is_gaussian])
        shares = [f"{share:.0%}" for share in np.mean(scores, 0)]
        row(name, kind, *shares[:3], shares[3] if r else "", *shares[4:])


def tracking():
    def walk(step):
        return lambda rng: np.cumsum(rng.normal(0, step, SHOTS))

    rows = [
        ("constant", lambda rng: 0.4 + 0 * TIME, "alternating", CLEAN, None),
        ("sine of 1 rad, 3 periods", lambda rng: np.sin(19 * TIME), "two", CLEAN, None),
        ("random walk, 2 mrad a shot", walk(0.002), "alternating", CLEAN, None),
        ("the same, 30% outliers", walk(0.002), "fast scan", near(15 + 15j, 0.3), None),
        ("the same, lag-1 correlation 0.9", walk(0.002), "two", CLEAN, lagged(0.9)),
        ("10 mrad a shot, amplitude 0.5", walk(0.01), "alternating", sl.LightSource(0.5), None),
    ]
    header("Phase", "Angles", "Median window", "RMSE (mrad)", "Coverage")
    for name, motion, kind, source, noise in rows:
        rng, angles, amplitude, found = np.random.default_rng(4), ANGLES[kind], source.state.amplitude, []
        for _ in range(RUNS):
            turn = motion(rng)
            outcomes = source.measure(SHOTS, angles - turn, rng).outcomes
            table = sl.track_phase(
                mean_of(amplitude, angles - turn) + noise(rng) / 2 if noise else outcomes, angles
            )
            error = np.angle(np.exp(1j * (table.phase - turn[table.shot])) / amplitude)
            found.append(
                (table.attrs["window"], np.mean(error**2), np.mean(abs(error) < table.high - table.phase))
            )
        windows, squares, covered = np.transpose(found)
        row(
            name,
            kind,
            f"{np.median(windows):,.0f}",
            f"{1000 * squares.mean() ** 0.5:.1f}",
            f"{covered.mean():.1%}",
        )


def speed():
    header("Record", "Two angles", "Scan")
    for name, source, shots in (
        ("5,000 clean shots", CLEAN, SHOTS),
        ("5,000 shots, 20% outliers at 4 sigma", near(ALPHA - 2 + 2j, 0.2), SHOTS),
        (
            "5,000 shots, 35% Cauchy outliers",
            SOURCES["Cauchy tails, 10 sigma away"].replace(epsilon=0.35),
            SHOTS,
        ),
        ("1e7 shots, 20% outliers at 4 sigma", near(ALPHA - 2 + 2j, 0.2), 10**7),
    ):
        records = (
            source.measure(shots, angles, 0)[:2] for angles in (None, np.linspace(0, 2 * np.pi, shots))
        )
        jobs = (partial(sl.estimate_phase, *record) for record in records)
        repeat = 15 if shots == SHOTS else 1
        times = (timeit.repeat(job, timer=time.process_time, repeat=repeat, number=1) for job in jobs)
        row(name, *(shown(min(each)) for each in times))


if __name__ == "__main__":
    sections = clean, outliers, tails, faults, unseen, limits, probe, mirror, state, tracking, speed
    for name in sys.argv[1:] or [section.__name__ for section in sections]:
        {section.__name__: section for section in sections}[name]()
