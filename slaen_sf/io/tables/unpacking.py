"""What every format needs: bytes as text, the limit on a file's size, and one error for a damaged file."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from bs4.dammit import UnicodeDammit

from slaen_sf import limits

type Content = Path | bytes
"""A file on disk, or one that came out of an archive."""


class _TooLarge(ValueError):
    """The one refusal that `damaged` lets through."""


def opened(content: Content) -> BinaryIO:
    """The content as a file to read."""
    return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)


def decoded(raw: bytes) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    if not raw:
        return "", "utf-8"
    found = UnicodeDammit(raw, user_encodings=["utf-8", "cp1252"])
    return str(found.unicode_markup), str(found.original_encoding)


def enforce_unpacked(size: int) -> None:
    """Refuses a file that takes so many bytes once it is unpacked, if that is too many."""
    if size > limits.MAX_FILE_BYTES:
        raise _TooLarge(
            f"it unpacks to more than the limit of {limits.MAX_FILE_BYTES:,} bytes: split the file"
        )


@contextmanager
def damaged(kind: str) -> Iterator[None]:
    """Turns the errors of a library that cannot read a file of this kind into one ValueError."""
    try:
        yield
    except _TooLarge, ImportError:
        raise
    except Exception as error:
        raise ValueError(f"it cannot be read as a {kind} ({error})") from None
