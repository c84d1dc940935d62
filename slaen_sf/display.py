"""Summaries for notebooks and terminals."""

from collections.abc import Callable, Mapping
from html import escape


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
