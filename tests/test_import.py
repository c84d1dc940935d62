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
assert not {"tensorflow", "pkg_resources"} & set(sys.modules)
assert warnings.formatwarning is formatwarning

import numpy as np
grid = np.linspace(-6, 6, 61)
density = sf.Engine("gaussian").run(sf.Program(1)).state.x_quad_values(0, grid, grid)  # uses simps
assert abs(np.trapezoid(density, grid) - 1) < 1e-6
""")
    assert result.stdout == result.stderr == ""


def test_spsa_trains_without_tensorflow_and_gradient_names_the_install_command():
    result = run_python("""
import sys
import slaen_sf as sl
class Absent:
    def find_spec(self, name, *args):
        if name == "tensorflow":
            raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Absent())
X, y, _ = sl.datasets.hyperplane(3, 200, rng=0)
assert sl.SensorSVM(shots=5000, random_state=0).fit(X, y).score(X, y) > 0.9
try:
    sl.SensorSVM(trainer=sl.Gradient()).fit(X, y)
except ImportError as error:
    print(error)
""")
    assert "pip install tensorflow" in result.stdout


def test_every_public_name_loads():
    assert all(getattr(sl, name) is not None for name in sl.__all__)
