"""What the search and the error bars need of a likelihood, whatever the detectors.

A *setting* is one combination of the known parameters. Shots at one setting share their distribution, so the
work of an evaluation grows with the number of settings and not of shots. *Values* are those of the unknowns,
as one array.
"""

from typing import NamedTuple, Protocol, Self

from slaen_sf.arrays import Floats, Indices

FALSE_ALARMS = 1e-4
"""Below this p-value, the model is said not to fit."""
SUSPICIOUS = 0.02
"""Below this p-value, a better peak is looked for."""


class Prediction(Protocol):
    """The outcomes' distribution at every setting, for some values of the unknowns."""

    @property
    def values(self) -> Floats: ...


class Verdict(NamedTuple):
    """Whether a prediction explains the shots.

    Attributes:
        p_value: how often a true model would fit as badly.
        finding: what the worst test saw.
        is_powerful: whether there were enough independent shots for the tests to notice a wrong peak.
        tail_factor: by how much tails heavier than the likelihood's multiply every estimate's variance.
    """

    p_value: float
    finding: str
    is_powerful: bool
    tail_factor: float


class Likelihood[P: Prediction](Protocol):
    """The likelihood of a record's shots, of which some may be left out as outliers."""

    @property
    def n_settings(self) -> int: ...

    @property
    def n_shots(self) -> int: ...

    @property
    def n_readings(self) -> int:
        """The shots that are kept, times the outcomes of each."""

    @property
    def outliers(self) -> Indices:
        """The shots that are left out."""

    def predict(self, values: Floats) -> P | None:
        """None where the circuit makes no sense, as with a transmissivity above 1."""

    def log_likelihood(self, prediction: P) -> float:
        """Of the shots that are kept, up to a constant."""

    def capped_log_likelihood(self, prediction: P) -> float:
        """Of all shots, with each outlier counted as a shot at the cut. It compares any two predictions."""

    def score(self, prediction: P) -> tuple[Floats, Floats]:
        """The log likelihood's gradient (unknowns,), and the Fisher information (unknowns, unknowns)."""

    def scores_in_time(self, prediction: P, blocks: int) -> Floats:
        """What each of so many equal spans of the record adds to that gradient: (blocks, unknowns)."""

    def without_outliers(self, prediction: P) -> Self:
        """The likelihood that leaves out just those shots which are outliers under this prediction."""

    def at_settings(self, settings: Indices) -> Self:
        """The likelihood of the shots at these settings alone."""

    def better_start(self, values: Floats) -> Floats:
        """`values`, or others that a simpler fit shows to be far closer."""

    def verdict(self, prediction: P) -> Verdict: ...
