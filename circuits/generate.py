"""Writes the Blackbird examples in this folder: python circuits/generate.py"""

from pathlib import Path

import slaen_sf as sl

import strawberryfields as sf

W, X = [0.6, -0.48, 0.64], [0.3, -0.1, 0.2]
T = [[0.6, 0.8, 0.0], [-0.48, 0.36, 0.8]]


def examples():
    net = sl.SensorNetwork(photons=1, transmissivity=0.9)
    return {
        "entangled": net.program(W, X),
        "separable": net.replace(probe="separable").program(W, X),
        "vacuum": net.replace(probe="vacuum").program(W, X),
        "unequal_thermal_loss": net.replace(transmissivity=[0.9, 0.7, 0.5], thermal_photons=0.3).program(
            W, X
        ),
        "mach_zehnder": net.replace(transducer=sl.MachZehnder(100)).program(W, X),
        "pca": net.program(T, X),
        "pca_then_svm": net.nested_program([0.8, -0.6], T, X),
        "outlier_state": sl.studies.SCENARIOS["single"].programs()[1],
    }


if __name__ == "__main__":
    for name, program in examples().items():
        sf.save(str(Path(__file__).with_name(f"{name}.xbb")), program)
