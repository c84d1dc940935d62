"""The reading that outliers reach all the way to the true state, which is then their sharp edge.

The nearest shots of such a tail hide inside the true state's peak and pull it along. A mixture takes them for
true ones, since no component of their own would pay for its parameters.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from slaen_sf.arrays import Floats
from slaen_sf.robust.mixture import MEAN, VARIANCE, WEIGHT, Mixture, StateMoments

_DISTANCE, _PART_OF_WAY = 1.8, 0.4
"""The hidden shots are put this many scales towards the outliers, but at most this part of the way."""
_MOST_HIDDEN = 15.0
"""For each outlier that is seen on that flank of the peak."""
_CLOSE = 2.8
"""Within this many scales, a tail looks just like one state, so hidden shots count without any hint."""
_HINT, _HINT_IF_SPREAD = 1.0, 0.25
"""The standard errors of evidence that each further scale asks for. Outliers that are spread out ask less."""


def edges(fit: Mixture, whole: StateMoments) -> Iterator[StateMoments]:
    """`whole`, of the main component, without the hidden shots of each tail that the samples hint at."""
    if fit.form.heavy[fit.main]:
        return
    cells, main, chances = fit.cells, fit.local[:, fit.main], fit.chances
    scale = np.sqrt(main[:, VARIANCE])
    z = (cells.mean - main[cells.group, MEAN]) / scale[cells.group]
    for k, other in enumerate(fit.local.swapaxes(0, 1)):
        apart = (other[:, MEAN] - main[:, MEAN]) / scale
        if not (furthest := np.abs(apart).max()):
            continue
        direction = apart[cells.group] / furthest
        on_flank = cells.counts @ (chances[:, k] * chances[:, fit.main] * direction * np.sign(z))
        if on_flank < 0.5:
            continue
        moved = direction * min(_DISTANCE, _PART_OF_WAY * furthest)
        share, stderr, shift = fit.admixture(_scores(fit, z, moved))
        hint = _HINT_IF_SPREAD if (other[:, VARIANCE] > 1.5 * main[:, VARIANCE]).any() else _HINT
        if furthest < _CLOSE or share > hint * (furthest - _CLOSE) * stderr * math.sqrt(cells.redundancy):
            share, most = max(share, 0), _MOST_HIDDEN * on_flank / cells.sizes.sum()
            shift *= min(most / max(share, stderr), 1)
            yield StateMoments(
                whole.values + share * shift, whole.covariance + stderr**2 * np.outer(shift, shift)
            )


def _scores(fit: Mixture, z: Floats, moved: Floats) -> Floats:
    """Of the share of a copy of the main component, which is `moved`. Both arrays are in its scales."""
    cells, main = fit.cells, fit.local[fit.cells.group, fit.main]
    log_ratio = moved * z - moved**2 / 2
    if (at_rail := cells.side != 0).any():
        side, z, moved = cells.side[at_rail], z[at_rail], moved[at_rail]
        log_ratio[at_rail] = special.log_ndtr(side * (moved - z)) - special.log_ndtr(-side * z)
    return fit.chances[:, fit.main] * np.exp(log_ratio.clip(max=50) - main[:, WEIGHT]) - 1
