from . import datasets, limits, plot, robust, studies, theory
from .backends.fast_gaussian import FastGaussian
from .backends.remote import Remote
from .circuit.circuit import Circuit
from .errors import BackendError
from .gaussian.states import GaussianState
from .homodyne.findings import Findings, OutlierState
from .homodyne.light import Distributed, LightSource
from .homodyne.phase import PhaseEstimate, estimate_phase
from .homodyne.state import StateEstimate, estimate_state
from .homodyne.tracking import track_phase
from .io.export import export_blackbird, export_settings
from .io.records.homodyne import read_homodyne
from .io.records.record import HomodyneRecord
from .io.records.sensors import read_sensors
from .io.records.squeezing import read_squeezing
from .io.storage import load, save
from .optimize.gradient import Gradient
from .optimize.measured_gradient import MeasuredGradient
from .optimize.minimization import minimize
from .optimize.spsa import SPSA
from .sensing.bench.benches import Bench, SimulatedBench
from .sensing.bench.calibration import calibrate
from .sensing.bench.dials import train_dials
from .sensing.bench.source import infer_source
from .sensing.models.pca import SensorPCA
from .sensing.models.svm import SensorSVM
from .sensing.network.imperfections import Imperfections
from .sensing.network.instruments import Instrument, SimulatedInstrument
from .sensing.network.rescale import Rescale
from .sensing.network.sensor_network import SensorNetwork
from .sensing.network.transducers import MachZehnder, PhaseShift, RFPhotonic
from .sensing.training.tomography import Tomography
from .studies.budget import error_budget
from .studies.sweeps.sweep import sweep

__all__ = [
    "SPSA",
    "BackendError",
    "Bench",
    "Circuit",
    "Distributed",
    "FastGaussian",
    "Findings",
    "GaussianState",
    "Gradient",
    "HomodyneRecord",
    "Imperfections",
    "Instrument",
    "LightSource",
    "MachZehnder",
    "MeasuredGradient",
    "OutlierState",
    "PhaseEstimate",
    "PhaseShift",
    "RFPhotonic",
    "Remote",
    "Rescale",
    "SensorNetwork",
    "SensorPCA",
    "SensorSVM",
    "SimulatedBench",
    "SimulatedInstrument",
    "StateEstimate",
    "Tomography",
    "calibrate",
    "datasets",
    "error_budget",
    "estimate_phase",
    "estimate_state",
    "export_blackbird",
    "export_settings",
    "infer_source",
    "limits",
    "load",
    "minimize",
    "plot",
    "read_homodyne",
    "read_sensors",
    "read_squeezing",
    "robust",
    "save",
    "studies",
    "sweep",
    "theory",
    "track_phase",
    "train_dials",
]
