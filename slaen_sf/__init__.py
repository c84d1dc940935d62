"""Differentiable quantum optics on Strawberry Fields: circuits, sensor networks and homodyne analysis.

Every example takes `import numpy as np`, `import slaen_sf as sl` and `import strawberryfields as sf` as
given, in that order. Results are in amplitude units, where the vacuum has the variance 1/4.
"""

import lazy_loader

from slaen_sf import compat

compat.install()

# The public names are listed in __init__.pyi, and load on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
