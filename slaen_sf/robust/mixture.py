"""One mixture fitted to binned samples, and what follows from it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats
from slaen_sf.robust import likelihood
from slaen_sf.robust.cells import Cells

WEIGHT, MEAN, VARIANCE = range(3)


class Form(NamedTuple):
    """Which of a mixture's values are free."""

    heavy: tuple[bool, ...] = (False,)
    """One entry per component: whether it is Cauchy's in place of normal."""
    shared: bool = False
    """The normal components have the same variances."""
    uniform: bool = False
    """A component has one variance in all groups."""
    uneven: bool = False
    """Each group has its own weights."""
    ties: frozenset[tuple[int, int]] = frozenset()
    """Pairs of a component and a mean coefficient that it shares with component 0."""


class StateMoments(NamedTuple):
    """A component's mean coefficients, then its variance coefficients."""

    values: Floats
    covariance: Floats
    """For independent samples."""


class Mixture:
    """The maximum of the likelihood that is reached from `start`, of shape (groups, components, 3).

    Along that last axis are a log weight, a mean and a variance.
    """

    def __init__(self, cells: Cells, form: Form, start: Floats, to_beat: float = math.inf) -> None:
        self.cells, self.form = cells, form
        self._map, self._mean_columns = _linear_map(cells, form)
        groups, components, _, self.size = self._map.shape
        flat = self._map.reshape(groups, 3 * components, self.size)
        rows, columns = (np.ascontiguousarray(part) for part in np.nonzero(flat.any(0)))
        self._problem = likelihood.BinnedRecord(
            rows, columns, np.ascontiguousarray(flat[:, rows, columns]), np.array(form.heavy), cells.starts,
            cells.counts, cells.mean, cells.variance, cells.side, cells.stray,
        )  # fmt: skip
        self._parameters = _nearest(self._map, start, cells.sizes)
        self._slopes = likelihood.slopes_for(self._problem, self.size)
        penalty = self.size * max(math.log(cells.sizes.sum() / cells.redundancy), 7)
        self._height, self.iterations = likelihood.maximise(
            self._problem, self._parameters, self._slopes, -1, (penalty - to_beat) * cells.redundancy / 2
        )
        self.cost = penalty - 2 * self._height / cells.redundancy
        """The Bayesian information criterion: the lower, the better."""
        self.local = self._map @ self._parameters
        self.weights = cells.sizes @ np.exp(self.local[..., WEIGHT].clip(max=5)) / cells.sizes.sum()
        self.main = int(np.argmax(self.weights / (1 + self._problem.heavy)))
        """The heaviest component. A Cauchy one counts half, as its tails claim samples from all others."""

    @property
    def converged(self) -> bool:
        return self.iterations < likelihood.MAX_ITERATIONS

    @property
    def chances(self) -> Floats:
        """That a sample of each cell came from each component. What is missing from 1 is stray."""
        return self._slopes.scores[:, WEIGHT::3]

    def coefficients(self, component: int) -> Floats:
        """The values of its `StateMoments`."""
        cells, local = self.cells, self.local[:, component]
        variances = local[:, VARIANCE] - cells.blur * cells.design.uniform
        return np.concatenate([self._parameters[self._mean_columns[component]], self._unmix @ variances])

    def moments_of(self, component: int) -> StateMoments:
        return self._moments(component, self._influence(component))

    @cached_property
    def moments(self) -> StateMoments:
        """Of the main component."""
        return self._moments(self.main, self.influence)

    @cached_property
    def influence(self) -> Floats:
        """What a sample of each cell adds to the main coefficients' error. Shape (coefficients, cells)."""
        return self._influence(self.main)

    def is_hidden(self) -> bool:
        """Whether a rail hides nearly all that the samples would say about one of the main means."""
        cells = self.cells
        if not cells.side.any():
            return False
        rows = cells.design.means / np.linalg.norm(cells.design.means, axis=1, keepdims=True)
        counts = cells.counts * self.chances[:, self.main]
        seen, whole = (
            np.linalg.eigvalsh(rows.T * np.bincount(cells.group, part) @ rows)[0]
            for part in (counts * (cells.side == 0), counts)
        )
        # A component that has grown very wide has taken outliers for its own samples.
        variances = self.local[:, self.main, VARIANCE] / cells.design.uniform
        return seen < min(8, whole / 4) or variances.max() > 3000 * variances.min()

    def lead(self, component: int) -> float:
        """By how many standard errors the main component outweighs this one."""
        cells = self.cells
        contrast = cells.sizes @ (self._map[:, self.main, WEIGHT] - self._map[:, component, WEIGHT])
        variance = abs(contrast @ self._inverse @ contrast) * cells.redundancy
        return float(contrast @ self._parameters / math.sqrt(variance + 1e-300))

    def profiled(self) -> StateMoments:
        """The main component's moments, with the means' errors from the likelihood itself where it is flat.

        Its curvature misleads there: components that nearly coincide can part a long way at no cost.
        """
        values, covariance = (part.copy() for part in self.moments)
        least = np.diag(_inverse(self._slopes.labelled))
        for i, column in enumerate(self._mean_columns[self.main]):
            if (
                0 < self._inverse[column, column] < 8 * least[column]
                or not least[column] * covariance[i, i] > 0
            ):
                continue
            low, high = (self._reach(column, sign * 5 * math.sqrt(least[column])) for sign in (-1, 1))
            stretch = (high - low) / (2 * 1.96 * math.sqrt(covariance[i, i]))
            values[i] += (low + high) / 2
            covariance[i] *= stretch
            covariance[:, i] *= stretch
        return StateMoments(values, covariance)

    def shifting(self) -> tuple[Floats, Floats, Floats, Floats]:
        """What it takes to fit a shift of the main component that differs from sample to sample.

        Returns the shift's score in each cell, and its information per sample in each group. Then, for unit
        shifts of one sample in each group: the part of their information that the mixture's own parameters
        take up, of shape (groups, groups), and how far each moves the main coefficients.
        """
        mean = 3 * self.main + MEAN
        by_shift = self._slopes.curvature[:, mean] / self.cells.sizes[:, None]
        coupling = np.einsum("gl,glp->gp", by_shift, self._map.reshape(*by_shift.shape, self.size))
        moved = coupling @ self._inverse
        return (
            self._slopes.scores[:, mean].copy(),
            by_shift[:, mean].copy(),
            moved @ coupling.T,
            moved @ self._reading(self.main).T,
        )

    def admixture(self, scores: Floats) -> tuple[float, float, Floats]:
        """One Newton step on the share of a further component, with these scores at the cells' means.

        Returns that share, its error for independent samples, and the main coefficients' slope by it.
        """
        cells = self.cells
        weighted = self._scores.T * cells.counts
        # Where components nearly coincide, an undamped step would part them without limit.
        taken_up = _inverse(weighted @ self._scores + 1e-3 * self._slopes.labelled) @ (weighted @ scores)
        left = scores - self._scores @ taken_up
        information = cells.counts @ left**2 + 1e-300
        # Unlike `scores`, those of the variances count each cell's own spread, which would bias the share.
        by_spread = self._map[..., VARIANCE, :] @ taken_up / (2 * self.local[..., VARIANCE] ** 2)
        left += np.vecdot(self.chances, by_spread[cells.group]) * cells.variance
        return cells.counts @ left / information, information**-0.5, -self._reading(self.main) @ taken_up

    def _reach(self, column: int, step: float) -> float:
        """How far one parameter can go, with the rest following, before the 95% likelihood-ratio limit."""
        parameters, slopes = self._parameters.copy(), likelihood.slopes_for(self._problem, self.size)
        distance = depth = 0.0
        for _ in range(8):
            parameters[column] += step
            height, _ = likelihood.maximise(self._problem, parameters, slopes, column, -math.inf)
            deeper = math.sqrt(2 * max(self._height - height, 0))
            if deeper > 1.96:
                return distance + step * (1.96 - depth) / (deeper - depth)
            distance, depth, step = distance + step, deeper, step * (1.6 if deeper < 1.3 else 1)
        return distance

    def _influence(self, component: int) -> Floats:
        return self._reading(component) @ self._inverse @ self._scores.T

    def _moments(self, component: int, influence: Floats) -> StateMoments:
        n = self.cells.sizes.sum()
        covariance = influence * self.cells.counts @ influence.T * (n / max(n - self.size, 1))
        return StateMoments(self.coefficients(component), covariance)

    def _reading(self, component: int) -> Floats:
        means = np.eye(self.size)[self._mean_columns[component]]
        return np.concatenate([means, self._unmix @ self._map[:, component, VARIANCE]])

    @cached_property
    def _unmix(self) -> Array:
        variances = self.cells.design.variances
        return np.linalg.solve(variances.T @ variances, variances.T)

    @cached_property
    def _inverse(self) -> Array:
        return _inverse(self._slopes.information + 1e-6 * self._slopes.labelled)

    @cached_property
    def _scores(self) -> Floats:
        """Of the parameters, in each cell."""
        problem, group = self._problem, self.cells.group
        local = self._slopes.scores.copy()
        local[:, WEIGHT::3] -= np.exp(self.local[group, :, WEIGHT])
        return (local[:, problem.rows] * problem.factors[group]) @ np.eye(self.size)[problem.columns]


def _inverse(information: Floats) -> Array:
    """Also where the parameters differ greatly in size, or the samples say nothing about one of them."""
    size = np.sqrt(np.abs(np.diag(information))) + 1e-150
    return (
        np.linalg.inv(information / size / size[:, None] + 1e-13 * np.eye(len(size))) / size / size[:, None]
    )


def _linear_map(cells: Cells, form: Form) -> tuple[Floats, list[list[int]]]:
    """From the parameters to the local values, and which of them are each component's mean coefficients."""
    design, groups = cells.design, len(cells.sizes)
    weights = np.eye(groups) if form.uneven else np.ones((groups, 1))
    variances = design.uniform[:, None] if form.uniform else design.variances
    numbers: dict[tuple[int, int, int], int] = {}
    entries = []
    for k, heavy in enumerate(form.heavy):
        for kind, basis in (WEIGHT, weights), (MEAN, design.means), (VARIANCE, variances):
            for j in range(basis.shape[1]):
                is_tied = kind == MEAN and (k, j) in form.ties
                owner = -1 if kind == VARIANCE and form.shared and not heavy else 0 if is_tied else k
                entries.append((k, kind, numbers.setdefault((owner, kind, j), len(numbers)), basis[:, j]))
    linear = np.zeros((groups, len(form.heavy), 3, len(numbers)))
    mean_columns: list[list[int]] = [[] for _ in form.heavy]
    for k, kind, column, factors in entries:
        linear[:, k, kind, column] = factors
        if kind == MEAN:
            mean_columns[k].append(column)
    return linear, mean_columns


def _nearest(linear: Floats, local: Floats, sizes: Floats) -> Array:
    """The parameters whose local values are closest to `local`, each in its own standard errors."""
    precision = (sizes[:, None] * np.exp(local[..., WEIGHT]) + 1e-3)[..., None] / local[
        ..., VARIANCE, None
    ] ** np.arange(3)
    flat = linear.reshape(-1, linear.shape[-1])
    weighted = flat.T * precision.ravel()
    return _inverse(weighted @ flat) @ (weighted @ local.ravel())
