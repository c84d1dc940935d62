"""Runs whole Programs for an `sf.Engine` whose backend is a `FastGaussian`.

An engine hands its backend one operation at a time, after a compiler that is slow and not always right. But
detectors must be sampled together, and a time-domain program must stay rolled. So `compat` makes an engine
ask its backend for `whole_programs` first, which is `run_programs` here.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.backends.history import RESET
from slaen_sf.compiler import instructions, time_bins
from slaen_sf.compiler.gaussian.unrolling import unroll
from slaen_sf.compiler.instructions import OutcomeKind, counts_photons
from slaen_sf.compiler.programs import measured_mode, placed
from slaen_sf.errors import BackendError

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.compilers import Gaussian
from strawberryfields.parameters import MeasuredParameter, ParameterError
from strawberryfields.tdm.program import reshape_samples


def run_programs(
    engine: Any,
    programs: Sequence[sf.Program],
    *,
    args: Mapping[Any, Any],
    compile_options: Mapping[str, Any],
    modes: Any,
    shots: Any = 1,
    **options: Any,
) -> sf.Result:
    """Takes the place of the engine's own loop over Programs, with its arguments and its effects."""
    backend = engine.backend
    shots = None if shots is None else checks.count("shots", shots)
    for given in programs:
        program, record = _compiled(given, compile_options)
        if not engine.run_progs:
            backend.begin_circuit(program.init_num_subsystems, **engine.backend_options)
        elif not program.can_follow(engine.run_progs[-1]):
            raise RuntimeError(f"Register mismatch: program {len(engine.run_progs)}, '{program.name}'.")
        if backend.history.averaged:
            raise BackendError(RESET)
        program.bind_params(args)
        program.lock()
        with backend.undone_on_error():
            if isinstance(program, sf.TDMProgram):
                pulses = _run_in_time(engine, program, shots, **options)
                modes = pulses if modes is None else modes
            else:
                _run_plain(engine, program, shots)
        engine.run_progs.append(record)
    result = sf.Result({"output": [engine.samples]}, samples_dict=engine.samples_dict, ancillae_samples=None)
    if modes is None or np.size(modes):
        result.state = backend.state(modes=modes)
    return result


def samples_of(readouts: np.ndarray, outcomes: Floats) -> tuple[np.ndarray, np.ndarray]:
    """One readout for each detector, and their samples (detectors, shots) as Strawberry Fields gives them.

    Counts alone are integers, and the two outcomes of a heterodyne become one complex number.
    """
    kinds = readouts["kind"]
    if counts_photons(kinds).all():
        return readouts, outcomes.astype(int)
    imaginary = kinds == OutcomeKind.IMAGINARY
    if not imaginary.any():
        return readouts, outcomes
    samples = outcomes[~imaginary].astype(complex)
    samples.imag[kinds[~imaginary] == OutcomeKind.REAL] = outcomes[imaginary]
    return readouts[~imaginary], samples


def _run_plain(engine: Any, program: sf.Program, shots: int | None) -> None:
    """Applies the Program's commands, and leaves the samples where an engine keeps them."""
    backend = engine.backend
    commands = map(placed, _to_run(program.circuit, shots))
    for instruction in instructions.read(commands, value_of=_values_for(program, backend)):
        backend.apply(instruction)
    readouts, samples = samples_of(*backend.history.draw(shots, backend.rng))
    by_mode: dict[int, list[np.ndarray]] = {}
    last: dict[int, int] = {}  # each mode's latest detector
    for detector, (mode, kind) in enumerate(readouts[["mode", "kind"]].tolist()):
        values = samples[detector] if kind == OutcomeKind.REAL else samples[detector].real
        if counts_photons(kind):
            values = values.astype(int, copy=False)
        by_mode.setdefault(mode, []).append(values)
        last[mode] = detector
        program.reg_refs[mode].val = values
        backend.latest[mode] = values[0].item()
    measured = sorted(last)
    if [last[mode] for mode in measured] != list(range(len(samples))):  # a copy costs as much as the draw
        samples = np.array([by_mode[mode][-1] for mode in measured])
    engine.samples = samples.T if measured else np.empty((0, 0))
    engine.samples_dict = by_mode


def _run_in_time(
    engine: Any,
    program: sf.TDMProgram,
    shots: int | None,
    crop: bool = False,
    space_unroll: bool = False,
    **_: Any,
) -> range | None:
    """As `_run_plain`. For a program unrolled in space, it returns the modes whose state is shown."""
    in_space = space_unroll or time_bins.is_unrolled_in_space(program)
    first_bin = program.get_crop_value() if crop else 0
    if crop and not in_space:
        warnings.warn(
            "Cropping the state is only possible for space unrolled circuits: only the samples are cropped",
            stacklevel=5,
        )
    commands = time_bins.bin_commands(program)
    if commands is None:
        _run_plain(engine, program, shots and 1)  # its unrolled commands hold all shots
        by_mode = engine.samples_dict and reshape_samples(
            engine.samples_dict, program.measured_modes, program.N, program.timebins
        )
    else:
        by_mode = _run_bins(engine.backend, program, commands, shots, in_space)
    engine.samples_dict = {mode: values[:, first_bin:] for mode, values in by_mode.items()}
    engine.samples = np.stack(list(engine.samples_dict.values()), 1) if by_mode else np.empty((0, 0))
    return range(first_bin, program.timebins) if in_space else None


def _run_bins(
    backend: Any, program: sf.TDMProgram, commands: Sequence[Any], shots: int | None, in_space: bool
) -> dict[int, np.ndarray]:
    """For each measured mode of one bin, its samples (shots, bins)."""
    n_shots = shots if shots and shots > 1 else time_bins.unrolled_shots(program)
    # Shots continue one stream. Unrolled in space there is none, so they are independent.
    repeats = 1 if in_space else n_shots
    streams = n_shots if in_space else 1
    value_of = _values_for(program, backend)
    unroll(backend.history.builder, program, _to_run(commands, shots), repeats, in_space, value_of)
    if in_space:
        backend.add_mode(program.timebins + program.concurr_modes - 1 - backend.n_made)
    readouts, samples = samples_of(*backend.history.draw(shots and streams, backend.rng))
    in_one_bin = len(readouts) // program.timebins // repeats
    by_mode = {
        mode: samples[readouts["mode"] == mode].T.reshape(n_shots, -1)
        for mode in np.unique(readouts["mode"][:in_one_bin]).tolist()
    }
    if any(values.shape[1] != program.timebins for values in by_mode.values()):
        raise BackendError("a TDMProgram can measure each mode only once in a time bin")
    return by_mode


def _to_run(commands: Sequence[Any], shots: int | None) -> Sequence[Any]:
    """With `shots=None`, an engine skips the detectors."""
    return (
        commands
        if shots
        else [command for command in commands if not isinstance(command.op, ops.Measurement)]
    )


def _values_for(program: sf.Program, backend: Any) -> Callable[[Any], Any]:
    return partial(_value_of, program, backend.latest)


def _value_of(program: sf.Program, latest: Mapping[int, Any], symbol: Any) -> Any:
    """An outcome of an earlier run or one that was preset, or the value that a free parameter is bound to."""
    if isinstance(symbol, MeasuredParameter):
        mode = measured_mode(symbol)
        preset = program.reg_refs[mode].val
        return latest.get(mode, preset if preset is None else np.squeeze(preset).tolist())
    own = program.free_params.get(symbol.name)
    # `compat` notes in `bound_in` which Program was the last to bind a parameter.
    if own is None or getattr(own, "bound_in", program.free_params) is program.free_params:
        return (symbol if own is None else own)._eval_evalf(None)
    if own.default is None:
        raise ParameterError(
            f"{own}: unbound parameter with no default value. Strawberry Fields shares parameters by name, "
            "and another Program was the last to bind this one: pass args= to run"
        )
    return own.default


def _compiled(program: sf.Program, options: Mapping[str, Any]) -> tuple[sf.Program, sf.Program]:
    """The Program to run, and the one that `engine.run_progs` shows.

    Only a device or a compiler of the user's choice changes what runs. To optimise changes no result.
    """
    device = options.get("device")
    if device is not None or options.get("compiler") not in (None, "gaussian"):
        compiled = program.compile(**{"compiler": getattr(device, "default_compiler", "gaussian"), **options})
        return compiled, compiled
    if options.get("warn_connected"):
        program.compile(compiler=_Primitives())
    if isinstance(program, sf.TDMProgram):
        return program, program
    return program, _Record(program, optimized=bool(options.get("optimize")))


class _Primitives(Gaussian):
    """The stock compiler, with the two further operations that `FastGaussian` has."""

    primitives = Gaussian.primitives | {"MSgate", "Ggate"}


class _Record(sf.Program):
    """A Program that has run. As on the stock backend it shows primitive gates, but only once it is read."""

    def __init__(self, program: sf.Program, optimized: bool) -> None:
        self.__dict__.update(vars(program), locked=True, source=program.source or program, _target="gaussian")
        self._given = self.__dict__.pop("circuit")
        self._optimized = optimized

    def __str__(self) -> str:
        return super().__str__().replace("_Record", "Program", 1)

    @cached_property
    def circuit(self) -> list[Any]:
        commands = _Primitives().decompose(self._given)
        return sf.program_utils.optimize_circuit(commands) if self._optimized else commands
