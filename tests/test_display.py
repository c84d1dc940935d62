"""Progress bars are for people who watch."""

import io
import sys

import pytest
from ipykernel.iostream import OutStream

from slaen_sf.display import progress_bar


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = OutStream.__module__


@pytest.mark.parametrize(
    ("stream", "wanted", "shown"),
    [(io.StringIO, True, False), (Terminal, True, True), (Notebook, True, True), (Terminal, False, False)],
)
def test_a_bar_shows_in_terminals_and_notebooks_only(monkeypatch, stream, wanted, shown):
    monkeypatch.setattr(sys, "stderr", stream())
    assert list(progress_bar(range(3), wanted=wanted)) == [0, 1, 2]
    assert bool(sys.stderr.getvalue()) == shown
