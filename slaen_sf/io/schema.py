"""Format 2 of saved networks and models. A change here needs a new version, and a migration from this one.

Format 1 lacks the logbook, which then starts empty.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

VERSION = 2


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class StoredArray(_Strict):
    """Numbers that are not finite, and values that JSON has no type for, are written as text."""

    kind: Literal["array"] = "array"
    dtype: str
    shape: list[int]
    values: list[Any]


class Missing(_Strict):
    """Something that could not be stored. Only its type is recorded."""

    kind: Literal["missing"] = "missing"
    type: str


class Checkpoints(_Strict):
    step: list[int]
    shots: list[int]
    settings: list[int]
    cost: StoredArray
    weights: StoredArray
    intercept: StoredArray


class StoredRun(_Strict):
    """A `ModelRun`. `storage._MEMORY` says what the keys of `memory` hold."""

    budget: int
    shots: int
    settings: int
    step: int
    weights: StoredArray | None
    intercept: float
    gains: dict[str, int | float]
    memory: dict[str, StoredArray]
    history: Checkpoints


class StoredLogbook(_Strict):
    """The settings' weights one below the other, and all readings one after the other."""

    weights: StoredArray
    rows_per_setting: list[int]
    setting_of_reading: list[int]
    shots_per_reading: list[int]
    samples: list[int]
    outcomes: list[float]
    tally: StoredArray


class Training(_Strict):
    runs: list[StoredRun]
    use: StoredRun
    generator: dict[str, Any]
    trained_on: dict[str, bool | int | str]
    attributes: dict[str, Value]
    logbook: StoredLogbook | None = None


class Object(_Strict):
    kind: Literal["object"] = "object"
    type: str
    params: dict[str, Value]
    training: Training | None = None


Value = (
    None
    | bool
    | int
    | float
    | str
    | list[float]
    | Annotated[StoredArray | Missing | Object, Field(discriminator="kind")]
)


class Document(_Strict):
    format: Literal["slaen_sf"]
    version: Literal[1, 2]
    sha256: str
    """Of `content` as JSON with sorted keys."""
    content: Object
