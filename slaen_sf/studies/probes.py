"""The entangled probe against its rivals, at equal shots and equal photons."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from slaen_sf import checks, theory
from slaen_sf.arrays import Floats, Indices, Seed
from slaen_sf.optimize.spsa import SPSA
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.sensing.models.pca import SensorPCA
from slaen_sf.sensing.models.svm import SensorSVM
from slaen_sf.sensing.network.apparatus import PROBES
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.training.tomography import Tomography


def rival_networks(network: SensorNetwork) -> dict[str, SensorNetwork]:
    """`network` with each probe. The separable one comes twice: as in the paper, and at its best."""
    rivals = {probe: network.replace(probe=probe, allocation="equal") for probe in PROBES}
    return rivals | {"separable, optimal": network.replace(probe="separable", allocation="optimal")}


def compare_probes(
    network: SensorNetwork,
    X: ArrayLike,
    y: ArrayLike,
    splits: Sequence[tuple[Indices, Indices]],
    shots: int = 50_000,
    normal: ArrayLike | None = None,
    transducer_for: Callable[[Floats], Any] | None = None,
    rng: Seed = None,
) -> pd.DataFrame:
    """The held-out error of each probe, trained by SPSA as in the paper, and by `Tomography`.

    The separable probe gets the optimal allocation with `Tomography`, which makes it the strongest rival.
    `error` is exact for each held-out sample, and `stderr` comes from their number. `model` is that of the
    first split.

    Args:
        splits: pairs of training and held-out rows.
        normal: the true hyperplane, if it is known. It gives each probe's `floor`.
        transducer_for: makes the network's transducer from the training rows.
    """
    X, y, rows = checks.finite("X", X), np.asarray(y), []
    held_out = np.concatenate([test for _, test in splits])
    for row, rival, trainer, seed in _contest(network, rng):
        models, errors = [], []
        for train, test in splits:
            apparatus = rival.replace(transducer=transducer_for(X[train])) if transducer_for else rival
            models.append(
                SensorSVM(apparatus, trainer=trainer, shots=shots, random_state=seed).fit(X[train], y[train])
            )
            errors.append(models[-1].error_per_sample(X[test], y[test]))
        error = np.concatenate(errors)
        row |= {"error": error.mean(), "stderr": error.std(ddof=1) / np.sqrt(len(error))}
        if normal is not None:
            row["floor"] = theory.error_probability(rival, normal, X[held_out], y[held_out])
        rows.append(row | _costs(models[0]))
    return pd.DataFrame(rows)


def compare_pca(
    network: SensorNetwork, X: ArrayLike, n_components: int = 1, shots: int = 40_000, rng: Seed = None
) -> pd.DataFrame:
    """The same contest for PCA. `overlaps` are the |cosines| to the components of the noiseless data."""
    X, rows = checks.finite("X", X), []
    data = network.transduce(X)
    signal = network.replace(probe="vacuum").direct().moments(np.eye(data.shape[1]), data)[0]
    exact = np.linalg.eigh(np.atleast_2d(np.cov(signal.T)))[1].T[::-1]
    for row, rival, trainer, seed in _contest(network, rng):
        model = SensorPCA(rival, n_components, trainer=trainer, shots=shots, random_state=seed).fit(X)
        overlaps = np.abs(np.vecdot(model.components_, exact[:n_components]))
        curve = model.history_.query("run == 0")
        curve = curve.assign(overlap=[abs(np.atleast_2d(weights)[0] @ exact[0]) for weights in curve.weights])
        row |= {"overlaps": overlaps.tolist(), "explained_variance": model.explained_variance_.tolist()}
        rows.append(row | _costs(model) | {"curve": curve[["step", "shots", "overlap"]]})
    return pd.DataFrame(rows)


def error_against_photons(
    network: SensorNetwork,
    photons: Iterable[float],
    w: ArrayLike,
    X: ArrayLike,
    y: ArrayLike,
    intercept: float = 0.0,
) -> pd.DataFrame:
    """The exact error of one hyperplane for each of the `rival_networks` and each photon number."""
    rows = [
        (probe, n, theory.error_probability(rival.replace(photons=n), w, X, y, intercept))
        for n in photons
        for probe, rival in rival_networks(network).items()
    ]
    return pd.DataFrame(rows, columns=["probe", "photons", "error"])


def readout_curve(
    svm: SensorSVM,
    X: ArrayLike,
    y: ArrayLike,
    epsilons: Iterable[float],
    estimators: Sequence[str] = ("mean", "median", "adaptive"),
    passes: int = 10,
) -> pd.DataFrame:
    """The error against the share of outlier probes, as each estimator combines `svm.repeats` shots.

    Each point trains a copy of `svm` on the same budget, and then classifies the samples `passes` times.
    """
    rows = []
    for epsilon in epsilons:
        for estimator in estimators:
            model = clone(svm).set_params(combine=estimator, network__outlier_rate=epsilon).fit(X, y)
            errors = [1 - model.score(X, y) for _ in range(checks.count("passes", passes, least=2))]
            rows.append((estimator, epsilon, np.mean(errors), np.std(errors, ddof=1) / np.sqrt(passes)))
    return pd.DataFrame(rows, columns=["estimator", "epsilon", "error", "error_stderr"])


def _contest(
    network: SensorNetwork, rng: Seed
) -> Iterator[tuple[dict[str, Any], SensorNetwork, Trainer, int]]:
    seed = int(np.random.default_rng(rng).integers(2**63))
    for trainer, allocation in (SPSA(), "equal"), (Tomography(), "optimal"):
        for probe in PROBES:
            row = {"probe": probe, "trainer": type(trainer).__name__}
            yield row, network.replace(probe=probe, allocation=allocation), trainer, seed


def _costs(model: SensorSVM | SensorPCA) -> dict[str, Any]:
    return {"shots": model.shots_used_, "settings": model.settings_used_, "model": model}
