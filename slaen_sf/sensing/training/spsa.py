"""Simultaneous-perturbation stochastic approximation: the paper's trainer."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.jit import kernel
from slaen_sf.sensing.training.bench import Bench
from slaen_sf.sensing.training.descent import Advance, Descent, update
from slaen_sf.sensing.training.tasks import Task

_LEAST_READINGS = 4
_LEAST_BATCH = 4
_TRAVEL_PER_SQUARED_SHIFT = 6
_update = kernel(update)


@dataclass(repr=False, kw_only=True)
class SPSA(Descent):
    """Each step measures the cost on one batch of samples at two settings, theta +- c_k * (random signs).

    Every gain left as None is calibrated from measurements, and the fitted model reports it in `gains_`.

    Args:
        a, stability, alpha: step k has the size a / (k + 1 + stability)^alpha.
        c, gamma: step k perturbs each parameter by c / (k + 1)^gamma.
        batch_size: samples per step.
        callback, patience, progress: as for every `Trainer`.
    """

    c: float | None = None
    gamma: float = 0.101
    batch_size: int | None = None

    _checks: ClassVar = Descent._checks | {
        "c": checks.optional(checks.positive),
        "gamma": checks.non_negative,
        "batch_size": checks.optional(partial(checks.count, least=2)),
    }

    def least_shots(self, task: Task) -> int:
        survey = _LEAST_READINGS * task.bench.n_inputs * task.needs_survey
        return task.bench.repeats * (
            survey + 3 * self._estimates_per_step(task, self.batch_size or _LEAST_BATCH)
        )

    def _calibrate(self, task: Task, rng: np.random.Generator) -> tuple[Floats, dict[str, float]]:
        bench = task.bench
        spare = bench.estimates_left - self.least_shots(task) // bench.repeats
        theta = task.start(
            lambda: _survey(bench, _LEAST_READINGS + min(spare // 16 // bench.n_inputs, 400), rng), rng
        )
        travel = task.travel(theta, bench.shuffled(_LEAST_BATCH + min(spare // 200, 100), rng))

        # Small batches give more directions per shot, and large ones fewer settings.
        batch = self.batch_size or int(
            np.clip(bench.estimates_left / task.reads / (400 * len(theta)), _LEAST_BATCH, 128)
        )
        steps = bench.estimates_left // self._estimates_per_step(task, batch)
        trials = 0 if self.a else min(max(steps // 20, 1), 100)
        steps -= trials
        c = (
            self.c
            or math.sqrt(travel / (_TRAVEL_PER_SQUARED_SHIFT * len(theta))) * (1 + steps / 2) ** self.gamma
        )
        halfway = c / (1 + steps / 2) ** self.gamma
        slopes = []
        for shift, samples in zip(*_draw(task, np.full(trials, halfway), batch, rng), strict=True):
            _, up, down = _probe(task, theta, shift, samples, task.constants())
            slopes.append((up - down) / (2 * halfway))
        gradient = math.sqrt(len(theta) * np.mean(np.square(slopes))) if any(slopes) else 1.0
        first_step = travel / (gradient * math.sqrt(steps + 10))
        return theta, self._step_sizes(first_step, steps) | {"c": c, "gamma": self.gamma, "batch_size": batch}

    def _steps_left(self, task: Task) -> int:
        return task.bench.estimates_left // self._estimates_per_step(task, int(task.run.gains["batch_size"]))

    def _stepper(self, task: Task, rng: np.random.Generator) -> Advance:
        run, memory, constants = task.run, task.run.memory, task.constants()
        a, stability, alpha, c, gamma, batch = (
            run.gains[name] for name in ("a", "stability", "alpha", "c", "gamma", "batch_size")
        )

        def advance(stop: int) -> float:
            steps, total = np.arange(run.step, stop), 0.0
            theta, average = memory["theta"], memory["average"]
            for piece in limits.chunks(len(steps), len(theta) + int(batch)):
                sizes = c / (steps[piece] + 1) ** gamma
                for size, shift, samples in zip(
                    sizes.tolist(), *_draw(task, sizes, int(batch), rng), strict=True
                ):
                    shift, up, down = _probe(task, theta, shift, samples, constants)
                    slope = (up - down) / (2 * size**2)
                    theta, average = _update(theta, average, shift, slope, run.step, a, stability, alpha)
                    theta = task.constrain(theta, *constants)
                    memory["theta"], memory["average"], run.step = theta, average, run.step + 1
                    total += up + down
            return total / (2 * len(steps))

        return advance

    @staticmethod
    def _estimates_per_step(task: Task, batch: int) -> int:
        return 2 * task.reads * batch


def _probe(
    task: Task, theta: Floats, shift: Floats, samples: Indices, constants: tuple[Floats, ...]
) -> tuple[Floats, float, float]:
    shift = task.tangent(shift, theta, *constants)
    return shift, task.measured_cost(theta + shift, samples), task.measured_cost(theta - shift, samples)


def _draw(task: Task, sizes: Floats, batch: int, rng: np.random.Generator) -> tuple[Floats, Indices]:
    """A perturbation and a batch of samples for each step."""
    signs = 2 * rng.integers(2, size=(len(sizes), task.n_parameters)) - 1
    return sizes[:, None] * signs, rng.integers(task.bench.n_samples, size=(len(sizes), batch))


def _survey(bench: Bench, readings: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Read each input on its own. Spreads that differ only by chance are pulled together."""
    centers, variances = np.empty((2, bench.n_inputs))
    for m in range(bench.n_inputs):
        outcomes = bench.measure(np.eye(1, bench.n_inputs, m), bench.shuffled(readings, rng))
        centers[m], variances[m] = outcomes.mean(), outcomes.var(ddof=1)
    varies = variances > (1e-12 * centers) ** 2
    if not varies.any():
        return centers, np.ones(bench.n_inputs)
    logs = np.log(np.where(varies, variances, np.median(variances[varies])))
    by_chance = 2 / (readings - 2)
    kept = 1 - by_chance / max(logs.var(), by_chance)
    return centers, np.exp((logs.mean() + kept * (logs - logs.mean())) / 2)
