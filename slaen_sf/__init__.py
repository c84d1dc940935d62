"""Entangled sensor networks and robust phase estimation on Strawberry Fields.

The public names are listed in `__init__.pyi` and load on first use.
"""

import lazy_loader

from slaen_sf import compat

compat.install()

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
