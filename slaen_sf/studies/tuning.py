"""Searches each trainer's gains `a` and `c` with the same number of tries, on seeds of its own."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.stats import qmc

from slaen_sf.optimize.trainer import Trainer
from slaen_sf.studies.ladder import Ladder, needed
from slaen_sf.studies.problems import Problem

_SEEDS = 3
_LOWEST, _HIGHEST = np.log([0.01, 0.1]), np.log([100, 4])
"""Factors on the trainer's own a and c, between which the search begins."""
_MOVES = np.log([3, 2]) * np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])


def tuned(
    problem: Problem, trainers: Mapping[str, Trainer], tries: int, shots: int | None
) -> dict[str, Trainer]:
    """The best of `tries` variants of each trainer that has those gains.

    They are tried at the budget that the best of these trainers needs as it comes.
    """
    tunable = {name: each for name, each in trainers.items() if {"a", "c"} <= each.get_params().keys()}
    if not tunable or not tries:
        return {}
    exact = {name: each for name, each in trainers.items() if not each.uses_shots}
    rngs = [np.random.default_rng(seed) for seed in range(_SEEDS)]
    cases = [problem.case(rng) for rng in rngs]
    most = shots or cases[0].shots
    ladders = [
        Ladder(case, exact | tunable, most, rng, race=True) for case, rng in zip(cases, rngs, strict=True)
    ]
    budget = min(most, *(np.median([_shots_needed(ladder, name) for ladder in ladders]) for name in tunable))
    budget = max(budget, *(ladder.runs[name][0].shots * 2 for ladder in ladders for name in tunable))
    return {f"{name}, tuned": _search(each, ladders, round(budget), tries) for name, each in tunable.items()}


def _shots_needed(ladder: Ladder, name: str) -> float:
    shots, merits = np.transpose([(run.shots, run.merit) for run in ladder.runs[name]])
    return float(needed(shots[:, None], ladder.excess(merits), ladder.case.within)[0])


def _search(trainer: Trainer, ladders: list[Ladder], shots: int, tries: int) -> Trainer:
    """Half of the tries cover the range evenly, and the rest walk downhill from the best so far."""
    pilots = [ladder.case.train(trainer, shots, seed) for seed, ladder in enumerate(ladders)]
    own = np.median([[pilot.gains["a"], pilot.gains["c"]] for pilot in pilots], axis=0)

    def variant(point: np.ndarray) -> Trainer:
        a, c = (own * np.exp(point)).tolist()
        return trainer.replace(a=a, c=c)

    def score(merits: list[float]) -> float:
        excess = [max(ladder.excess(merit), 0) for ladder, merit in zip(ladders, merits, strict=True)]
        return float(np.mean(np.log(np.add(excess, ladders[0].case.within / 4))))

    def attempt(point: np.ndarray) -> float:
        try:
            with np.errstate(all="ignore"):
                found = score(
                    [each.case.train(variant(point), shots, i).merit for i, each in enumerate(ladders)]
                )
        except ValueError, OverflowError:  # these gains diverge
            return math.inf
        return math.inf if math.isnan(found) else found

    spread = _LOWEST + (_HIGHEST - _LOWEST) * qmc.Halton(2, scramble=False).random(1 + tries // 2)[1:]
    scores = {tuple(point): attempt(point) for point in [np.zeros(2), *spread][:tries]}
    stride = 1.0
    while len(scores) < tries:
        best = np.array(min(scores, key=scores.__getitem__))
        fresh = [
            p for p in best + stride * _MOVES if not any(np.allclose(p, old, atol=1e-12) for old in scores)
        ]
        if fresh:
            scores[tuple(fresh[0])] = attempt(fresh[0])
        else:
            stride /= 2
    winner = min(scores, key=scores.__getitem__)
    return variant(np.array(winner)) if scores[winner] < score([pilot.merit for pilot in pilots]) else trainer
