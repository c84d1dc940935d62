"""`minimize`, and what it returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Seed
from slaen_sf.display import html_summary
from slaen_sf.optimize.function import Checkpoint, Function
from slaen_sf.optimize.space import Space
from slaen_sf.optimize.spsa import SPSA
from slaen_sf.optimize.trainer import Trainer

if TYPE_CHECKING:
    import pandas as pd

_MOST_FINAL_EVALUATIONS = 100


@dataclass(frozen=True, eq=False)
class Minimum:
    """What `minimize` found.

    Attributes:
        values: the parameters, in the form of the start.
        cost: at `values`. A measured cost is the mean of fresh evaluations, which had no say in `values`.
            It is NaN after an interruption.
        stderr: the standard error of `cost`: 0 for `Gradient`, and NaN if there was just one evaluation.
        evaluations: all that were made, calibration included.
        status: "converged", "budget spent", "stopped" by the callback or the patience, or "interrupted".
        gains: those that the trainer ended with.
        history: a table of `step`, `evaluations`, `cost` and `values` at each checkpoint. Its `cost` is the
            trainer's running estimate. SPSA's is taken at the perturbed points, and so lies a little high.
    """

    values: Any
    cost: float
    stderr: float
    evaluations: int
    status: str
    gains: dict[str, float] = field(repr=False)
    _checkpoints: list[Checkpoint] = field(repr=False)

    @property
    def history(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self._checkpoints, columns=Checkpoint._fields)

    def _repr_html_(self) -> str:
        cost = f"{self.cost:.6g}" + (f" +- {self.stderr:.2g}" if self.stderr > 0 else "")
        rows = {"cost": cost, "status": self.status, "evaluations": f"{self.evaluations:,}"}
        return html_summary("Minimum", rows | {"values": checks.shown(self.values)})


def minimize(
    cost: Callable[[Any], Any],
    start: Any,
    trainer: Trainer | None = None,
    *,
    evaluations: int | None = None,
    bounds: Any = None,
    random_state: Seed = None,
) -> Minimum:
    """Find a local minimum of any cost, exact or noisy.

    Args:
        cost: from values, in the form of `start`, to one number. `Gradient` hands it float64 tensors.
        start: an array, or a dict of numbers and arrays.
        trainer: `SPSA()`, the default, `MeasuredGradient()` or `Gradient()`.
        evaluations: a hard budget of calls to `cost`. By default 300 per parameter, and 2,000 at least.
        bounds: a pair (low, high) for all parameters, a pair for each, or a dict of such by name. None leaves
            a side open. The cost is never evaluated outside them.
        random_state: seeds the trainer. The cost's own noise is the caller's to seed.

    Returns:
        A `Minimum`, with `values`, `cost` and `history`. If Ctrl-C or an error in the cost ends the training,
        the exception carries the `Minimum` so far as its `result`.

    Examples:
        >>> found = sl.minimize(lambda v: (v["r"] - 0.5) ** 2, {"r": 0.0}, evaluations=200, random_state=0)
        >>> round(found.values["r"], 3)
        0.5
    """
    trainer = checks.such_that("a trainer such as SPSA()", lambda t: isinstance(t, Trainer))(
        "trainer", trainer
    )
    trainer = trainer or SPSA()
    if not callable(cost):
        raise ValueError(f"cost must be a function, got {checks.shown(cost)}")
    space, rng = Space(start, bounds), np.random.default_rng(random_state)
    budget = checks.count(
        "evaluations", max(2000, 300 * len(space.start)) if evaluations is None else evaluations
    )
    final = min(1 + budget // 60, _MOST_FINAL_EVALUATIONS) * trainer.uses_shots
    function = Function(cost, space, budget)
    if budget < (least := trainer.least_budget(function) + trainer.uses_shots):
        raise ValueError(
            f"evaluations must be at least {least:,} for {type(trainer).__name__} "
            f"on {function.n_parameters} parameters, got {budget:,}"
        )
    final = min(final, budget - least + trainer.uses_shots)
    function.run.budget -= final
    try:
        stopped = trainer.train([function], rng)
        if trainer.uses_shots:
            readings = [function(function.theta) for _ in range(final)]
            value, stderr = (
                np.mean(readings),
                np.std(readings, ddof=1) / math.sqrt(final) if final > 1 else np.nan,
            )
        else:
            value, stderr = function.run.history[-1].cost, 0.0
    except BaseException as error:
        if function.run.step:
            vars(error)["result"] = _minimum(function, np.nan, np.nan, "interrupted")
            error.add_note(
                "The training so far is this exception's `result`: in a notebook, sys.last_value.result."
            )
        raise
    status = "stopped" if stopped else "converged" if "converged" in function.run.memory else "budget spent"
    return _minimum(function, value, stderr, status)


def _minimum(function: Function, cost: Any, stderr: Any, status: str) -> Minimum:
    run, values = function.run, function.space.values(function.theta)
    return Minimum(values, float(cost), float(stderr), function.evaluations, status, run.gains, run.history)
