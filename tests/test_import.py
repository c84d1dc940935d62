from helpers import run_python

import slaen_sf as sl


def test_import_is_light_silent_and_leaves_no_trace():
    result = run_python("""
import sys, warnings
warnings.simplefilter("error")
formatwarning = warnings.formatwarning
import slaen_sf
assert not {"numba", "scipy", "strawberryfields"} & set(sys.modules)
import strawberryfields as sf
import scipy.integrate
assert not hasattr(scipy.integrate, "simps")
assert not {"tensorflow", "pkg_resources", "sre_parse", "sre_constants"} & set(sys.modules)
assert warnings.formatwarning is formatwarning

import numpy as np
grid = np.linspace(-6, 6, 61)
density = sf.Engine("gaussian").run(sf.Program(1)).state.x_quad_values(0, grid, grid)  # uses simps
assert abs(np.trapezoid(density, grid) - 1) < 1e-6
""")
    assert result.stdout == result.stderr == ""


def test_all_else_works_without_tensorflow_and_h5py_and_what_needs_them_names_the_python(tmp_path):
    (tmp_path / "run.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    code = """
import sys
import slaen_sf as sl
import strawberryfields as sf
sys.modules["tensorflow"] = sys.modules["h5py"] = None
X, y, _ = sl.datasets.hyperplane(3, 200, rng=0)
assert sl.SensorSVM(shots=5000, random_state=0).fit(X, y).score(X, y) > 0.9
for need in (
    lambda: sl.SensorSVM(trainer=sl.Gradient()).fit(X, y),
    lambda: sl.minimize(lambda v: v[0] ** 2, [1.0], sl.Gradient()),
    lambda: sf.Engine("tf"),
    lambda: sl.read_homodyne("run.h5"),
):
    try:
        need()
    except ImportError as error:
        print(error)
"""
    messages = run_python(code, cwd=tmp_path).stdout.splitlines()
    for message, library in zip(messages, ["tensorflow"] * 3 + ["h5py"], strict=True):
        assert f"pip install {library}" in message
        assert "Python 3.14" in message


def test_every_public_name_loads():
    assert all(getattr(sl, name) is not None for name in sl.__all__)
