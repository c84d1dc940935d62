"""The path by which the fitting code still imports these."""

from slaen_sf.compiler.expressions import Expressions, Slots

__all__ = ["Expressions", "Slots"]
