"""The name by which the fitting code still knows `Observables`."""

from slaen_sf.circuit.observables import Observables as Compiled

__all__ = ["Compiled"]
