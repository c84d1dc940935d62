"""`minimize`, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Seed
from slaen_sf.display import html_summary
from slaen_sf.optimize.error_bar import FinalReadings
from slaen_sf.optimize.function import Checkpoint, Function
from slaen_sf.optimize.gradient import Gradient
from slaen_sf.optimize.space import Space
from slaen_sf.optimize.spsa import SPSA
from slaen_sf.optimize.trainer import Trainer

if TYPE_CHECKING:
    import pandas as pd

_DEFAULT_PER_PARAMETER, _LEAST_DEFAULT = 300, 2000
"""Evaluations. The meshes of the trainer study need 30 to 200 per dial."""


@dataclass(frozen=True, eq=False)
class Minimum:
    """What `minimize` found.

    Attributes:
        values: the parameters, in the form of the start.
        cost: at `values`. A measured cost is the mean of fresh evaluations, which had no say in `values`.
            It is NaN after an interruption.
        stderr: the standard error of `cost`, such that 1.96 of them make a 95% interval, also under
            correlated noise. It is 0 for `Gradient`, and NaN if there was just one evaluation.
        evaluations: all that were made, calibration included.
        status: "converged", "budget spent", "stopped" by the callback or the patience, or "interrupted".
        gains: those that the trainer ended with. They act on each value over its scale.
        scales: of the parameters, in the form of the start.
        history: a table of `step`, `evaluations`, `cost` and `values` at each checkpoint. Its `cost` is the
            trainer's running estimate. SPSA's is taken at the perturbed points, and so lies a little high.
    """

    values: Any
    cost: float
    stderr: float
    evaluations: int
    status: str
    gains: dict[str, float] = field(repr=False)
    scales: Any = field(repr=False)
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
    jac: bool = False,
    random_state: Seed = None,
) -> Minimum:
    """Find a local minimum of any cost, exact or noisy.

    Args:
        cost: from values, in the form of `start`, to one number. Without `jac`, `Gradient` hands it
            float64 tensors.
        start: an array, or a dict of numbers and arrays.
        trainer: `SPSA()`, `MeasuredGradient()` or `Gradient()`. By default `SPSA()`, or `Gradient()` with
            `jac`.
        evaluations: a hard budget of calls to `cost`. By default 300 per parameter, and 2,000 at least.
        bounds: a pair (low, high) for all parameters, a pair for each, or a dict of such by name. None leaves
            a side open. The cost is never evaluated outside them.
        jac: whether `cost` returns (value, gradient), so that `Gradient` needs no TensorFlow. The gradient
            has the form of `start`, or is flat in its order, and is checked against the values. The other
            trainers use the value alone.
        random_state: seeds the trainer. The cost's own noise is the caller's to seed.

    Returns:
        A `Minimum`, with `values`, `cost` and `history`. If Ctrl-C or an error in the cost ends the training,
        the exception carries the `Minimum` so far as its `result`.

    Examples:
        >>> found = sl.minimize(lambda v: (v["r"] - 0.5) ** 2, {"r": 0.0}, evaluations=200, random_state=0)
        >>> round(found.values["r"], 3)
        0.5
    """
    if trainer is None:
        trainer = Gradient() if np.any(jac) else SPSA()
    function = function_for(trainer, cost, start, evaluations, bounds, jac)
    spare = function.run.budget - trainer.least_budget(function)
    final = FinalReadings(function, spare) if trainer.uses_shots else None
    try:
        stopped = trainer.train([function], np.random.default_rng(random_state))
        value, stderr = final.mean_and_stderr() if final else (function.run.history[-1].cost, 0.0)
    except BaseException as error:
        if function.evaluations > 1:
            vars(error)["result"] = _minimum(function, np.nan, np.nan, "interrupted")
            error.add_note(
                "The training so far is this exception's `result`: in a notebook, sys.last_value.result."
            )
        raise
    status = "stopped" if stopped else "converged" if function.run.converged else "budget spent"
    return _minimum(function, value, stderr, status)


def function_for(
    trainer: Trainer,
    cost: Callable[[Any], Any],
    start: Any,
    evaluations: int | None,
    bounds: Any,
    jac: bool = False,
) -> Function:
    """The arguments of `minimize`, checked, as a cost that `trainer.train` takes."""
    checks.such_that("a trainer such as SPSA()", lambda t: isinstance(t, Trainer))("trainer", trainer)
    if not callable(cost):
        raise ValueError(f"cost must be a function, got {checks.shown(cost)}")
    if not isinstance(jac, bool | np.bool_):
        raise ValueError(
            f"jac must be True or False, got {checks.shown(jac)}: let the cost return (value, gradient)"
        )
    space = Space(start, bounds)
    if evaluations is None:
        evaluations = max(_LEAST_DEFAULT, _DEFAULT_PER_PARAMETER * len(space.start))
    budget = checks.count("evaluations", evaluations)
    function = Function(cost, space, budget, jac)

    for_training = trainer.least_budget(function)
    least = for_training + 1 if trainer.uses_shots else for_training  # a measured cost is read once more
    if budget < least:
        raise ValueError(
            f"evaluations must be at least {least:,} for {type(trainer).__name__} "
            f"on {function.n_parameters} parameters, got {budget:,}"
        )
    return function


def _minimum(function: Function, cost: float, stderr: float, status: str) -> Minimum:
    return Minimum(
        values=function.space.values(function.theta),
        cost=float(cost),
        stderr=float(stderr),
        evaluations=function.evaluations,
        status=status,
        gains=function.run.gains,
        scales=function.space.shaped(function.space.scale.copy()),
        _checkpoints=function.run.history,
    )
