"""Summaries for notebooks and terminals."""

from collections.abc import Mapping
from html import escape


def html_summary(title: str, rows: Mapping[str, object]) -> str:
    """A two-column table. Everything is escaped, so names from a user's file stay plain text."""
    body = "".join(
        f'<tr><th style="text-align:left">{escape(name)}</th>'
        f'<td style="text-align:left">{escape(str(value))}</td></tr>'
        for name, value in rows.items()
    )
    return f'<table><tr><th colspan="2" style="text-align:left">{escape(title)}</th></tr>{body}</table>'
