import json
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import slaen_sf as sl
from slaen_sf import studies
from slaen_sf.cli import app
from slaen_sf.studies.ladder import cost_at_target

import strawberryfields as sf
from strawberryfields import ops


def two_squeezers():
    program = sf.Program(2)
    angle, phase = program.params("angle", "phase")
    with program.context as q:
        ops.Sgate(1) | q[0]
        ops.Dgate(0.7) | q[1]
        ops.Rgate(phase) | q[0]
        ops.BSgate(angle) | q
        ops.MeasureX | q[0]
        ops.MeasureX | q[1]
    return sl.Circuit(program)


def quietest(**options):
    start = {"angle": 0.6, "phase": 0.4}
    return studies.CircuitProblem(two_squeezers(), lambda _, covariance: covariance[0, 0], start, **options)


@pytest.fixture(scope="module")
def curves():
    return studies.compare_trainers("svm", [3], seeds=2, shots=12_000, data={"n_samples": 300})


def test_every_trainer_climbs_from_its_least_budget_to_the_target(curves):
    costs = studies.cost_to_target(curves, within=1).set_index("trainer")
    assert list(costs.index) == ["SPSA", "MeasuredGradient", "Tomography", "Gradient"]
    assert 100 < costs.shots["Tomography"] < costs.shots["SPSA"] < np.inf
    assert costs.settings["MeasuredGradient"] < costs.settings["SPSA"]
    assert (costs.shots["Gradient"], np.isnan(costs.bench_shots["Gradient"])) == (0, True)
    assert (curves.groupby(["trainer", "seed"]).excess.first() > 1).all()
    assert (curves.groupby("seed").excess.min() == 0).all()
    assert studies.cost_to_target(curves.assign(excess=1.0)).shots.min() == np.inf


def test_the_plots_show_every_trainer(curves):
    ax = sl.plot.trainer_comparison(curves, "bench_shots")
    assert [line.get_label() for line in ax.lines] == [*curves.trainer.unique(), "target"]
    ax = sl.plot.trainer_costs(studies.cost_to_target(curves, within=1), "settings")
    assert ax.get_legend_handles_labels()[1] == ["SPSA", "MeasuredGradient", "Tomography"]


def test_a_cost_is_read_off_after_the_last_miss():
    costs = np.array([[10.0], [100], [1000], [10_000]])
    assert cost_at_target(costs, np.array([4, 0.5, 2, 0.5]), 1) == pytest.approx(10**3.5)
    assert cost_at_target(costs, np.array([0.5, 0.5, 0.5, 2]), 1) == np.inf


def test_merit_is_held_out(rng):
    # With random labels and a sensor for every other sample, only the training error can be low.
    problem = studies.ModelProblem(sl.SensorSVM(), rng.normal(size=(60, 30)), np.arange(60) % 2)
    curves = studies.compare_trainers(problem, trainers=[sl.Tomography()], seeds=3, shots=60)
    assert curves.groupby("seed").merit.last().mean() > 0.35


def test_pca_is_scored_by_its_held_out_variance(rng):
    problem = studies.ModelProblem(sl.SensorPCA(), rng.normal(size=(6000, 3)) * [2, 1, 1])
    curves = studies.compare_trainers(problem, trainers=[sl.MeasuredGradient()], seeds=1, shots=2000)
    assert curves.merit.iloc[-1] == pytest.approx(4, rel=0.15)
    assert curves.excess.min() == 0 < curves.excess.iloc[0]


def test_a_circuits_measured_moments_scatter_like_those_of_its_shots(rng):
    circuit, values = two_squeezers(), {"angle": np.full(4000, 0.6), "phase": 0.4}
    problem = studies.CircuitProblem(circuit, lambda *moments: moments, values, shots=5)
    outcomes = circuit.sample(values, 5, rng)
    deviations = outcomes - outcomes.mean(1, keepdims=True)
    for drawn, sampled in zip(
        problem.measured(values, rng), (outcomes.mean(1), deviations.mT @ deviations / 4), strict=True
    ):
        assert np.all(abs(drawn.mean(0) - sampled.mean(0)) < 5 * sampled.std(0) / 2000**0.5)
        assert_allclose(drawn.std(0), sampled.std(0), rtol=0.12)


def test_a_circuit_counts_its_shots_and_gradient_finds_its_limit():
    curves = studies.compare_trainers(quietest(shots=200), seeds=1)
    assert curves.merit.min() == pytest.approx(np.exp(-2) / 4)
    assert (curves.shots == 200 * curves.settings).all()
    assert (studies.cost_to_target(curves).reached == 1).all()


def test_tuning_mends_bad_gains():
    trainers = {"timid": sl.SPSA(a=0.003, c=0.1), "other": sl.MeasuredGradient()}
    curves = studies.compare_trainers(
        quietest(best=np.exp(-2) / 4), trainers=trainers, seeds=2, shots=200_000, tuning=8
    )
    excess = studies.cost_to_target(curves).set_index("trainer").final_excess
    assert list(excess.index) == ["timid", "other", "timid, tuned"]
    assert excess["timid, tuned"] < excess["timid"] / 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"task": "svc"}, "task must be one of"),
        ({"task": [np.eye(2)]}, "task must be a ModelProblem"),
        ({"task": [quietest(), quietest()]}, "a name of its own"),
        ({"trainers": [sl.SPSA]}, "trainers must be a list"),
        ({"trainers": [sl.SPSA()], "shots": 10}, "shots must be at least"),
        ({"task": quietest(), "trainers": [sl.Tomography()]}, "only SensorSVM and SensorPCA"),
    ],
)
@pytest.mark.filterwarnings("ignore:1 of 1 trials failed")
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        studies.compare_trainers(**arguments, seeds=1)


def test_the_command_compares_on_a_file(tmp_path):
    X, y, _ = sl.datasets.hyperplane(3, 450, rng=0)
    pd.DataFrame(X * 40 + 7, columns=list("abc")).assign(label=y).to_csv(
        file := tmp_path / "d.csv", index=False
    )
    arguments = ["compare", str(file), "--runs", "1", "--shots", "3000", "--within", "1"]
    found = json.loads(CliRunner().invoke(app, [*arguments, "--json"], catch_exceptions=False).stdout)
    assert 0 < found["Tomography"]["shots"] < 3000
    assert sys.version_info >= (3, 15) or found["Gradient"]["shots"] == 0
    assert found["reading"]["files"][0]["rows"] == 450
    printed = CliRunner().invoke(app, [*arguments, "--plot", str(tmp_path / "c.png")]).stdout
    assert "within 100% of the best held-out error" in printed
    assert (tmp_path / "c.png").exists()


def test_training_curves_draw_a_trainer_without_shots():
    exact = pd.DataFrame({"step": [1, 2, 4], "shots": 0, "error": [0.3, 0.1, 0.02]})
    measured = exact.assign(shots=[10, 100, 1000])
    assert list(sl.plot.training_curves({"Gradient": exact}).lines[0].get_xdata()) == [1, 2, 4]
    ax, top = sl.plot.training_curves({"SPSA": measured, "Gradient": exact}).figure.axes
    assert_allclose(top.lines[0].get_xydata(), exact[["step", "error"]])
    assert ax.get_legend_handles_labels()[1] == ["SPSA", "Gradient"]


def test_a_class_with_a_leading_underscore_is_in_the_legend():
    X, y, _ = sl.datasets.hyperplane(2, 100, rng=0)
    y = np.where(y > 0, "_blank", "signal")
    ax = sl.plot.decision_boundary(sl.SensorSVM(shots=500, random_state=0).fit(X, y), X, y)
    assert ax.get_legend().get_texts()[0].get_text().endswith("_blank")


def test_without_tensorflow_the_default_trainers_are_the_others(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    with pytest.warns(UserWarning, match="Gradient is left out.*Python 3.14"):
        curves = studies.compare_trainers("svm", [2], seeds=1, shots=500)
    assert set(curves.trainer) == {"SPSA", "MeasuredGradient", "Tomography"}
    with pytest.raises(ModuleNotFoundError, match=r"Python 3\.14"):
        studies.compare_trainers("svm", [2], trainers=[sl.SPSA(), sl.Gradient()])
