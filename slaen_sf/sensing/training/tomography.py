"""A trainer that uses what SPSA ignores: an outcome is linear in the weights, and its noise is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from slaen_sf import checks
from slaen_sf.optimize.costs import Cost
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.sensing.training.components import Components
from slaen_sf.sensing.training.hyperplane import Hyperplane
from slaen_sf.sensing.training.readings import Readings, input_blocks
from slaen_sf.sensing.training.tasks import LEAST_READINGS, Task
from slaen_sf.sensing.training.tomography_pca import find_components
from slaen_sf.sensing.training.tomography_svm import find_hyperplane


@dataclass(repr=False, kw_only=True)
class Tomography(Trainer):
    """Reads samples in full, fits the model to the readings, and spends further shots where they teach most.

    It takes the noise of a reading from the network, which must therefore describe the instrument. A
    separable probe reads every sensor in each shot, which makes this the strongest unentangled rival.

    Args:
        squeezers: the most rows of weights that an entangled network can read in one shot. By default it
            reads all sensors at once, which takes a squeezer and a detector for each. With 1, the paper's
            apparatus, a full reading takes one shot per sensor.
        callback, patience, progress: as for every `Trainer`.

    Examples:
        >>> X, y, _ = sl.datasets.hyperplane(n_sensors=3, n_samples=400, rng=0)
        >>> svm = sl.SensorSVM(trainer=sl.Tomography(), shots=500, random_state=0).fit(X[:200], y[:200])
        >>> svm.error_probability(X[200:], y[200:]) < 0.02
        True
    """

    squeezers: int | None = None

    finds_all_components: ClassVar[bool] = True
    _checks: ClassVar = Trainer._checks | {"squeezers": checks.optional(checks.count)}

    def least_budget(self, cost: Cost) -> int:
        if not isinstance(cost, Task):
            raise ValueError("Tomography trains only SensorSVM and SensorPCA: use SPSA or MeasuredGradient")
        return LEAST_READINGS * len(input_blocks(cost.meter, self.squeezers)) * cost.meter.repeats

    def improve(self, cost: Cost, rng: np.random.Generator) -> Iterator[float]:
        assert isinstance(cost, Hyperplane | Components)
        readings = Readings(cost.meter, self.squeezers)
        if isinstance(cost, Hyperplane):
            return find_hyperplane(cost, readings, rng)
        return find_components(cost, readings, rng)
