"""What a calibration fits, and the network that follows from the fitted values."""

import copy
import dataclasses
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.circuit.fit import Fit
from slaen_sf.sensing.bench.benches import squeezed_photons, with_photons
from slaen_sf.sensing.network.imperfections import FAULTS, PHASES_AND_ANGLES, Imperfections
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.setting import Setting
from slaen_sf.sensing.network.splitters import pairs
from slaen_sf.sensing.network.transducers import PhaseShift

_SIGNIFICANT = 4
"""Standard errors by which a squeezer differs from its setting by chance, once in 16,000 times."""
_SLOPE_STEP = 1e-4
"""In standard errors: so short that a figure is linear over it, and still far above rounding."""


class Entry(NamedTuple):
    """Where a parameter of the circuit stands in `Imperfections`. A splitter's `place` is (side, number)."""

    fault: str
    place: tuple[int, ...]


class Unknowns(NamedTuple):
    """The parameters of a network's circuit that are fitted.

    Attributes:
        faults: those that stand for a fault, by name.
        squeezers: the names of the squeezers' r.
        last_loss: the loss in the splitter just before a fitted detector. It does just what that detector's
            efficiency does, so it is not fitted.
        detectors: how many the circuit has.
    """

    faults: dict[str, Entry]
    squeezers: list[str]
    last_loss: Entry | None
    detectors: int

    @classmethod
    def among(cls, wanted: Sequence[str], network: SensorNetwork, sensors: int) -> Self:
        """For the `wanted` faults, and the "source", as far as the network's circuit has them."""
        circuit = network.circuit(sensors)
        present = set(circuit.parameters)
        faults = {}
        for fault in (name for name in wanted if name in FAULTS):
            for place in np.ndindex(FAULTS[fault].shape(sensors)):
                side = place[0] if len(place) == 2 else 0
                name = f"{FAULTS[fault].dials[side]}_{place[-1]}"
                if name in present:
                    faults[name] = Entry(fault, place)
        last_loss = None
        if "detector_efficiency" in wanted and sensors > 1:
            _, joined_mode = pairs(0, sensors, network.splitters == "tree")[-1]
            last_loss = faults.pop(f"readout_loss_{joined_mode - 1}", None)
        possible = (f"squeezing_{m}" for m in range(sensors) if "source" in wanted)
        squeezers = [name for name in possible if name in present]
        if not (faults or squeezers):
            raise ValueError(f"faults must name one that this network can have, got {list(wanted)}")
        return cls(faults, squeezers, last_loss, circuit.n_outcomes)

    @property
    def names(self) -> list[str]:
        return [*self.faults, *self.squeezers]


@dataclass(frozen=True, eq=False, kw_only=True)
class BenchFit(Fit):
    """The `Fit` of `calibrate`, which also carries its errors over to the figures of the `network`."""

    _stated: SensorNetwork = field(repr=False)
    _believed: Imperfections = field(repr=False)
    _unknowns: Unknowns = field(repr=False)
    _asked: Setting = field(repr=False)

    @classmethod
    def of(
        cls, found: Fit, stated: SensorNetwork, believed: Imperfections, unknowns: Unknowns, asked: Setting
    ) -> Self:
        """For a `stated` network with the `believed` faults, which `asked` for the light of this setting."""
        fitted = {part.name: getattr(found, part.name) for part in dataclasses.fields(found) if part.init}
        return cls(**fitted, _stated=stated.replace(), _believed=believed, _unknowns=unknowns, _asked=asked)

    @property
    def network(self) -> SensorNetwork:
        """It has the fitted source and faults, and is corrected for them."""
        return self._network_if(self.values)

    def error_of(self, figure: Callable[[SensorNetwork], float]) -> float:
        """The rms by which `figure(network)` misses that of the true bench, at the network's settings.

        Its square is g^T C g + b^2, for the figure's gradient g and the covariance C of the fitted values.
        The bias b = trace(H C) / 2 comes from its curvature H in the angles and phases: the network takes
        its own corrections for perfect, and on the bench they are not.
        """
        names = list(self.values)
        best = np.array(list(self.values.values()))
        corrections = self._faults_if(self.values)

        def figure_at(values: Floats) -> float:
            bench = self._network_if(dict(zip(names, values, strict=True)))
            return float(figure(bench.replace(corrected_for=corrections)))

        claimed = figure_at(best)
        steps = _SLOPE_STEP * np.sqrt(self.covariance.diagonal())
        gradient = np.zeros(len(names))
        for index in np.flatnonzero(steps):
            entry = self._unknowns.faults.get(names[index])
            at_the_top = entry and best[index] + steps[index] > FAULTS[entry.fault].high
            step = -steps[index] if at_the_top else steps[index]
            gradient[index] = (figure_at(best + step * np.eye(1, len(best), index)[0]) - claimed) / step

        entries = map(self._unknowns.faults.get, names)
        angles = np.array([entry is not None and entry.fault in PHASES_AND_ANGLES for entry in entries])
        variances, axes = np.linalg.eigh(self.covariance * np.outer(angles, angles))
        shifts = (axes * np.sqrt(variances.clip(0))).T[len(names) - angles.sum() :]
        bias = sum((figure_at(best + shift) + figure_at(best - shift)) / 2 - claimed for shift in shifts)
        return math.sqrt(gradient @ self.covariance @ gradient + bias**2)

    def _network_if(self, values: Mapping[str, float]) -> SensorNetwork:
        faults = self._faults_if(values)
        drift = self._stated.imperfections.drift if self._stated.imperfections else 0.0
        network = self._stated.replace(
            imperfections=faults.replace(drift=drift, elapsed=0), corrected_for=faults
        )
        if not self._unknowns.squeezers:
            return network
        photons = squeezed_photons(np.array([values[name] for name in self._unknowns.squeezers]))
        transducer = network.transducer
        if not isinstance(transducer, PhaseShift):
            return network.replace(photons=photons)
        if transducer.squeezed_share is None and _agree(
            self, self._unknowns.squeezers, self._asked.squeezing
        ):
            return network  # the bench squeezes as it is asked to, so the share stays a free choice
        with_carriers = photons + float(self._asked.carriers @ self._asked.carriers)
        transducer = copy.replace(transducer, squeezed_share=photons / with_carriers)
        return network.replace(photons=with_carriers, transducer=transducer)

    def _faults_if(self, values: Mapping[str, float]) -> Imperfections:
        unknowns = self._unknowns
        arrays = {fault: getattr(self._believed, fault).copy() for fault, _ in unknowns.faults.values()}
        for name, (fault, place) in unknowns.faults.items():
            arrays[fault][place] = np.clip(values[name], FAULTS[fault].low, FAULTS[fault].high)
        if "detector_efficiency" in arrays:
            efficiency = arrays["detector_efficiency"]
            if unknowns.last_loss and not arrays["insertion_loss"][unknowns.last_loss.place]:
                # Left in the detector, this loss would handicap a rival, which has no splitters. So the last
                # splitter is taken to lose as much as the others do, as far as that loss is there.
                losses = arrays["insertion_loss"]
                last_loss = min(losses.sum() / (losses.size - 1), 1 - efficiency[0])
                losses[unknowns.last_loss.place] = last_loss
                efficiency[0] = min(efficiency[0] / (1 - last_loss), 1)
            efficiency[unknowns.detectors :] = efficiency[0]  # a rival's further ones are of the same kind
        return self._believed.replace(**arrays)


def warn_of_unequal_squeezers(found: Fit, squeezers: list[str], asked: Floats) -> None:
    """A network has one number for all its squeezers, and shares it out in the proportions of `asked`."""
    fitted = np.abs([found.values[name] for name in squeezers])
    if len(squeezers) < 2 or not np.any(asked):
        return
    shared_out = with_photons(asked, squeezed_photons(fitted))
    if not _agree(found, squeezers, shared_out):
        warnings.warn(
            f"the squeezers have r = {checks.shown(fitted.round(3))}, where a network with their photons has "
            f"{checks.shown(shared_out.round(3))}. Its noise is not the bench's until they are balanced",
            stacklevel=3,
        )


def _agree(found: Fit, squeezers: list[str], squeezing: Floats) -> bool:
    """Whether each squeezer's fitted r is this one, within its error."""
    return all(
        abs(abs(found.values[name]) - r) <= _SIGNIFICANT * found.stderr[name]
        for name, r in zip(squeezers, squeezing, strict=True)
    )
