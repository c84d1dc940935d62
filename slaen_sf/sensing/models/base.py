"""What SensorSVM and SensorPCA share: their instrument, their budget, and their record of training."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeGuard

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from slaen_sf import checks
from slaen_sf.display import html_summary
from slaen_sf.optimize.spsa import SPSA
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.randomness import generator
from slaen_sf.sensing.models.logbook import Logbook, Logged, Tallied
from slaen_sf.sensing.network.instruments import Instrument, SimulatedInstrument
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.variants import behind_transducer
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import ModelCheckpoint, ModelRun
from slaen_sf.sensing.training.tasks import Task

if TYPE_CHECKING:
    import pandas as pd

LARGEST_DEFAULT_BUDGET = 20_000_000
"""Shots. A larger budget has to be asked for."""

_DEFAULTS: dict[str, tuple[type, type]] = {
    "network": (SensorNetwork, SensorNetwork),
    "trainer": (Trainer, SPSA),
}
"""For the parameters that may be None: the type that they must have, and that of their default."""
_LEARNT = ("n_features_in_", "feature_names_in_", "classes_", "pca_")
"""The fitted attributes that do not follow from the runs."""


class Progress(NamedTuple):
    """All that a model holds beyond its parameters.

    Attributes:
        runs: the training of each hyperplane or component.
        use: counts the shots since the training.
        generator: the state of its bit generator.
        trained_on: facts about the training that `resume` must find unchanged.
        attributes: the fitted ones that do not follow from the runs.
    """

    runs: list[ModelRun]
    use: ModelRun
    generator: dict[str, Any]
    trained_on: dict[str, Any]
    logbook: Logbook
    attributes: dict[str, Any]


class SensorModel(BaseEstimator):
    """Fitted attributes that all models have:

    `history_`        a table with one row per checkpoint of training
    `gains_`          the gains that a descent trainer used, a list of them if there were several runs
    `budget_`         `shots`, or its default for these data
    `shots_used_`     in training, calibration included
    `settings_used_`  how often training set the circuit
    """

    network: SensorNetwork | None
    trainer: Trainer | None
    shots: int | None
    random_state: Any

    _runs: list[ModelRun]
    _use: ModelRun
    """Counts the shots spent after training."""
    _rng: np.random.Generator
    _trained_on: dict[str, Any]
    _logbook: Logbook

    @property
    def history_(self) -> pd.DataFrame:
        """`run` numbers the hyperplanes or components. `shots` and `settings` count within a run."""
        import pandas as pd

        rows = [
            (number, *point._replace(weights=self._on_sensors(point.weights)))
            for number, run in enumerate(self._runs)
            for point in run.history
        ]
        return pd.DataFrame(rows, columns=["run", *ModelCheckpoint._fields])

    @property
    def gains_(self) -> dict[str, float] | list[dict[str, float]]:
        """The step sizes that the trainer chose for itself, if it has any."""
        gains = [dict(run.gains) for run in self._runs if run.gains] or [{}]
        return gains[0] if len(gains) == 1 else gains

    @property
    def budget_(self) -> int:
        """The most shots that training may take: `shots`, or the default for this task."""
        return self._budget(self._trained_on["sensors"])

    @property
    def shots_used_(self) -> int:
        """The shots that training has taken, calibration included."""
        return sum(run.shots for run in self._all_runs())

    @property
    def settings_used_(self) -> int:
        """How often training has changed the weights on the instrument."""
        return sum(run.settings for run in self._all_runs())

    @property
    def shots_since_fit_(self) -> int:
        """The shots that predictions have taken since."""
        return self._use.shots

    def set_params(self, **params: Any) -> Self:
        for name in _DEFAULTS:
            if getattr(self, name) is None and any(key.startswith(f"{name}__") for key in params):
                setattr(self, name, self._part(name))
        return super().set_params(**params)

    def get_progress(self) -> Progress | None:
        """What `save` stores of the training, or None before any. Nothing is copied."""
        if not hasattr(self, "_runs"):
            return None
        attributes = {name: getattr(self, name) for name in _LEARNT if hasattr(self, name)}
        state = dict(self._rng.bit_generator.state)
        return Progress(self._runs, self._use, state, self._trained_on, self._logbook, attributes)

    def set_progress(self, progress: Progress) -> None:
        """Go on from what `get_progress` returned, as `load` does."""
        self._runs = progress.runs
        self._use = progress.use
        self._trained_on = progress.trained_on
        self._logbook = progress.logbook
        self._rng = generator(None if self.random_state is None else 0)
        self._rng.bit_generator.state = progress.generator
        self.__dict__.update(progress.attributes)
        self._publish()

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.non_deterministic = True  # every call is a new measurement
        return tags

    def summary(self) -> dict[str, str]:
        check_is_fitted(self)
        return {
            "network": repr(self._part("network")),
            "trainer": repr(self._part("trainer")),
            "training": f"{self.shots_used_:,} shots at {self.settings_used_:,} settings",
        }

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        bundle = {"text/plain": repr(self)}
        if self.__sklearn_is_fitted__():
            bundle["text/html"] = html_summary(type(self).__name__, self.summary())
        return bundle

    def _repr_html_(self) -> str | None:
        return self._repr_mimebundle_().get("text/html")

    def _all_runs(self) -> list[ModelRun]:
        return self._runs

    def _on_sensors(self, weights: np.ndarray) -> np.ndarray:
        """A run's weights, in the form that users see."""
        return weights[0] if len(weights) == 1 else weights

    def _part(self, name: str) -> Any:
        """The network or the trainer, or its default."""
        value = getattr(self, name)
        kind, default = _DEFAULTS[name]
        if value is not None and not isinstance(value, kind):
            raise ValueError(
                f"{name} must be an object such as {default.__name__}(), got {checks.shown(value)}"
            )
        return default() if value is None else value

    @contextmanager
    def _starting_afresh(self) -> Iterator[None]:
        """Forget the last fit, unless the new one fails before it has learnt or spent anything."""
        before = dict(vars(self))
        for name in [name for name in before if name.endswith("_") and not name.startswith("_")]:
            delattr(self, name)
        self._runs = []
        self._use = ModelRun()
        self._trained_on = {}
        self._logbook = Logbook()
        try:
            if self.random_state is None:
                self._rng = generator(None)
            else:
                seeds = np.random.default_rng(self.random_state).integers(2**63, size=4)
                self._rng = np.random.default_rng(seeds)  # its own, even if random_state is a generator
            yield
        except BaseException:
            if not any(run.shots or run.step for run in self._all_runs()):
                self.__dict__.clear()
                self.__dict__.update(before)
            raise

    def _instrument(self, X: Any, reset: bool = False) -> Instrument:
        """X if it is an instrument, and else the network's simulation on that array."""
        if isinstance(X, Instrument):
            if reset:
                self.n_features_in_ = X.n_sensors
            instrument = X
        elif callable(getattr(X, "measure", None)):
            raise ValueError(
                f"an instrument needs n_sensors and n_samples beside measure, got a {type(X).__name__}"
            )
        else:
            X = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
            instrument = SimulatedInstrument(self._part("network"), X, self._rng)
        self._unchanged(sensors=int(instrument.n_sensors))
        return instrument

    def _logged(self, instrument: Instrument) -> Instrument:
        """The instrument to train on, which fills the logbook unless it is the network's own simulation."""
        if not self._part("trainer").uses_shots:
            return instrument
        if not self._simulates(instrument):
            return Logged(instrument, self._logbook)
        return instrument if instrument.network.backend is None else Tallied(instrument, self._logbook)

    def _simulates(self, instrument: Instrument) -> TypeGuard[SimulatedInstrument]:
        """Whether it is the one that `_instrument` made from an array."""
        return isinstance(instrument, SimulatedInstrument) and instrument._rng is self._rng

    def _around(self, x: ArrayLike | None) -> tuple[SensorNetwork, ArrayLike]:
        """The network and the sample for a trained Program. Without a sample there is no signal."""
        check_is_fitted(self)
        network = self._part("network")
        return (
            (behind_transducer(network), np.zeros(self._trained_on["sensors"])) if x is None else (network, x)
        )

    def _unchanged(self, **facts: Any) -> None:
        """Note these facts at the start of a fit, and refuse any later call that contradicts them."""
        for name, value in facts.items():
            if self._trained_on.setdefault(name, value) != value:
                raise ValueError(f"this model was trained with {name}={self._trained_on[name]}, got {value}")

    def _check_resumable(self) -> None:
        if not hasattr(self, "_runs"):
            raise ValueError("there is no training to resume: call fit first")

    def _check_same_samples(self, instrument: Instrument) -> None:
        """Note the samples at the start of a fit. Hidden ones can only be recognised by measuring them."""
        self._unchanged(samples=checks.count("the instrument's n_samples", instrument.n_samples))
        if isinstance(instrument, SimulatedInstrument):
            with np.errstate(over="ignore"):  # rounded, as the last digits depend on the processor
                checksum = zlib.crc32(np.ascontiguousarray(instrument.X, "<f4").data)
            other = self._trained_on.setdefault("sample_checksum", checksum) != checksum
        elif self._logbook.readings:
            meter = Meter(instrument, self._part("network"), min(self._runs, key=lambda run: run.shots))
            spare = max(self.budget_ - self.shots_used_, 0) // len(self._runs)
            other = self._logbook.shows_other_samples(meter.measure, spare // 10)
        else:
            return
        if other:
            raise ValueError("these are not the samples that this model was trained on: call fit, not resume")

    def _budget(self, sensors: int) -> int:
        if self.shots is None:
            return min(self._default_budget(sensors), LARGEST_DEFAULT_BUDGET)
        return checks.count("shots", self.shots)

    def _share_budget(self, tasks: Sequence[Task], held_back: int) -> None:
        """Divide the budget, less what is held back for other uses, equally among the tasks."""
        trainer = self._part("trainer")
        shots = self.budget_
        self._unchanged(trainer=type(trainer).__name__)
        share = (shots - held_back) // len(tasks)
        for task in tasks:
            least = task.run.shots + trainer.least_budget(task)
            if trainer.uses_shots and task.run.weights is None and share < least:
                raise ValueError(
                    f"shots must be at least {held_back + least * len(tasks):,} for one step of "
                    f"{type(trainer).__name__} on {task.meter.n_inputs} inputs, got {shots:,}"
                )
            task.run.budget = max(share, 0)

    @contextmanager
    def _keeping_progress(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            note = "The training so far is kept in the model: call its resume method to go on."
            if self.shots_used_ and note not in getattr(error, "__notes__", ()):
                error.add_note(note)
            raise
        finally:
            self._publish()

    def _default_budget(self, sensors: int) -> int:
        raise NotImplementedError

    def _publish(self) -> None:
        """Set the fitted attributes from the runs, as far as they have come."""
        raise NotImplementedError

    def __sklearn_is_fitted__(self) -> bool:
        raise NotImplementedError
