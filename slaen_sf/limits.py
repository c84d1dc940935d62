"""The largest jobs that are accepted. Larger ones are refused before any memory is taken."""

MAX_SENSORS = 100_000
MAX_WEIGHTS = 4_000_000
"""Rows times sensors in one circuit setting."""
MAX_OUTCOMES = 200_000_000
"""Shots times values per shot in one call."""
MAX_LAYERED = 100_000_000
"""A circuit's depth times its quadratures, on tensors."""
MAX_FILE_BYTES = 4 * 2**30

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
