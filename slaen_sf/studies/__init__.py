"""Comparisons of probes, trainers and estimators, as pandas tables.

The dict `SCENARIOS` has the two sources of Mototake and Suzuki, each a `LightSource` that lacks an `epsilon`.

Examples:
    >>> list(sl.studies.SCENARIOS)
    ['single', 'distributed']
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
