"""The largest jobs that are accepted. Larger ones are refused before any memory is taken.

Examples:
    >>> sl.datasets.hyperplane(n_sensors=sl.limits.MAX_SENSORS + 1)
    Traceback (most recent call last):
    ValueError: n_sensors is 100,001, over the limit of 100,000: use fewer sensors
"""

__all__ = [
    "MAX_CLICKS",
    "MAX_FILE_BYTES",
    "MAX_LAYERED",
    "MAX_OUTCOMES",
    "MAX_PATTERNS",
    "MAX_PATTERNS_BUT_BRIGHTEST",
    "MAX_PHOTONS",
    "MAX_SENSORS",
    "MAX_WEIGHTS",
]

MAX_SENSORS = 100_000
"""Sensors in one network."""
MAX_WEIGHTS = 4_000_000
"""Rows times sensors in one circuit setting."""
MAX_OUTCOMES = 200_000_000
"""Shots times values per shot in one call."""
MAX_LAYERED = 100_000_000
"""A circuit's depth times its quadratures, on tensors."""
MAX_MEASURED_DIALS = 4_000
"""Parameters under `minimize` by `MeasuredGradient`, whose work per step grows as their cube."""
MAX_PHOTONS = 100_000
"""The mean photon number of a mode that is counted, if its light is squeezed or entangled."""
MAX_PATTERNS = 2**24
"""The product of 1 + mean photons over entangled modes that are counted, if they have over 30 photons."""
MAX_PATTERNS_BUT_BRIGHTEST = 2**16
"""The same product without the brightest mode."""
MAX_CLICKS = 30
"""Entangled modes of bright light on threshold detectors. The time doubles with each that clicks."""
MAX_FILE_BYTES = 4 * 2**30
"""Bytes in a file that is read, also once it is unpacked."""

CHUNK = 2**18
"""Values in a temporary array, where a job runs in pieces."""


def enforce(what: str, size: int, limit: int, remedy: str) -> None:
    if size > limit:
        raise ValueError(f"{what} is {size:,}, over the limit of {limit:,}: {remedy}")


def enforce_outcomes(shots: int, per_shot: int = 1) -> None:
    enforce(
        "the number of outcomes in one call", shots * per_shot, MAX_OUTCOMES, "ask for fewer shots at once"
    )


def chunks(length: int, width: int = 1) -> list[slice]:
    """Slices that cut `length` rows of `width` values into pieces of about `CHUNK` values."""
    rows = max(1, CHUNK // max(width, 1))
    return [slice(start, min(start + rows, length)) for start in range(0, length, rows)]
