"""The default phase estimator on outliers that it was not tuned on, and the coverage of its intervals.

python benchmarks/robustness.py
"""

from timing import header, row  # isort: skip

import numpy as np

import slaen_sf as sl
from slaen_sf import studies

ALPHA, EPSILONS = 10 + 4j, (0.05, 0.2, 0.35, 0.45)
ACROSS = 1j * ALPHA / abs(ALPHA)
"""The direction in which outliers disturb the phase most."""


def cauchy(rng, shots):
    return 2 * rng.standard_cauchy((shots, 2)) @ [1, 1j]


SOURCES = dict(studies.SCENARIOS) | {
    name: sl.LightSource(ALPHA, outliers)
    for name, outliers in {
        "6 sigma away in each quadrature": ALPHA - 3 + 3j,
        "4 sigma away in each quadrature": ALPHA - 2 + 2j,
        "2 sigma away in each quadrature": ALPHA - 1 + 1j,
        "6 sigma away, on both sides": [ALPHA - 3 + 3j, ALPHA + 3 - 3j],
        "4 times wider, same centre": sl.GaussianState(ALPHA, thermal_photons=7.5),
        "4 times wider, 10 sigma away": sl.GaussianState(ALPHA + 5 * ACROSS, thermal_photons=7.5),
        "Cauchy tails, 10 sigma away": sl.Distributed(sl.GaussianState(ALPHA + 5 * ACROSS), cauchy),
        "the paper's, but squeezed by 13 dB": sl.GaussianState(15 + 15j, squeezing=1.5),
    }.items()
}


def covered(rng, epsilon, shots, angles):
    scan = rng.uniform(0, 2 * np.pi, shots) if angles == "scan" else None
    record = studies.SCENARIOS["single"].replace(epsilon=epsilon).measure(shots, scan, rng)
    return {"covers": sl.estimate_phase(record.outcomes, record.angles).covers(np.angle(ALPHA))}


if __name__ == "__main__":
    header("Outliers: adaptive / bisquare / gamma", *(f"epsilon = {epsilon}" for epsilon in EPSILONS))
    for name, source in SOURCES.items():
        curve = studies.epsilon_curve(source, EPSILONS, ["adaptive", "bisquare", "gamma", "oracle"], rng=0)
        rmse = curve.phase_rmse.to_numpy().reshape(-1, 4)
        row(name, *(" / ".join(f"{ratio:.3g}" for ratio in line[:3] / line[3]) for line in rmse))

    grid = {"angles": ["two", "scan"], "epsilon": [0, 0.2], "shots": [20, 200, 5000]}
    coverage = (
        sl.sweep(covered, grid, seeds=2000, n_jobs=-1, progress=False).groupby(list(grid)).covers.mean()
    )
    header("Angles", "epsilon", *(f"{shots:,} shots" for shots in grid["shots"]))
    for case, shares in coverage.unstack().iterrows():
        row(*case, *(f"{share:.1%}" for share in shares))
