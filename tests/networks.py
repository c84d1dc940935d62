"""Sensor networks and weights that several test files use."""

import slaen_sf as sl

import strawberryfields as sf

PROBES = [
    {"probe": "entangled"},
    {"probe": "separable"},
    {"probe": "separable", "allocation": "optimal"},
    {"probe": "vacuum"},
]


def random_network(rng, sensors, **params):
    def loss():
        return [1.0, rng.uniform(0.2, 1), rng.uniform(0.2, 1, sensors)][rng.integers(3)]

    thermal = rng.choice([0, rng.uniform(0, 1)])
    return sl.SensorNetwork(
        rng.uniform(0, 10),
        transmissivity=loss(),
        transmissivity_before=loss(),
        thermal_photons=thermal,
        **params,
    )


def random_weights(rng, sensors):
    w = rng.normal(size=sensors) * (rng.random(sensors) < 0.7)
    w[rng.integers(sensors)] = rng.choice([-1.5, 0.7])
    return w


def with_gate(gate, modes, position=-2):
    class Extended(sl.SensorNetwork):
        def program(self, w, x):
            program = super().program(w, x)
            register = [program.register[mode] for mode in modes]
            program.circuit.insert(position, sf.program_utils.Command(gate(w, x), register))
            return program

    return Extended(2, transmissivity=0.8)
