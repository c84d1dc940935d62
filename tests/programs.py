"""Random Programs with free parameters, and what the stock bosonic backend makes of them."""

import numpy as np
from scipy.stats import unitary_group
from thewalrus import symplectic

import slaen_sf  # noqa: F401

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import par_funcs as pf


def program_of(modes, *commands, names=()):
    """Each command is an operation and its modes. With `names`, a function of the symbols makes them."""
    program = sf.Program(modes)
    if names:
        commands = commands[0](*map(program.params, names))
    for operation, *register in commands:
        program.append(operation, register)
    return program


def random_program(rng, modes=3, gates=16, measured=True):
    """It has the parameters a to d, and is physical wherever they are in (0, 1)."""
    program = sf.Program(modes)
    symbols = program.params(*"abcd")

    def argument():
        s, t = (symbols[i] for i in rng.integers(4, size=2))
        u = rng.uniform(0.1, 0.5)
        return [u, s, s, 1 - u * s, s * t, u * pf.cos(s + u * t), pf.sqrt(s) / (1 + t**2)][rng.integers(7)]

    def signed():
        return rng.choice([-1, 1]).item() * argument()

    unitary = unitary_group.rvs(2, random_state=rng)
    stretch = symplectic.interferometer(unitary) @ symplectic.two_mode_squeezing(0.3, 0.4)
    makers = [
        *(
            lambda gate=gate: gate(signed())
            for gate in (ops.Rgate, ops.Xgate, ops.Zgate, ops.Pgate, ops.CXgate, ops.CZgate)
        ),
        *(
            lambda gate=gate: gate(signed(), 3 * signed())
            for gate in (ops.Sgate, ops.Dgate, ops.BSgate, ops.BSgate, ops.S2gate, ops.MZgate)
        ),
        ops.Fouriergate,
        lambda: ops.LossChannel(argument()),
        lambda: ops.ThermalLossChannel(argument(), argument()),
        lambda: ops.MSgate(signed(), signed(), argument(), argument()),
        lambda: ops.Interferometer(unitary),
        lambda: ops.GaussianTransform(stretch),
    ]
    for mode in range(modes):
        states = ops.Thermal(argument()), ops.Coherent(argument(), signed()), ops.Squeezed(signed(), signed())
        program.append(states[rng.integers(3)], [mode])
    for _ in range(gates):
        gate = makers[rng.integers(len(makers))]()
        if isinstance(gate, ops.Gate) and rng.random() < 0.25:
            gate = gate.H
        program.append(gate, rng.permutation(modes)[: gate.ns].tolist())
    for mode in rng.permutation(modes)[: rng.integers(1, modes + 1)].tolist() if measured else ():
        program.append(ops.MeasureHD if rng.random() < 0.3 else ops.MeasureHomodyne(3 * signed()), [mode])
    return program


def primitives(command):
    """The bosonic backend takes no matrices."""
    if not isinstance(command.op, ops.Decomposition):
        return [command]
    return [part for piece in command.op.decompose(command.reg) for part in primitives(piece)]


def bosonic_moments(program, values):
    """Strawberry Fields binds the parameters itself here, so nothing of ours is in the result."""
    optics, n = sf.Program(program.num_subsystems), program.num_subsystems
    optics.free_params = program.free_params
    detectors = {}
    for command in program.circuit:
        if isinstance(command.op, ops.Measurement):
            detectors[command.reg[0].ind] = command.op
        else:
            for part in primitives(command):
                optics.append(part.op, [ref.ind for ref in part.reg])
    state = sf.Engine("bosonic").run(optics, args=values, compile_options={"warn_connected": False}).state
    mean = symplectic.xpxp_to_xxpp(state.means()[0].real) / np.sqrt(2 * sf.hbar)
    covariance = symplectic.xpxp_to_xxpp(state.covs()[0].real) / (2 * sf.hbar)
    if not detectors:
        return mean, covariance
    rows, added, axes = [], [], np.eye(2 * n)
    for mode, detector in sorted(detectors.items()):
        angles = sf.parameters.par_evaluate(detector.p) or [0, np.pi / 2]
        rows += [np.cos(angle) * axes[mode] + np.sin(angle) * axes[n + mode] for angle in angles]
        added += [0] if detector.p else [0.25, 0.25]
    return rows @ mean, rows @ covariance @ np.transpose(rows) + np.diag(added)


def differences(function, point, step=1e-6):
    """The derivative by each entry of `point`, along the first axis."""
    return np.array(
        [(function(point + h) - function(point - h)) / (2 * step) for h in step * np.eye(len(point))]
    )
