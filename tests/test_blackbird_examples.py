import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import slaen_sf as sl

import strawberryfields as sf

FOLDER = Path(__file__).parents[1] / "circuits"
EXAMPLES = runpy.run_path(str(FOLDER / "generate.py"))["examples"]()


def test_the_folder_holds_the_examples_and_no_others():
    assert {path.stem for path in FOLDER.glob("*.xbb")} == set(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_is_current_and_runs(name):
    loaded = sf.load(str(FOLDER / f"{name}.xbb"))
    for stored, built in zip(loaded.circuit, EXAMPLES[name].circuit, strict=True):
        assert (type(stored.op), stored.reg) == (type(built.op), built.reg)
        assert_allclose(stored.op.p, built.op.p, atol=1e-12)
    for engine in sf.Engine("gaussian"), sf.Engine(sl.FastGaussian()):
        assert np.isfinite(engine.run(loaded, compile_options={"warn_connected": False}).samples).all()
