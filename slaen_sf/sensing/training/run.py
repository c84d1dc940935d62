"""The record of one model's training: its shots and settings, its result, and what it has learnt on the way.

All of it is saved with a model, so that a training can go on in another process.
"""

from dataclasses import dataclass
from typing import NamedTuple

from slaen_sf.arrays import Floats
from slaen_sf.optimize.costs import Run


class ModelCheckpoint(NamedTuple):
    """A row of a model's history.

    Attributes:
        cost: the trainer's own estimate, since the row before.
        weights: one row for a hyperplane, and one for each component.
    """

    step: int
    shots: int
    settings: int
    cost: float
    weights: Floats
    intercept: float


@dataclass
class Standardisation:
    """How a hyperplane's inputs become (x - center) / spread, and which of them are glitches.

    Attributes:
        center, spread: of each input, shape (inputs,).
        glitch_distance: in spreads from the center, beyond which a reading is a glitch.
        whitening: for SPSA on correlated inputs, the matrix by which its perturbations are multiplied.
        probation: for SPSA, the sound readings for which each sample still stays out after a glitch.
    """

    center: Floats
    spread: Floats
    glitch_distance: float | None = None
    whitening: Floats | None = None
    probation: Floats | None = None


@dataclass
class MarginSums:
    """What `MeasuredGradient` knows of the samples inside a hyperplane's margin, in standardised inputs z.

    Attributes:
        noise: the variance of one reading of each input.
        products, count: fading sums of z z^T, and of 1, over the samples that were read in full.
        share_inside: the share of all samples that a step is expected to read in full.
    """

    noise: Floats
    products: Floats
    count: float
    share_inside: float


@dataclass
class ComponentSizes:
    """Running sizes that make a component's training independent of the data's unit.

    Attributes:
        scatter: for SPSA, the mean squared deviation of the readings, and how many that mean remembers.
        gradient_length: for `MeasuredGradient`.
    """

    scatter: Floats | None = None
    gradient_length: float | None = None


@dataclass
class ReadingSums:
    """The full readings of `Tomography`.

    Attributes:
        sums: of each input of each sample, shape (samples, inputs).
        counts: the readings of each sample.
        votes: with outlier states, the readings that agree with each mean, less those that contradict it.
    """

    sums: Floats
    counts: Floats
    votes: Floats | None = None


@dataclass
class Screening:
    """What the single shots of `Tomography` along a hyperplane's weights have told of each sample.

    Attributes:
        margins, precisions: the weighted mean of its measured margins, and that mean's inverse variance.
        shot_noise: the variance that a unit weight on each input gives to a prediction.
    """

    margins: Floats
    precisions: Floats
    shot_noise: Floats


@dataclass
class ComponentScores:
    """The measurement that ends a PCA.

    Attributes:
        components: those that were measured, shape (components, sensors).
        scores: rows of the signal's mean along each, its variance, and that variance's standard error.
    """

    components: Floats
    scores: Floats


@dataclass
class ModelRun(Run):
    """The training of one hyperplane or component. A part that its trainer does not use stays None.

    Attributes:
        weights, intercept: the result so far, on the meter's inputs. `weights` has a row for each output.
    """

    shots: int = 0
    settings: int = 0
    weights: Floats | None = None
    intercept: float = 0.0

    standardisation: Standardisation | None = None
    margin_sums: MarginSums | None = None
    component_sizes: ComponentSizes | None = None
    reading_sums: ReadingSums | None = None
    screening: Screening | None = None
    component_scores: ComponentScores | None = None
