"""Differentiable moments from Strawberry Fields' own `tf` backend, which works in Fock space."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from slaen_sf.arrays import Array, as_tensor, tensorflow
from slaen_sf.backends.lowering import unit
from slaen_sf.circuits.builder import dial_of
from slaen_sf.gaussian.tape import DATA

import strawberryfields as sf
from strawberryfields import ops

_GRADIENT_COPIES = 8
"""Copies of the state per gate that a gradient keeps, measured at two and three modes."""


def bytes_needed(program: sf.Program, cutoff: int, n_samples: int) -> int:
    """An estimate of the peak memory of one gradient."""
    mixed = any(isinstance(command.op, ops.Channel | ops.Preparation) for command in program.circuit)
    state = cutoff ** (program.init_num_subsystems * (1 + mixed))
    gate = cutoff ** (4 + mixed)
    return 16 * n_samples * (_GRADIENT_COPIES * len(program.circuit) * state + _GRADIENT_COPIES * gate)


@contextmanager
def quiet_casts() -> Iterator[None]:
    """A real dial's gradient is the real part of a complex one. TensorFlow warns of that at every gate."""

    def keep(record: logging.LogRecord) -> bool:
        return "discard the imaginary part" not in record.getMessage()

    (logger := tensorflow().get_logger()).addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)


def fock_moments(
    program: sf.Program, dials: Mapping[str, Array], data: Array, gain: Array, cutoff: int
) -> tuple[Array, Array]:
    """Mean and variance of `gain @ outcomes` for each row of `data`, with `program`'s gates set by tensors.

    The detectors must be uncorrelated, as they are for one row of weights.
    """
    tf = tensorflow()
    means, variances = [], []
    for sample in as_tensor(data):
        settings = {**dials, DATA: sample}
        turned, detectors = sf.Program(program.init_num_subsystems), []
        for command in program.circuit:
            operation, modes = command.op, [ref.ind for ref in command.reg]
            if isinstance(operation, ops.MeasureHomodyne):
                detectors += modes
                continue
            if (dial := dial_of(operation)) and dial.name in settings:
                operation = type(operation)(dial.factor * settings[dial.name][dial.entry], *operation.p[1:])
            turned.append(operation, modes)
        engine = sf.Engine("tf", backend_options={"cutoff_dim": cutoff, "dtype": tf.complex128})
        state = engine.run(turned, compile_options={"warn_connected": False}).state
        mean, variance = map(tf.stack, zip(*map(state.quad_expectation, detectors), strict=True))
        means.append(tf.reduce_sum(gain * mean) / unit())
        variances.append(tf.reduce_sum(gain**2 * variance) / unit() ** 2)
    return tf.stack(means), tf.stack(variances)
