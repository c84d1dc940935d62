"""The path by which the fitting code still imports this."""

from slaen_sf.errors import BackendError

__all__ = ["BackendError"]
