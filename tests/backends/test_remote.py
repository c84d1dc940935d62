"""Remote jobs under faults, and the token, against our own server on the loopback address."""

import dataclasses
import io
import json
import traceback
from itertools import repeat

import numpy as np
import pandas as pd
import pytest
from loopback_cloud import TOKEN
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import slaen_sf as sl
from slaen_sf.backends import remote

HTML, BUSY, DEAD = (200, b"<html>Please log in</html>"), (503, b""), (None, b"")
SPECIFICATION, POLL, RESULT = "GET /devices/bench/specifications", "GET /jobs/0", "GET /jobs/0/result"


@pytest.fixture(autouse=True)
def _impatient(monkeypatch):
    monkeypatch.setattr(remote, "_FIRST_PAUSE", 0.005)
    monkeypatch.setattr(remote, "_BRIEFLY", 0.1)


def measure(cloud, timeout=5):
    return sl.SensorNetwork(backend=sl.Remote(cloud.engine(), timeout)).measure([1], [100])


def npz(*arrays):
    np.savez(buffer := io.BytesIO(), *arrays)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("request_", "faults"),
    [
        (SPECIFICATION, [BUSY]),
        ("POST /jobs", [BUSY, (429, b"")]),
        (POLL, [BUSY, DEAD, HTML, (502, b""), (200, b"{}")]),
        (RESULT, [(200, b""), BUSY, DEAD]),
    ],
)
def test_passing_faults_cost_no_job(cloud, request_, faults):
    cloud.faults[request_] = iter(faults)
    assert measure(cloud) == pytest.approx(100, abs=1)
    assert cloud.requests.count(request_) == len(faults) + 1
    assert [job["status"] for job in cloud.jobs] == ["complete"]


def test_an_outage_is_met_with_growing_pauses_until_the_timeout(cloud):
    cloud.faults[POLL] = repeat(BUSY)
    with pytest.raises(sl.BackendError, match=r"status of job 0 failed.*503"):
        measure(cloud, timeout=0.3)
    assert 2 <= cloud.requests.index("PATCH /jobs/0") - cloud.requests.index(POLL) <= 8


@pytest.mark.parametrize("fault", [DEAD, (500, b""), HTML])
def test_a_job_that_may_have_arrived_is_not_sent_again(cloud, fault):
    cloud.faults["POST /jobs"] = iter([fault])
    with pytest.raises(sl.BackendError, match="a new job on bench"):
        measure(cloud)
    assert not cloud.jobs


@pytest.mark.parametrize(
    ("answer", "message"),
    [(None, "was cancelled"), ((403, b""), "may still run"), ((200, b"{}"), "may still run")],
)
def test_a_cancel_is_reported_as_it_went(cloud, answer, message):
    cloud.status_of, cloud.faults["PATCH /jobs/0"] = lambda _: "queued", repeat(answer)
    with pytest.raises(sl.BackendError, match=f"timed out.*{message}"):
        measure(cloud, timeout=0.05)


def test_ctrl_c_cancels_the_job(cloud, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    cloud.status_of = lambda _: "queued"
    monkeypatch.setattr(remote.time, "sleep", interrupt)
    with pytest.raises(KeyboardInterrupt, match="Job 0 was cancelled"):
        measure(cloud)
    assert cloud.jobs[0]["status"] == "cancelled"


@pytest.mark.parametrize(
    "body", [HTML[1], b"", npz([[1.0]])[:100], npz(), npz([["a"]]), npz([[np.nan]]), npz([1.0, 2.0])]
)
def test_an_unusable_result_is_a_backend_error(cloud, body):
    cloud.faults[RESULT] = repeat((200, body))
    with pytest.raises(sl.BackendError, match=r"not a whole \.npz|outcomes"):
        measure(cloud)


def test_an_unusable_device_is_a_backend_error(cloud):
    cloud.compiler = "in-house"
    with pytest.raises(sl.BackendError, match="does not know its compiler, 'in-house'"):
        measure(cloud)
    for answer in HTML, (200, b"{}"), (200, b"[]"), (404, b""):
        cloud.faults[SPECIFICATION] = repeat(answer)
        with pytest.raises(sl.BackendError, match="description of bench"):
            measure(cloud)


@dataclasses.dataclass
class KeyedBackend:
    engine: object
    key: str = TOKEN

    def run(self, program, shots):
        return self.engine.run(program, shots=shots)


def test_no_text_holds_the_token(cloud, tmp_path, capsys):
    engine, texts = cloud.engine(), []
    X, y = np.array([[0.9], [0.7], [-0.8], [-0.6]]), [1, 1, 0, 0]

    def show(value):
        texts.extend([repr(value), str(value), str(getattr(value, "_repr_html_", str)())])

    def fails(call, *args, **kwargs):
        with pytest.raises((ValueError, TypeError)) as caught:
            call(*args, **kwargs)
        texts.extend(traceback.format_exception(caught.value))

    def trial(rng, part):
        raise RuntimeError(f"no luck with {engine}")

    for number, backend in enumerate([engine, sl.Remote(engine), KeyedBackend(engine)]):
        network = sl.SensorNetwork(backend=backend)
        svm = sl.SensorSVM(network, trainer=sl.Tomography(), shots=8, random_state=0).fit(X, y)
        for value in network, sl.LightSource(1, backend=backend), svm, clone(svm), svm.summary():
            show(value)
        if not isinstance(backend, KeyedBackend):  # scikit-learn's diagrams call its own repr
            show(make_pipeline(svm))
            show(GridSearchCV(svm, {"network__backend": [backend]}))
        show(sl.Circuit(network.program([1], [0]), backend=backend))
        sl.save(svm, tmp_path / f"model{number}.json")
        sl.export_blackbird(svm, tmp_path / f"circuit{number}.xbb")
        sl.export_settings(svm, tmp_path / f"settings{number}.csv")
        fails(sl.load, tmp_path / f"model{number}.json")
        fails(sl.SensorSVM(network, trainer=sl.Gradient()).fit, X, y)
        fails(sl.sweep, trial, {"part": [network, network]})
        sl.sweep(lambda rng, part: {}, {"part": [backend, network, svm]}, path=tmp_path / f"runs{number}.csv")
    with pytest.warns(UserWarning, match="no luck") as warned:
        table = sl.sweep(trial, {"part": [engine, network]})
    texts += [table.to_csv(), table.to_html(), str(warned[0].message)]
    show(sl.SensorSVM(engine))
    fails(sl.SensorSVM(engine).fit, X, y)
    fails(sl.SensorNetwork, backend=engine.connection)

    echo = json.dumps({"detail": f"{TOKEN} has expired", "status": "failed", "meta": TOKEN}).encode()
    for status in 403, 200:
        cloud.faults[f"GET /jobs/{len(cloud.jobs)}"] = repeat((status, echo))
        fails(measure, cloud)
        assert "***" in texts[-1]
    engine.connection._access_token += "\n"  # as read from a file
    fails(sl.SensorNetwork(backend=engine).measure, [1], [0])

    texts += [*capsys.readouterr(), *(path.read_text() for path in tmp_path.iterdir())]
    assert not [text for text in texts if TOKEN in text]


def test_a_token_in_a_sweep_of_format_1_is_taken_out(tmp_path):
    cell = f"<RemoteEngine: connection=<Connection: refresh_token=None, access_token={TOKEN}, url=x>>"
    (path := tmp_path / "r.csv").write_text(f'part,seed,value,sweep\n"{cell}",0,7,1:t:{"0" * 16}\n')
    sl.sweep(lambda rng, part: {"value": 8}, {"part": [1]}, path=path, trial_id="t")
    assert TOKEN not in path.read_text()
    assert list(pd.read_csv(path).value) == [7, 8]
