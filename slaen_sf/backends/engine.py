"""Runs whole Programs for an `sf.Engine` whose backend can take them.

An engine hands its backend one operation at a time, after a compiler that is slow and not always right. But
detectors must be sampled together, and a time-domain program must stay rolled. There is no hook for that, so
`take_over` puts one in place. Engines on other backends run as before.
"""

import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial, wraps
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.backends import time_domain
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.history import RESET
from slaen_sf.backends.lowering import COUNT, IMAGINARY, REAL

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.compilers import Gaussian
from strawberryfields.parameters import MeasuredParameter, ParameterError
from strawberryfields.tdm.program import reshape_samples


def take_over(takes_programs: Callable[[Any], bool]) -> None:
    stock = sf.engine.BaseEngine._run

    @wraps(stock)
    def _run(engine: Any, programs: Any, **options: Any) -> sf.Result:
        return (_run_all if takes_programs(engine.backend) else stock)(engine, programs, **options)

    sf.engine.BaseEngine._run = _run


def samples_of(readings: np.ndarray, outcomes: Floats) -> tuple[np.ndarray, np.ndarray]:
    """One reading for each detector, and their samples (detectors, shots) as Strawberry Fields gives them."""
    kinds = readings["kind"]
    if (kinds >= COUNT).all():
        return readings, outcomes.astype(int)
    if (whole := kinds != IMAGINARY).all():
        return readings, outcomes
    joined = outcomes[whole].astype(complex)
    joined.imag[kinds[whole] == REAL] = outcomes[~whole]
    return readings[whole], joined


def _run_all(
    engine: Any,
    programs: Sequence[sf.Program],
    *,
    args: Mapping[Any, Any],
    compile_options: Mapping[str, Any],
    modes: Any,
    shots: Any = 1,
    **options: Any,
) -> sf.Result:
    backend, shots = engine.backend, None if shots is None else checks.count("shots", shots)
    for given in programs:
        program, record = _compiled(given, compile_options)
        if not engine.run_progs:
            engine._init_backend(program.init_num_subsystems)
        elif not program.can_follow(engine.run_progs[-1]):
            raise RuntimeError(f"Register mismatch: program {len(engine.run_progs)}, '{program.name}'.")
        if backend.history.averaged:
            raise BackendError(RESET)
        program.bind_params(args)
        program.lock()
        with backend.undone_on_error() as history:
            history.lowering.value_of = partial(_value_of, program, backend.latest)
            if isinstance(program, sf.TDMProgram):
                shown = _run_in_time(engine, program, shots, **options)
                modes = shown if modes is None else modes
            else:
                _run(engine, program, program.circuit, shots)
        engine.run_progs.append(record)
    result = sf.Result({"output": [engine.samples]}, samples_dict=engine.samples_dict, ancillae_samples=None)
    if modes is None or np.size(modes):
        result.state = backend.state(modes=modes)
    return result


def _run(engine: Any, program: sf.Program, commands: Sequence[Any], shots: int | None) -> None:
    backend = engine.backend
    for command in _wanted(commands, shots):
        backend.apply(command.op, [ref.ind for ref in command.reg])
    readings, samples = samples_of(*_drawn(backend, shots))
    by_mode: dict[int, list[np.ndarray]] = {}
    last: dict[int, int] = {}
    for place, (mode, kind) in enumerate(
        zip(readings["mode"].tolist(), readings["kind"].tolist(), strict=True)
    ):
        values = samples[place] if kind == REAL else samples[place].real
        by_mode.setdefault(mode, []).append(values.astype(int, copy=False) if kind >= COUNT else values)
        program.reg_refs[mode].val, last[mode] = by_mode[mode][-1], place
        backend.latest[mode] = by_mode[mode][-1][0].item()
    order = [last[mode] for mode in sorted(last)]
    if order != list(range(len(samples))):
        samples = np.array([by_mode[mode][-1] for mode in sorted(last)])
    engine.samples, engine.samples_dict = samples.T if last else np.empty((0, 0)), by_mode


def _run_in_time(
    engine: Any,
    program: sf.TDMProgram,
    shots: int | None,
    crop: bool = False,
    space_unroll: bool = False,
    **_: Any,
) -> range | None:
    """Returns the modes whose state is to be shown."""
    backend, commands = engine.backend, time_domain.bin_commands(program)
    in_space = space_unroll or program.space_unrolled_circuit is not None
    first = program.get_crop_value() if crop else 0
    if crop and not in_space:
        warnings.warn(
            "Cropping the state is only possible for space unrolled circuits: only the samples are cropped",
            stacklevel=5,
        )
    if commands is None:
        _run(engine, program, program.circuit, shots and 1)
        found = engine.samples_dict and reshape_samples(
            engine.samples_dict, program.measured_modes, program.N, program.timebins
        )
    else:
        # Shots continue one stream. Unrolled in space there is none, so they are independent.
        count = shots if shots and shots > 1 else program._unrolled_shots or 1
        repeats, lanes = (1, count) if in_space else (count, 1)
        time_domain.unroll(backend.history.lowering, program, _wanted(commands, shots), repeats, in_space)
        if in_space:
            backend.add_mode(program.timebins + program.concurr_modes - 1 - backend.n_made)
        readings, samples = samples_of(*_drawn(backend, shots and lanes))
        found = {
            mode: samples[readings["mode"] == mode].T.reshape(count, -1)
            for mode in np.unique(readings["mode"][: len(readings) // program.timebins // repeats]).tolist()
        }
        if any(values.shape[1] != program.timebins for values in found.values()):
            raise BackendError("a TDMProgram can measure each mode only once in a time bin")
    engine.samples_dict = {mode: values[:, first:] for mode, values in found.items()}
    engine.samples = np.stack(list(engine.samples_dict.values()), 1) if found else np.empty((0, 0))
    return range(first, program.timebins) if in_space else None


def _wanted(commands: Sequence[Any], shots: int | None) -> Sequence[Any]:
    return commands if shots else [c for c in commands if not isinstance(c.op, ops.Measurement)]


def _drawn(backend: Any, shots: int | None) -> tuple[np.ndarray, Floats]:
    backend.history.lowering.value_of = None  # it holds the Program, which may not pickle
    return backend.history.draw(shots, backend.rng)


def _value_of(program: sf.Program, latest: Mapping[int, Any], symbol: Any) -> Any:
    """An outcome of an earlier run or one that was preset, or the value that a free parameter is bound to."""
    if isinstance(symbol, MeasuredParameter):
        mode = int(symbol.name[1:])
        preset = program.reg_refs[mode].val
        return latest.get(mode, preset if preset is None else np.squeeze(preset).tolist())
    own = program.free_params.get(symbol.name)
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
    if options.get("device") is not None or options.get("compiler") not in (None, "gaussian"):
        device = options.get("device")
        compiled = program.compile(**{"compiler": getattr(device, "default_compiler", "gaussian"), **options})
        return compiled, compiled
    if options.get("warn_connected"):
        program.compile(compiler=_Primitives())
    if isinstance(program, sf.TDMProgram):
        return program, program
    record: Any = object.__new__(_Record)
    vars(record).update(vars(program), locked=True, source=program.source or program, _target="gaussian")
    record.given, record.optimized = vars(record).pop("circuit"), bool(options.get("optimize"))
    return program, record


class _Primitives(Gaussian):
    primitives = Gaussian.primitives | {"MSgate", "Ggate"}


class _Record(sf.Program):
    """A Program that has run. As on the stock backend it shows primitive gates, but only once it is read."""

    given: Sequence[Any]
    optimized: bool

    def __str__(self) -> str:
        return super().__str__().replace("_Record", "Program", 1)

    @cached_property
    def circuit(self) -> list[Any]:
        commands = _Primitives().decompose(self.given)
        return sf.program_utils.optimize_circuit(commands) if self.optimized else commands
