"""Summaries and progress bars for notebooks and terminals."""

import sys
from collections.abc import Callable, Mapping
from html import escape
from typing import Any


def described(value: object, show: Callable[[object], str] = repr) -> str:
    """`show(value)`, but only the type of a user's own backend or instrument, which may hold a key."""
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    if package == "strawberryfields":
        return f"Engine({name!r})" if (name := getattr(value, "backend_name", None)) else show(value)
    if package != __package__ and any(callable(getattr(kind, name, None)) for name in ("run", "measure")):
        return f"<{kind.__name__}>"
    return show(value)


def html_summary(title: str, rows: Mapping[str, object]) -> str:
    """A two-column table. Everything is escaped, so names from a user's file stay plain text."""
    body = "".join(
        f'<tr><th style="text-align:left">{escape(name)}</th>'
        f'<td style="text-align:left">{escape(described(value, str))}</td></tr>'
        for name, value in rows.items()
    )
    return f'<table><tr><th colspan="2" style="text-align:left">{escape(title)}</th></tr>{body}</table>'


def progress_bar(*args: Any, wanted: bool = True, **options: Any) -> Any:
    """A `tqdm` bar that vanishes when it is done. A pipe or a log file gets none."""
    from tqdm import tqdm

    in_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    in_terminal = sys.stderr is not None and sys.stderr.isatty()
    return tqdm(*args, leave=False, disable=not (wanted and (in_notebook or in_terminal)), **options)
