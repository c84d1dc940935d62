"""`Circuit.fit`: whether it finds the highest peak, whether its intervals cover, and how fast it is.

python benchmarks/fits.py [random] [hard] [wander] [reach] [speed] [--seed FIRST] [--runs N]
"""

from timing import header, row, shown  # isort: skip

import argparse
import time
import warnings
from functools import partial

import numpy as np
import sympy
from scipy import signal

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields import ops

WANDER, WANDER_SHOTS = 0.05, 300
"""The oscillator's rms wander in radians, and the shots over which it forgets."""


def wander(rng, shape, time=WANDER_SHOTS):
    """An Ornstein-Uhlenbeck process with this correlation time."""
    keep = np.exp(-1 / time)
    first = keep * rng.normal(size=(1, *shape[1:]))
    return WANDER * signal.lfilter([np.sqrt(1 - keep**2)], [1, -keep], rng.normal(size=shape), 0, first)[0]


def swing(rng, shape, time):
    """A sinusoid of that rms, which takes about `time` shots for a radian."""
    phase = np.arange(*shape) / time * rng.uniform(0.8, 1.25) + rng.uniform(0, 2 * np.pi)
    return WANDER * np.sqrt(2) * np.sin(phase)


def jumps(rng, shape, time):
    """A fresh offset of that rms every 2 * `time` shots, which is the same integrated correlation."""
    block = (np.arange(*shape) + rng.integers(2 * time)) // (2 * time)
    return rng.normal(0, WANDER, block[-1] + 1)[block]


def one_mode(gates, *names):
    """`gates` maps the named parameters to operations, and a homodyne detector at `angle` follows."""
    program = sf.Program(1)
    angle, *parameters = program.params("angle", *names)
    with program.context as q:
        for gate in gates(*parameters):
            gate | q
        ops.MeasureHomodyne(angle) | q
    return sl.Circuit(program)


def squeezer():
    return one_mode(lambda r, phi, eta: [ops.Sgate(r, phi), ops.LossChannel(eta)], "r", "phi", "eta")


def random_circuit(rng):
    """Up to 3 modes with squeezers, displacements, splitters, phases and losses, and up to 6 unknowns."""
    modes = int(rng.integers(1, 4))
    program = sf.Program(modes)
    values, starts = {}, {}

    def parameter(kind):
        name = f"{kind}{len(values)}"
        if kind == "angle":
            values[name] = rng.uniform(-np.pi, np.pi)
            starts[name] = values[name] + rng.uniform(-1, 1)
        else:
            values[name] = rng.uniform(*{"r": (0.3, 1.1), "size": (0.3, 2), "eta": (0.5, 0.95)}[kind])
            starts[name] = min(values[name] * 2 ** rng.uniform(-1, 1), 1 if kind == "eta" else np.inf)
        return program.params(name)

    with program.context as q:
        for mode in q:
            ops.Sgate(parameter("r"), parameter("angle")) | mode
            if rng.random() < 0.5:
                ops.Dgate(parameter("size"), parameter("angle")) | mode
        for _ in range(modes - 1 + (modes > 1) * int(rng.integers(2))):
            pair = tuple(q[i] for i in rng.choice(modes, 2, replace=False))
            if rng.random() < 0.75:
                ops.BSgate(parameter("angle"), parameter("angle")) | pair
            else:
                ops.S2gate(parameter("r") / 2, parameter("angle")) | pair
            ops.Rgate(parameter("angle")) | pair[0]
        for i, mode in enumerate(q):
            ops.LossChannel(parameter("eta")) | mode
            ops.MeasureHomodyne(program.params(f"oscillator{i}")) | mode
    unknown = rng.permutation(list(values))[: rng.integers(1, 7)].tolist()
    truth = {name: values.pop(name) for name in unknown}
    return sl.Circuit(program), truth, values, {name: starts[name] for name in truth}


def log_likelihood(circuit, values, outcomes):
    """Worked out apart from the fit."""
    mean, covariance = circuit.moments(values)
    errors = outcomes - mean
    distances = np.vecdot(errors, np.linalg.solve(covariance, errors[..., None])[..., 0])
    return -np.sum(distances + np.linalg.slogdet(covariance)[1]) / 2


def covers(fits, name, value, period=np.inf):
    """Whether the interval of any of these fits holds the value, or one a whole period away."""
    for low, high in (fit.interval(name) for fit in fits):
        if low <= value <= high or (period < np.inf and (value - low) % period <= high - low):
            return True
    return False


def random_run(seed, wanders):
    """Whether the fit, and it or an alternative, reach the truth's likelihood; what covers; the CPU time."""
    rng = np.random.default_rng(seed)
    circuit, truth, known, start = random_circuit(rng)
    modes = circuit.n_outcomes
    shots = 20_000 if wanders else 4000
    settings = rng.choice([3, 20, 200])
    angles = rng.uniform(0, 2 * np.pi, (settings, modes))[np.arange(shots) * 4 * settings // shots % settings]
    real = angles + wanders * wander(rng, angles.shape)
    names = [f"oscillator{i}" for i in range(modes)]
    outcomes = circuit.sample(known | truth | dict(zip(names, real.T, strict=True)), rng=rng)[:, 0]
    known |= dict(zip(names, angles.T, strict=True))
    began = time.process_time()
    fit = circuit.fit(outcomes, known, start)
    seconds = time.process_time() - began
    fits = [fit, *fit.alternatives]
    # Leaving out outliers costs a little likelihood, which the allowance of 1 covers.
    wanted = log_likelihood(circuit, known | truth, outcomes) - 1
    reached = [log_likelihood(circuit, known | one.values, outcomes) > wanted for one in fits]
    covered = [
        covers(fits, name, value, 2 * np.pi if name.startswith("angle") else np.inf)
        for name, value in truth.items()
        if np.isfinite(fit.stderr[name])
    ]
    return reached[0], any(reached), len(fits) > 1, covered, seconds


def random(seed, runs):
    header(
        "Random circuits",
        "The fit reaches the truth's likelihood",
        "It or an alternative does",
        "Have alternatives",
        "95% intervals cover",
        "Median time",
        "Longest",
    )
    for wanders in False, True:
        found = [random_run(seed + run, wanders) for run in range(runs)]
        own, some, several, covered, seconds = zip(*found, strict=True)
        covered = np.concatenate(covered)
        row(
            f"{runs}, with wander" if wanders else runs,
            *(f"{np.mean(share):.1%}" for share in (own, some, several)),
            f"{covered.mean():.1%} of {len(covered)}",
            shown(np.median(seconds)),
            shown(max(seconds)),
        )


def hard(seed, runs):
    header("Case", "Unknown", "The fit's interval covers", "Its or an alternative's does", "Median time")
    scan = {"angle": np.linspace(0, np.pi, 4000)}
    clock = {"angle": 0, "T": np.linspace(0, 10, 2000)}
    locked = {"angle": 0}
    tone = one_mode(lambda A, w, T: [ops.Dgate(A, w * T)], "A", "w", "T")
    wave = one_mode(lambda A, p, phi, T: [ops.Xgate(A * sympy.sin(T / p + phi))], "A", "p", "phi", "T")
    path = one_mode(lambda L: [ops.Dgate(2), ops.Rgate(L / 1e-9)], "L")
    fringe = one_mode(lambda x: [ops.Dgate(5), ops.Rgate(x)], "x")
    far = {"r": 0.5, "phi": 0, "eta": 0.9}
    cases = [
        *(
            (f"squeezing at phi = {phi}, from 0", squeezer(), {"phi": phi, "r": 1, "eta": 0.7}, scan, far)
            for phi in (2, 3)
        ),
        ("one locked angle", squeezer(), {"phi": 1}, {"angle": 0.3, "r": 1, "eta": 0.7}, {"phi": 0}),
        ("a weak tone at w = 5, from 4", tone, {"w": 5, "A": 0.1}, clock, {"w": 4, "A": 0.1}),
        (
            "a sine's period of 0.2, from 0.35",
            wave,
            {"p": 0.2, "A": 0.3, "phi": 2},
            clock,
            {"p": 0.35, "A": 0, "phi": 0},
        ),
        ("a path of 4e-10, from 0", path, {"L": 4e-10}, scan, {"L": 0}),
        *((f"5 cos x at x = {x}", fringe, {"x": x}, locked, {"x": 0.3}) for x in (0, 0.1)),
    ]
    for label, circuit, truth, known, start in cases:
        name, value = next(iter(truth.items()))
        found = []
        for run in range(runs):
            if any(map(np.ndim, known.values())):
                outcomes = circuit.sample(truth | known, rng=seed + run)[:, 0]
            else:
                outcomes = circuit.sample(truth | known, 2000, rng=seed + run)
            began = time.process_time()
            fit = circuit.fit(outcomes, known, start)
            seconds = time.process_time() - began
            is_own = covers([fit], name, value)
            found.append((is_own, is_own or covers(fit.alternatives, name, value), seconds))
        own, some, seconds = np.transpose(found)
        row(label, name, f"{own.mean():.1%}", f"{some.mean():.1%}", shown(np.median(seconds)))


def wandering(seed, runs):
    header("Squeezed vacuum", "Wander", "`fit`: phi", "r", "eta", "`estimate_state`: angle")
    circuit, truth = squeezer(), {"phi": 1.0, "r": 1.0, "eta": 0.7}
    for shots, turns, cases in (20_000, 1, (False, True)), (10_000, 10, (True,)), (4000, 1, (False, True)):
        angles = np.linspace(0, 2 * np.pi * turns, shots)
        for wanders in cases:
            covered = []
            for run in range(runs):
                rng = np.random.default_rng(seed + run)
                real = angles + wanders * wander(rng, angles.shape)
                outcomes = circuit.sample(truth | {"angle": real}, rng=rng)[:, 0, 0]
                fit = circuit.fit(outcomes, {"angle": angles}, {"phi": 0.8, "r": 0.8, "eta": 0.8})
                state = sl.estimate_state(outcomes, angles)
                by_state = abs(state.angle - truth["phi"] / 2) < 1.96 * state.angle_stderr
                covered.append([*(covers([fit], name, value) for name, value in truth.items()), by_state])
            shares = (f"{share:.1%}" for share in np.mean(covered, 0))
            row(f"{shots:,} shots over {2 * turns} pi", f"{WANDER} rad" if wanders else "none", *shares)


def reach(seed, runs):
    """How long a record must be to show its wander. Each cell is for `fit` / `estimate_state`."""
    kinds = {"Steady": lambda rng, shape: 0}
    kinds |= {f"Over {time} shots": partial(wander, time=time) for time in (30, 100, 300, 1000)}
    kinds |= {"Sinusoid, 300": partial(swing, time=300), "Jumps, 300": partial(jumps, time=300)}
    header("Shots", *kinds, "Steady bars grow by")
    circuit, truth = squeezer(), {"phi": 1.0, "r": 1.0, "eta": 0.7}
    for shots in 2000, 4000, 10_000, 20_000:
        angles = np.linspace(0, 2 * np.pi, 200, endpoint=False).repeat(shots // 200)
        cells, bars = [], {}
        for name, kind in kinds.items():
            found = []
            for run in range(runs):
                rng = np.random.default_rng([seed + run, shots])
                outcomes = circuit.sample(
                    truth | {"angle": angles + kind(rng, angles.shape)}, rng=rng
                ).ravel()
                fit = circuit.fit(outcomes, {"angle": angles}, truth)
                state = sl.estimate_state(outcomes, angles)
                by_state = abs(state.angle - truth["phi"] / 2) < 1.96 * state.angle_stderr
                found.append((covers([fit], "phi", truth["phi"]), by_state, fit.stderr["phi"]))
            by_fit, by_state, bars[name] = np.transpose(found)
            cells.append(f"{by_fit.mean():.0%} / {by_state.mean():.0%}")
        # Most steady records keep the bar of the Fisher information, so the median is that one.
        row(f"{shots:,}", *cells, f"{bars['Steady'].mean() / np.median(bars['Steady']) - 1:.0%}")


def speed(seed, runs):
    """It uses nothing but `fit` and `calibrate`, so it can time any version."""
    header("Easy case", "CPU time")
    circuit, truth = squeezer(), {"r": 1.0, "phi": 0.4, "eta": 0.7}
    jobs = {}
    for shots, settings in (300, 8), (4000, 8), (10_000, 100), (20_000, 20_000), (1_000_000, 100):
        known = {"angle": np.linspace(0, np.pi, settings, endpoint=False).repeat(shots // settings)}
        outcomes = circuit.sample(truth | known, rng=seed)[:, 0]
        start = {"r": 0.5, "phi": 0.0, "eta": 0.9}
        jobs[f"3 unknowns, {shots:,} shots at {settings:,} settings"] = partial(
            circuit.fit, outcomes, known, start
        )
    for sensors in 3, 10, 30:
        drawing = sl.SensorNetwork(squeezing_db=10, splitters="tree")
        faults = sl.Imperfections(insertion_loss=0.01).scattered(
            sensors, seed, splitter_errors=0.05, path_phases=0.15
        )

        def calibrate(sensors=sensors, drawing=drawing, faults=faults):
            bench = sl.SimulatedBench(drawing.replace(imperfections=faults), sensors, rng=seed)
            sl.calibrate(drawing, bench, 4000 * sensors, random_state=seed)

        jobs[f"`calibrate`, {sensors} sensors"] = calibrate
    for label, job in jobs.items():
        seconds = []
        while len(seconds) < 3 or sum(seconds[1:]) < 0.3:
            began = time.process_time()
            job()
            seconds.append(time.process_time() - began)
        row(label, shown(min(seconds)))


if __name__ == "__main__":
    parts = {"random": random, "hard": hard, "wander": wandering, "reach": reach, "speed": speed}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--seed", type=int, default=10_000)
    parser.add_argument("--runs", type=int, default=200)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "the (model does not fit|shots cannot fix)")
    for part in arguments.parts or parts:
        parts[part](arguments.seed, arguments.runs)
