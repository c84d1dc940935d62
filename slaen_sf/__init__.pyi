from . import datasets, limits, plot, robust, studies, theory
from .backends.errors import BackendError
from .backends.fast_gaussian import FastGaussian
from .backends.remote import Remote
from .circuits.states import GaussianState
from .io.export import export_blackbird, export_settings
from .io.homodyne import HomodyneRecord, read_homodyne
from .io.sensors import read_sensors
from .io.storage import load, save
from .models.pca import SensorPCA
from .models.svm import SensorSVM
from .network.instruments import Instrument, SimulatedInstrument
from .network.light import Distributed, LightSource
from .network.sensor_network import SensorNetwork
from .network.transducers import MachZehnder, Rescale, RFPhotonic
from .robust.phase import PhaseEstimate, estimate_phase
from .studies.sweeps import sweep
from .training.gradient import Gradient
from .training.spsa import SPSA
from .training.tomography import Tomography

__all__ = [
    "SPSA",
    "BackendError",
    "Distributed",
    "FastGaussian",
    "GaussianState",
    "Gradient",
    "HomodyneRecord",
    "Instrument",
    "LightSource",
    "MachZehnder",
    "PhaseEstimate",
    "RFPhotonic",
    "Remote",
    "Rescale",
    "SensorNetwork",
    "SensorPCA",
    "SensorSVM",
    "SimulatedInstrument",
    "Tomography",
    "datasets",
    "estimate_phase",
    "export_blackbird",
    "export_settings",
    "limits",
    "load",
    "plot",
    "read_homodyne",
    "read_sensors",
    "robust",
    "save",
    "studies",
    "sweep",
    "theory",
]
