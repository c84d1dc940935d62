"""A trainer that uses what SPSA ignores: an outcome is linear in the weights, and its noise is known."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from slaen_sf import checks
from slaen_sf.sensing.training.readings import Readings
from slaen_sf.sensing.training.run import Trainer
from slaen_sf.sensing.training.tasks import Components, Hyperplane, Task
from slaen_sf.sensing.training.tomography_pca import find_components
from slaen_sf.sensing.training.tomography_svm import find_hyperplane

_LEAST_READINGS = 4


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
    """

    squeezers: int | None = None

    finds_all_components: ClassVar[bool] = True
    _checks: ClassVar = Trainer._checks | {"squeezers": checks.optional(checks.count)}

    def least_shots(self, task: Task) -> int:
        return _LEAST_READINGS * Readings(task.bench, self.squeezers).cost * task.bench.repeats

    def improve(self, task: Task, rng: np.random.Generator) -> Iterator[float]:
        readings = Readings(task.bench, self.squeezers)
        readings.open()
        if isinstance(task, Hyperplane):
            return find_hyperplane(task, readings, rng)
        assert isinstance(task, Components)
        return find_components(task, readings, rng)
