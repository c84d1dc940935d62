"""Searches each trainer's gains `a` and `c` with the same number of tries, on seeds of its own."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.stats import qmc

from slaen_sf.optimize.trainer import Trainer
from slaen_sf.studies.ladder import Ladder, cost_at_target
from slaen_sf.studies.problems import Problem, ScoredRun

_SEEDS = 3
"""Each try is trained on this many cases."""
_LOWEST = np.log([0.01, 0.1])
_HIGHEST = np.log([100, 4])
"""The logs of the factors on the trainer's own a and c, between which the search begins."""
_MOVES = np.log([3, 2]) * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])
"""The first steps of the compass search: a times or over 3, and c times or over 2."""
_SAME_POINT = 1e-12
_GOOD_ENOUGH = 0.25
"""As a share of the target. An excess well below this counts no better, so that no lucky run decides."""


def tuned(
    problem: Problem, trainers: Mapping[str, Trainer], tries: int, shots: int | None
) -> dict[str, Trainer]:
    """The best of `tries` variants of each trainer that has the gains `a` and `c`.

    They are tried at the budget that the best of these trainers needs as it comes, up to `shots`.
    """
    tunable = {name: each for name, each in trainers.items() if {"a", "c"} <= each.get_params().keys()}
    if not tunable or not tries:
        return {}
    exact = {name: each for name, each in trainers.items() if not each.uses_shots}
    rngs = [np.random.default_rng(seed) for seed in range(_SEEDS)]
    cases = [problem.case(rng) for rng in rngs]
    most_shots = shots or cases[0].shots
    ladders = [
        Ladder(case, exact | tunable, most_shots, rng, race=True)
        for case, rng in zip(cases, rngs, strict=True)
    ]
    needs = [np.median([_shots_needed(ladder, name) for ladder in ladders]) for name in tunable]
    least_accepted = max(ladder.runs[name][0].shots for ladder in ladders for name in tunable)
    budget = round(max(min(most_shots, *needs), 2 * least_accepted))
    return {f"{name}, tuned": _search(trainer, ladders, budget, tries) for name, trainer in tunable.items()}


def _shots_needed(ladder: Ladder, name: str) -> float:
    shots, merits = np.transpose([(run.shots, run.merit) for run in ladder.runs[name]])
    return float(cost_at_target(shots[:, None], ladder.excess(merits), ladder.case.within)[0])


def _search(trainer: Trainer, ladders: list[Ladder], shots: int, tries: int) -> Trainer:
    """The best variant of a trainer, or the trainer itself if none beats it.

    A point is the logs of two factors on the gains that the trainer finds for itself. Half of the tries cover
    the range evenly, by a Halton sequence. The rest are a compass search from the best so far.
    """

    def train(variant: Trainer) -> list[ScoredRun]:
        return [ladder.case.train(variant, shots, seed) for seed, ladder in enumerate(ladders)]

    def score(runs: list[ScoredRun]) -> float:
        """The mean log of the excess."""
        excess = np.array([ladder.excess(run.merit) for ladder, run in zip(ladders, runs, strict=True)])
        return float(np.mean(np.log(np.maximum(excess, 0) + _GOOD_ENOUGH * ladders[0].case.within)))

    untuned = train(trainer)
    own_gains = np.median([[run.gains["a"], run.gains["c"]] for run in untuned], axis=0)

    def variant_at(point: np.ndarray) -> Trainer:
        a, c = (own_gains * np.exp(point)).tolist()
        return trainer.replace(a=a, c=c)

    def score_at(point: np.ndarray) -> float:
        try:
            with np.errstate(all="ignore"):
                found = score(train(variant_at(point)))
        except ValueError, OverflowError:  # these gains diverge
            return math.inf
        return math.inf if math.isnan(found) else found

    halton = qmc.Halton(2, scramble=False).random(1 + tries // 2)[1:]  # its first point is a corner
    first_points = [np.zeros(2), *(_LOWEST + (_HIGHEST - _LOWEST) * halton)]
    scores = {tuple(point): score_at(point) for point in first_points[:tries]}
    stride = 1.0
    while len(scores) < tries:
        best = np.array(min(scores, key=scores.__getitem__))
        untried = [
            point
            for point in best + stride * _MOVES
            if not any(np.allclose(point, tried, atol=_SAME_POINT) for tried in scores)
        ]
        if untried:
            scores[tuple(untried[0])] = score_at(untried[0])
        else:
            stride /= 2
    winner = min(scores, key=scores.__getitem__)
    return variant_at(np.array(winner)) if scores[winner] < score(untuned) else trainer
