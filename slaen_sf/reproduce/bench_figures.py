"""Two published experiments with one homodyne per sensor. Each returns its figure, its data and a finding."""

import numpy as np
import pandas as pd

from slaen_sf import datasets, plot, studies
from slaen_sf.circuit.circuit import Circuit
from slaen_sf.plot import style
from slaen_sf.reproduce.sensor_figures import SEEDS, Result, median_curve
from slaen_sf.sensing.models.svm import SensorSVM
from slaen_sf.sensing.network.parameter_checks import PROBES
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.transducers import PhaseShift, RFPhotonic

_GUOS_PHOTONS, _GUOS_EFFICIENCY = 2.5, 0.735


def distributed_phase(rng: np.random.Generator, runs: int) -> Result:
    """Guo et al.: the mean of four phases, against the photons that reach each sensor."""
    w, rows = np.full(4, 1 / 4), []
    for probe in PROBES:
        for efficiency in (_GUOS_EFFICIENCY, 1.0)[: 1 + (probe == "entangled")]:
            for n in _GUOS_PHOTONS * 2.0 ** np.arange(-3, 8):
                network = SensorNetwork(
                    4 * n / efficiency,
                    probe=probe,
                    transmissivity_before=efficiency,
                    transducer=PhaseShift(),
                    readout="local",
                )
                setting, circuit = network.setting(w), Circuit(network.program(w, 0 * w))
                exact = np.sqrt(setting.gain @ circuit.moments().covariance @ setting.gain)
                sampled = np.std(circuit.sample(shots=20 * runs, rng=rng) @ setting.gain)
                share = np.sum(np.sinh(setting.squeezing) ** 2) / network.photons
                rows.append((probe + ", no loss" * (efficiency == 1), n, share, exact, sampled))
    table = pd.DataFrame(rows, columns=["probe", "photons", "squeezed_share", "sigma", "sampled_sigma"])
    (figure, ax), sigmas, powers = plot.figure(), [], []
    for probe, curve in table.groupby("probe", sort=False):
        look = style.line(str(probe), ax)
        ax.loglog(curve.photons, curve.sigma, **look | {"label": look["label"].replace("vacuum", "coherent")})
        ax.plot(curve.photons, curve.sampled_sigma, "o", color=look["color"], markersize=4)
        sigma = curve.set_index("photons").sigma
        sigmas.append(f"{sigma[_GUOS_PHOTONS]:.5f}")
        powers.append(f"{np.log(sigma[2 * _GUOS_PHOTONS] / sigma[_GUOS_PHOTONS / 2]) / np.log(4):.2f}")
    ax.set_title(f"4 sensors, efficiency {_GUOS_EFFICIENCY}; dots are shots")
    style.finish(ax, "photons at each sensor", "error of the mean phase (rad)")
    return (
        figure,
        table,
        f"at {_GUOS_PHOTONS} photons, entangled / without loss / separable / coherent: "
        f"{' / '.join(sigmas)} rad, going as the powers {' / '.join(powers)} of the photons",
    )


def rf_network(rng: np.random.Generator, runs: int) -> Result:
    """After Xia et al.: three antennas tell waves from ahead and from the sides apart, with our numbers."""
    network = SensorNetwork(squeezing_db=6, transmissivity=0.5, transducer=RFPhotonic(2), readout="local")
    tasks = [[datasets.rf_directions(3, n, sector=0.5, rng=rng) for n in (1000, 5000)] for _ in range(SEEDS)]
    curves = {}
    for probe, rival in studies.rival_networks(network).items():
        if probe != "separable":
            svm = SensorSVM(rival, shots=15_000, random_state=rng)
            fits = [svm.fit(*training).training_curve(*held_out) for training, held_out in tasks]
            curves[probe] = median_curve(fits, "error")
    ax = plot.training_curves(curves)
    ax.set_title(f"6 dB source, efficiency 0.5: held out, median of {SEEDS}")
    table = pd.concat(curve.assign(probe=probe) for probe, curve in curves.items())
    errors = (f"{curve.error.iloc[-1]:.2%} {probe}" for probe, curve in curves.items())
    return ax.figure, table, f"held-out error after 15,000 shots: {'; '.join(errors)}"


ALL = distributed_phase, rf_network
