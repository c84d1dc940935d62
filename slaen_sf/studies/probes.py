"""The entangled probe against its rivals, at equal shots and equal photons."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import joblib
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from slaen_sf import checks, theory
from slaen_sf.arrays import Floats, Indices, Seed
from slaen_sf.datasets import hyperplane
from slaen_sf.display import progress_bar
from slaen_sf.optimize.spsa import SPSA
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.robust.glitches import trust
from slaen_sf.sensing.models.pca import SensorPCA
from slaen_sf.sensing.models.svm import SensorSVM
from slaen_sf.sensing.network.apparatus import PROBES
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.training.tomography import Tomography

TRAINING_SAMPLES, HELD_OUT_SAMPLES = 1000, 10_000
_FEWEST_FITS, _MOST_FITS, _SHOTS_FOR_ALL_RUNS = 8, 20, 120_000
"""For each probe and trainer. Fewer fits would leave the error bar itself too uncertain."""


def rival_networks(network: SensorNetwork) -> dict[str, SensorNetwork]:
    """A dict of copies of `network` with each probe, at equal photons.

    The separable probe comes twice: with equal photons for each sensor as in the paper, and at its best.

    Examples:
        >>> list(sl.studies.rival_networks(sl.SensorNetwork()))
        ['entangled', 'separable', 'vacuum', 'separable, optimal']
    """
    rivals = {probe: network.replace(probe=probe, allocation="equal") for probe in PROBES}
    return rivals | {"separable, optimal": network.replace(probe="separable", allocation="optimal")}


def compare_probes(
    network: SensorNetwork,
    X: ArrayLike,
    y: ArrayLike,
    splits: Sequence[tuple[Indices, Indices]],
    shots: int | None = None,
    normal: ArrayLike | None = None,
    transducer_for: Callable[[Floats], Any] | None = None,
    rng: Seed = None,
    runs: int | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """The held-out error of each probe, trained by SPSA as in the paper, and by `Tomography`.

    The separable probe gets the optimal allocation with `Tomography`, which makes it the strongest rival.

    Args:
        network: the apparatus, whose probe is replaced.
        X, y: the samples (n, columns) and their labels.
        splits: pairs of training and held-out rows.
        shots: each fit's budget, by default that of `SensorSVM`.
        normal: the true hyperplane, if it is known. It gives each probe's `floor`.
        transducer_for: makes the network's transducer from the training rows.
        runs: how often each split is trained, on new shots. By default 2 to 20 times, more if fits are short.
        n_jobs: as in joblib.

    Returns:
        A row for each probe and trainer. `error` is exact for each held-out sample, and the mean over the
        runs. `seed_stderr` is its scatter between values of `rng`, `sample_stderr` its uncertainty from the
        number of held-out samples, and `stderr` both together. `errors` has each held-out sample's,
        and `model` is the first that was trained.

    Examples:
        >>> X, y, _ = sl.datasets.hyperplane(2, 200, rng=0)
        >>> splits = [(range(100), range(100, 200))]
        >>> table = sl.studies.compare_probes(sl.SensorNetwork(), X, y, splits, shots=1000, rng=0, runs=2)
        >>> table.loc[table.error.idxmax(), "probe"]
        'vacuum'
    """
    X, y, rng = checks.finite("X", X), np.asarray(y), np.random.default_rng(rng)
    runs = _runs(runs, shots, len(splits))
    tasks = [
        _Task(
            network.replace(transducer=transducer_for(X[train])) if transducer_for else network,
            X,
            y,
            normal,
            train,
            test,
        )
        for train, test in splits
    ]
    rows = []
    for row, errors in _contest_on(tasks * runs, shots, rng, n_jobs):
        by_split = [np.array(errors[k :: len(splits)]) for k in range(len(splits))]
        of_samples = np.hstack(by_split).mean(0)
        scatter = sum(split.sum(1).var(ddof=1) for split in by_split) / runs / len(of_samples) ** 2
        sampling = of_samples.var(ddof=1) / len(of_samples)
        bars = {"stderr": scatter + sampling, "seed_stderr": scatter, "sample_stderr": sampling}
        rows.append(
            row
            | {"error": of_samples.mean(), "errors": of_samples, "runs": runs}
            | {k: v**0.5 for k, v in bars.items()}
        )
    return _in_order(rows)


def compare_on_hyperplanes(
    network: SensorNetwork,
    n_sensors: int = 10,
    shots: int | None = None,
    rng: Seed = None,
    runs: int | None = None,
    n_jobs: int | None = None,
) -> pd.DataFrame:
    """`compare_probes` on the paper's task, `datasets.hyperplane`, drawn anew for each run.

    Each run trains on 1,000 samples and holds out 10,000. `error` and `floor` are means over the runs, and
    `stderr` comes from the scatter of their `errors`. `model`, its `held_out` samples and labels, and
    `first_floor` are those of the first run.

    Examples:
        >>> table = sl.studies.compare_on_hyperplanes(sl.SensorNetwork(), 2, shots=1000, rng=0, runs=2)
        >>> table.loc[table.error.idxmin(), "probe"]
        'entangled'
    """
    rng, runs = np.random.default_rng(rng), _runs(runs, shots, 1)
    train, test = np.split(np.arange(TRAINING_SAMPLES + HELD_OUT_SAMPLES), [TRAINING_SAMPLES])
    tasks = (
        _Task(network, *hyperplane(n_sensors, len(train) + len(test), rng=rng), train, test)
        for _ in range(runs)
    )
    rows = []
    for row, errors in _contest_on(tasks, shots, rng, n_jobs):
        means = np.mean(errors, axis=1)
        rows.append(
            row
            | {
                "error": means.mean(),
                "errors": means,
                "stderr": means.std(ddof=1) / np.sqrt(runs),
                "runs": runs,
            }
        )
    return _in_order(rows)


def compare_pca(
    network: SensorNetwork, X: ArrayLike, n_components: int = 1, shots: int | None = None, rng: Seed = None
) -> pd.DataFrame:
    """How well each probe finds the principal components of X (n, columns), by SPSA and by `Tomography`.

    Returns:
        A row for each `probe` and `trainer`. `overlaps` are the |cosines| to the components of the noiseless
        data without its glitches, and `curve` follows the first of them through the training. There are also
        the `explained_variance`, the `shots` and `settings` that were used, and the `model`.

    Examples:
        >>> X = sl.datasets.principal_axis(n_sensors=2, n_samples=200, a0=0.5, rng=0)
        >>> table = sl.studies.compare_pca(sl.SensorNetwork(), X, shots=1000, rng=0)
        >>> len(table), table.overlaps[0][0] > 0.99
        (6, True)
    """
    X, rows = checks.finite("X", X), []
    data = network.transduce(X)
    signal = network.replace(probe="vacuum").direct().moments(np.eye(data.shape[1]), data)[0]
    exact = np.linalg.eigh(np.atleast_2d(np.cov(signal.T, aweights=trust(signal, same_units=True))))[1].T[
        ::-1
    ]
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
    """The exact error of one hyperplane for each of the `rival_networks` and each photon number.

    Args:
        w, X, y, intercept: as for `theory.error_per_sample`.

    Returns:
        A table of `probe`, `photons` and `error`.

    Examples:
        >>> X, y, normal = sl.datasets.hyperplane(n_sensors=3, n_samples=200, rng=0)
        >>> table = sl.studies.error_against_photons(sl.SensorNetwork(), [1, 10], normal, X, y)
        >>> print(*table.loc[table.error.idxmin(), ["probe", "photons"]])
        entangled 10
    """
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

    Returns:
        A table of `estimator`, `epsilon`, `error` on these same samples, and `error_stderr`.

    Examples:
        >>> X, y, _ = sl.datasets.hyperplane(n_sensors=2, n_samples=100, rng=0)
        >>> network = sl.SensorNetwork(outlier_state=sl.GaussianState(3))
        >>> svm = sl.SensorSVM(network, trainer=sl.Tomography(), shots=2000, repeats=5, random_state=0)
        >>> mean, median = sl.studies.readout_curve(svm, X, y, [0.1], ["mean", "median"]).error
        >>> median < mean / 2
        True
    """
    rows = []
    for epsilon in epsilons:
        for estimator in estimators:
            model = clone(svm).set_params(combine=estimator, network__outlier_rate=epsilon).fit(X, y)
            errors = [1 - model.score(X, y) for _ in range(checks.count("passes", passes, least=2))]
            rows.append((estimator, epsilon, np.mean(errors), np.std(errors, ddof=1) / np.sqrt(passes)))
    return pd.DataFrame(rows, columns=["estimator", "epsilon", "error", "error_stderr"])


class _Task(NamedTuple):
    network: SensorNetwork
    X: Floats
    y: np.ndarray
    normal: ArrayLike | None
    train: Indices
    test: Indices


def _runs(runs: int | None, shots: int | None, splits: int) -> int:
    if runs is not None:
        return checks.count("runs", runs, least=2)
    fits = _SHOTS_FOR_ALL_RUNS // checks.count("shots", shots) if shots is not None else 0
    return max(2, min(max(fits, _FEWEST_FITS), _MOST_FITS) // splits)


def _contest_on(
    tasks: Iterable[_Task], shots: int | None, rng: np.random.Generator, n_jobs: int | None
) -> Iterator[tuple[dict[str, Any], list[Floats]]]:
    """For each contestant, its row of the table and each task's errors on the held-out samples."""
    calls = (
        joblib.delayed(_results)(task, shots, int(rng.integers(2**63)), first=not number)
        for number, task in enumerate(tasks)
    )
    runs = joblib.Parallel(n_jobs, return_as="generator")(calls)
    for results in zip(*progress_bar(runs, unit=" runs", delay=10), strict=True):
        (row, *_), errors, floors = zip(*results, strict=True)
        if floors[0] is not None:
            row |= {"floor": np.concatenate(floors).mean(), "first_floor": floors[0].mean()}
        yield row, list(errors)


def _results(
    task: _Task, shots: int | None, seed: Seed, first: bool
) -> list[tuple[dict[str, Any], Floats, Floats | None]]:
    network, X, y, normal, train, test = task
    held_out, results = (X[test], y[test]), []
    for row, rival, trainer, state in _contest(network, seed):
        model = SensorSVM(rival, trainer=trainer, shots=shots, random_state=state).fit(X[train], y[train])
        floor = None if normal is None else theory.error_per_sample(rival, normal, *held_out)
        details = _costs(model) | {"held_out": held_out} if first else {}
        results.append((row | details, model.error_per_sample(*held_out), floor))
    return results


def _in_order(rows: list[dict[str, Any]]) -> pd.DataFrame:
    table, first = pd.DataFrame(rows), ["probe", "trainer", "error", "stderr"]
    return table[first + sorted(set(table) - set(first))]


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
