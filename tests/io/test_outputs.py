"""Nothing that we write destroys an input, fails after the work, or changes who may read a file."""

import os
import stat

import numpy as np
import pandas as pd
import pytest

import slaen_sf as sl


@pytest.fixture
def three_classes(tmp_path):
    X, y = np.tile(np.eye(3), (4, 1)), list("abc") * 4
    pd.DataFrame(X, columns=list("uvw")).assign(label=y).to_csv(tmp_path / "d_0.csv", index=False)
    sl.save(sl.SensorSVM(trainer=sl.Tomography(), shots=200).fit(X, y), tmp_path / "m_1.json")
    os.link(tmp_path / "d_0.csv", tmp_path / "link.csv")
    (tmp_path / "folder").mkdir()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("classify d_0.csv --blackbird d.csv", "d_0.csv: this command already"),
        ("classify d_0.csv --model m_1.json --blackbird d.csv", "d_0.csv: this command already"),
        ("classify --model m_1.json --blackbird m.json", "m_1.json: this command already"),
        ("classify d_0.csv --blackbird c.txt --settings c_2.txt", "c_2.txt: this command already"),
        ("classify d_0.csv --save p.png --plot p", "p.png: this command already"),
        ("pca d_0.csv --plot p.docx --save new.json", "cannot draw p.docx.*supported formats"),
        ("pca d_0.csv --settings link.csv", "already reads"),
        ("classify --save folder", "it is a folder"),
        ("reproduce folder --plot folder/advantage.png", "already reads or writes"),
    ],
)
@pytest.mark.usefixtures("three_classes")
def test_every_output_is_checked_before_any_work(slaen, tmp_path, monkeypatch, line, message):
    for model in sl.SensorSVM, sl.SensorPCA:
        monkeypatch.setattr(model, "fit", lambda *_, **__: pytest.fail("the work has begun"))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    with pytest.raises(SystemExit, match=message):
        slaen(line)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_keeps_permissions_and_links(tmp_path, mode):
    (path := tmp_path / "file").touch()
    (link := tmp_path / "link").symlink_to(path)
    path.chmod(mode)
    os.utime(path, (0, 0))
    sl.sweep(lambda rng: {"value": 1}, path=link)
    sl.save(sl.SensorNetwork(3), link)
    assert stat.S_IMODE(path.stat().st_mode) == mode
    assert path.stat().st_mtime > 0
    assert sl.load(path).photons == 3


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    (path := tmp_path / "file").write_text("precious")
    monkeypatch.setattr(os, "access", lambda target, _: target != path)  # root may write anything
    with pytest.raises(PermissionError, match="read-only"):
        sl.save(sl.SensorNetwork(), path)
    assert path.read_text() == "precious"
