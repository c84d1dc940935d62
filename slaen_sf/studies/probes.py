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
from slaen_sf.sensing.network.parameter_checks import PROBES
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.transducers import transduce
from slaen_sf.sensing.network.variants import behind_transducer
from slaen_sf.sensing.training.tomography import Tomography

TRAINING_SAMPLES = 1000
HELD_OUT_SAMPLES = 10_000
_FEWEST_FITS = 8
"""For each probe and trainer. Fewer fits would leave the error bar itself too uncertain."""
_MOST_FITS = 20
_SHOTS_FOR_ALL_FITS = 120_000
"""Between those two bounds, short fits are repeated until they have used about this many shots."""


class _Contestant(NamedTuple):
    """A network with one of the probes, and the trainer that it is given."""

    network: SensorNetwork
    trainer: Trainer

    @property
    def labels(self) -> dict[str, Any]:
        return {"probe": self.network.probe, "trainer": type(self.trainer).__name__}


class _Split(NamedTuple):
    """Samples with their labels and true hyperplane, the rows to train on, and those that are held out."""

    network: SensorNetwork
    X: Floats
    y: np.ndarray
    normal: ArrayLike | None
    training: Indices
    held_out: Indices


class _Score(NamedTuple):
    """One contestant on one split.

    Attributes:
        cells: for its row of the table.
        errors: the chance of an error on each held-out sample.
        floors: the same for the true hyperplane, if that is known.
    """

    cells: dict[str, Any]
    errors: Floats
    floors: Floats | None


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
    X = checks.finite("X", X)
    y = np.asarray(y)
    runs = _number_of_runs(runs, shots, len(splits))
    tasks = []
    for training, held_out in splits:
        sensing = network.replace(transducer=transducer_for(X[training])) if transducer_for else network
        tasks.append(_Split(sensing, X, y, normal, training, held_out))

    rows = []
    for cells, errors in _scores_by_contestant(tasks * runs, shots, np.random.default_rng(rng), n_jobs):
        by_split = [np.array(errors[split :: len(splits)]) for split in range(len(splits))]  # (runs, samples)
        by_sample = np.hstack(by_split).mean(0)
        n_samples = len(by_sample)
        # The splits are trained independently, so the variances of their numbers of errors add.
        seed_variance = sum(split.sum(1).var(ddof=1) for split in by_split) / runs / n_samples**2
        sample_variance = by_sample.var(ddof=1) / n_samples
        figures = {
            "error": by_sample.mean(),
            "stderr": np.sqrt(seed_variance + sample_variance),
            "seed_stderr": np.sqrt(seed_variance),
            "sample_stderr": np.sqrt(sample_variance),
            "errors": by_sample,
            "runs": runs,
        }
        rows.append(cells | figures)
    return _table(rows)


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
    rng = np.random.default_rng(rng)
    runs = _number_of_runs(runs, shots, n_splits=1)
    n_samples = TRAINING_SAMPLES + HELD_OUT_SAMPLES
    training, held_out = np.split(np.arange(n_samples), [TRAINING_SAMPLES])
    tasks = (
        _Split(network, *hyperplane(n_sensors, n_samples, rng=rng), training, held_out) for _ in range(runs)
    )
    rows = []
    for cells, errors in _scores_by_contestant(tasks, shots, rng, n_jobs):
        by_run = np.mean(errors, axis=1)
        stderr = by_run.std(ddof=1) / np.sqrt(runs)
        rows.append(cells | {"error": by_run.mean(), "stderr": stderr, "errors": by_run, "runs": runs})
    return _table(rows)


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
    X = checks.finite("X", X)
    axes = _principal_axes(network, X)
    seed = _shared_seed(rng)
    rows = []
    for contestant in _contestants(network):
        model = SensorPCA(
            contestant.network, n_components, trainer=contestant.trainer, shots=shots, random_state=seed
        ).fit(X)
        overlaps = np.abs(np.vecdot(model.components_, axes[:n_components]))
        history = model.history_.query("run == 0")
        first_overlaps = [abs(np.atleast_2d(weights)[0] @ axes[0]) for weights in history.weights]
        figures = {"overlaps": overlaps.tolist(), "explained_variance": model.explained_variance_.tolist()}
        curve = history[["step", "shots"]].assign(overlap=first_overlaps)
        rows.append(contestant.labels | figures | _costs(model) | {"curve": curve})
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


def _contestants(network: SensorNetwork) -> Iterator[_Contestant]:
    """Each probe with SPSA and equal photons for each sensor, as in the paper, and then at its best."""
    for trainer, allocation in (SPSA(), "equal"), (Tomography(), "optimal"):
        for probe in PROBES:
            yield _Contestant(network.replace(probe=probe, allocation=allocation), trainer)


def _shared_seed(rng: Seed) -> int:
    """All contestants of one run get the same seed."""
    return int(np.random.default_rng(rng).integers(2**63))


def _number_of_runs(runs: int | None, shots: int | None, n_splits: int) -> int:
    """How often each split is trained: twice at least, or there would be no scatter to take."""
    if runs is not None:
        return checks.count("runs", runs, least=2)
    affordable = 0 if shots is None else _SHOTS_FOR_ALL_FITS // checks.count("shots", shots)
    fits = min(max(affordable, _FEWEST_FITS), _MOST_FITS)
    return max(2, fits // n_splits)


def _scores_by_contestant(
    splits: Iterable[_Split], shots: int | None, rng: np.random.Generator, n_jobs: int | None
) -> Iterator[tuple[dict[str, Any], list[Floats]]]:
    """For each contestant, the cells of its row of the table, and its held-out errors on each split."""
    calls = (
        joblib.delayed(_scores_on)(split, shots, _shared_seed(rng), keep_models=number == 0)
        for number, split in enumerate(splits)
    )
    by_split = joblib.Parallel(n_jobs, return_as="generator")(calls)
    for scores in zip(*progress_bar(by_split, unit=" runs", delay=10), strict=True):
        cells, _, first_floors = scores[0]
        if first_floors is not None:
            floor = np.concatenate([score.floors for score in scores]).mean()
            cells |= {"floor": floor, "first_floor": first_floors.mean()}
        yield cells, [score.errors for score in scores]


def _scores_on(split: _Split, shots: int | None, rng: Seed, keep_models: bool) -> list[_Score]:
    """Train each contestant on one split."""
    training = split.X[split.training], split.y[split.training]
    held_out = split.X[split.held_out], split.y[split.held_out]
    seed = _shared_seed(rng)
    scores = []
    for contestant in _contestants(split.network):
        model = SensorSVM(contestant.network, trainer=contestant.trainer, shots=shots, random_state=seed)
        model.fit(*training)
        cells = contestant.labels
        if keep_models:
            cells |= _costs(model) | {"held_out": held_out}
        floors = None
        if split.normal is not None:
            floors = theory.error_per_sample(contestant.network, split.normal, *held_out)
        scores.append(_Score(cells, model.error_per_sample(*held_out), floors))
    return scores


def _principal_axes(network: SensorNetwork, X: Floats) -> Floats:
    """Those of the noiseless signal without its glitches, as rows, the strongest first."""
    data = transduce(network.transducer, X)
    each_sensor = np.eye(data.shape[1])
    signal, _ = behind_transducer(network.replace(probe="vacuum")).moments(each_sensor, data)
    covariance = np.cov(signal.T, aweights=trust(signal, same_units=True))
    return np.linalg.eigh(np.atleast_2d(covariance)).eigenvectors.T[::-1]


def _table(rows: list[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(rows)
    leading = ["probe", "trainer", "error", "stderr"]
    return table[leading + sorted(set(table) - set(leading))]


def _costs(model: SensorSVM | SensorPCA) -> dict[str, Any]:
    return {"shots": model.shots_used_, "settings": model.settings_used_, "model": model}
