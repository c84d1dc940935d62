"""Differentiable moments from Strawberry Fields' own `tf` backend, which works in Fock space."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from slaen_sf.arrays import Array, tensorflow
from slaen_sf.compiler.programs import commands_of, program_of, unit

import strawberryfields as sf
from strawberryfields import ops

_GRADIENT_COPIES = 8
"""Copies of the state per gate that a gradient keeps, measured at two and three modes."""


def bytes_needed(program: sf.Program, cutoff: int, n_samples: int) -> int:
    """An estimate of the peak memory of one gradient."""
    mixed = any(isinstance(command.op, ops.Channel | ops.Preparation) for command in program.circuit)
    in_state = cutoff ** (program.init_num_subsystems * (2 if mixed else 1))
    in_gate = cutoff ** (5 if mixed else 4)
    return (
        np.dtype(complex).itemsize
        * n_samples
        * _GRADIENT_COPIES
        * (len(program.circuit) * in_state + in_gate)
    )


@contextmanager
def quiet_casts() -> Iterator[None]:
    """A real dial's gradient is the real part of a complex one. TensorFlow warns of that at every gate."""

    def keep(record: logging.LogRecord) -> bool:
        return "discard the imaginary part" not in record.getMessage()

    logger = tensorflow().get_logger()
    logger.addFilter(keep)
    try:
        yield
    finally:
        logger.removeFilter(keep)


def fock_moments(program: sf.Program, gain: Array, cutoff: int) -> tuple[Array, Array]:
    """Mean and variance of `gain @ outcomes`, for a Program whose arguments are tensors.

    The detectors must be homodynes, and uncorrelated, as they are for one row of weights.
    """
    tf = tensorflow()
    commands = commands_of(program.circuit)
    detectors = sorted((modes[0], op.p[0]) for op, modes in commands if isinstance(op, ops.MeasureHomodyne))
    gates = [
        (operation, modes) for operation, modes in commands if not isinstance(operation, ops.Measurement)
    ]
    optics = program_of(program.init_num_subsystems, gates)
    engine = sf.Engine("tf", backend_options={"cutoff_dim": cutoff, "dtype": tf.complex128})
    state = engine.run(optics, compile_options={"warn_connected": False}).state
    means, variances = zip(*(state.quad_expectation(mode, angle) for mode, angle in detectors), strict=True)
    mean, variance = tf.stack(means), tf.stack(variances)
    return tf.reduce_sum(gain * mean) / unit(), tf.reduce_sum(gain**2 * variance) / unit() ** 2
