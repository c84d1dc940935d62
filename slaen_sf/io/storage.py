"""Saves and loads networks and models as versioned JSON. Loading a file never runs code from it."""

import dataclasses
import hashlib
import json
import math
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from slaen_sf import limits, robust
from slaen_sf.arrays import as_tensor, is_tensor
from slaen_sf.backends.fast_gaussian import FastGaussian
from slaen_sf.files import write_atomically
from slaen_sf.gaussian.states import GaussianState
from slaen_sf.io import schema
from slaen_sf.optimize.costs import Iterate
from slaen_sf.optimize.gradient import Gradient
from slaen_sf.optimize.measured_gradient import MeasuredGradient
from slaen_sf.optimize.spsa import SPSA
from slaen_sf.sensing.models.base import Progress, SensorModel
from slaen_sf.sensing.models.logbook import Logbook
from slaen_sf.sensing.models.pca import SensorPCA
from slaen_sf.sensing.models.svm import SensorSVM
from slaen_sf.sensing.network.imperfections import Imperfections
from slaen_sf.sensing.network.rescale import Rescale
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.transducers import MachZehnder, PhaseShift, RFPhotonic
from slaen_sf.sensing.training.run import (
    ComponentScores,
    ComponentSizes,
    MarginSums,
    ModelCheckpoint,
    ModelRun,
    ReadingSums,
    Screening,
    Standardisation,
)
from slaen_sf.sensing.training.tomography import Tomography

import strawberryfields as sf

_STORABLE: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        SensorNetwork, SensorSVM, SensorPCA, SPSA, Gradient, Tomography, MachZehnder, RFPhotonic, Rescale,
        PhaseShift, Imperfections, MeasuredGradient, GaussianState,
        robust.MEstimator, *map(type, robust.ESTIMATORS.values()),
    )
}  # fmt: skip
_ENGINES = ("gaussian", "bosonic", "fock", "tf", FastGaussian.short_name)
_DISPENSABLE = ("callback", "random_state")
"""Parameters without which a model still opens, with a warning."""

_MEMORY: dict[str, tuple[type, dict[str, str]]] = {
    "iterate": (Iterate, {"theta": "theta", "average": "average"}),
    "standardisation": (
        Standardisation,
        {
            "center": "center",
            "spread": "spread",
            "glitch_distance": "reach",
            "whitening": "whitening",
            "probation": "doubts",
        },
    ),
    "margin_sums": (
        MarginSums,
        {"noise": "noise", "products": "products", "count": "read", "share_inside": "yield"},
    ),
    "component_sizes": (ComponentSizes, {"scatter": "scatter", "gradient_length": "pull"}),
    "reading_sums": (ReadingSums, {"sums": "sums", "counts": "counts", "votes": "votes"}),
    "screening": (
        Screening,
        {"margins": "screened", "precisions": "screening_precision", "shot_noise": "shot_noise"},
    ),
    "component_scores": (ComponentScores, {"components": "components", "scores": "scores"}),
}
"""A file keeps a run's typed parts as one flat `memory`. For each part: its class, and each field's key."""


def save(model: SensorNetwork | SensorModel, path: str | os.PathLike[str]) -> list[str]:
    """Write a network or a model, fitted, half fitted or not at all, as JSON that `load` reads back exactly.

    Returns:
        The names of the parameters that could not be stored, such as a function or a connection.

    Examples:
        >>> X, y, _ = sl.datasets.hyperplane(n_sensors=2, n_samples=100, rng=0)
        >>> svm = sl.SensorSVM(trainer=sl.Tomography(), shots=500, random_state=0).fit(X, y)
        >>> sl.save(svm, "model.json")
        []
    """
    if type(model) not in (SensorNetwork, SensorSVM, SensorPCA):
        raise ValueError(
            f"model must be a SensorNetwork, SensorSVM or SensorPCA, got a {type(model).__name__}"
        )
    missing: list[str] = []
    content = _encode("model", model, missing).model_dump()
    document = {
        "format": "slaen_sf",
        "version": schema.VERSION,
        "sha256": _digest(content),
        "content": content,
    }
    text = json.dumps(document, allow_nan=False)
    limits.enforce(
        "the size of the saved model in bytes", len(text), limits.MAX_FILE_BYTES, "train on fewer samples"
    )
    write_atomically(path, text + "\n")
    return sorted(set(missing))


def load(path: str | os.PathLike[str], **given: Any) -> Any:
    """The network or model that `save` wrote. A damaged, edited or newer file is refused.

    Args:
        given: by name, the parameters that `save` could not store.

    Examples:
        >>> sl.save(sl.SensorNetwork(photons=2, transducer=np.sin), "network.json")
        ['transducer']
        >>> sl.load("network.json", transducer=np.sin).photons
        2.0
    """
    limits.enforce(
        f"the size of {path} in bytes", Path(path).stat().st_size, limits.MAX_FILE_BYTES, "it is no model"
    )
    try:
        raw = json.loads(Path(path).read_bytes())
        if not isinstance(raw, dict) or raw.get("format") != "slaen_sf":
            raise ValueError(f"{path} is not a file that sl.save wrote")
        if isinstance(raw.get("version"), int) and raw["version"] > schema.VERSION:
            raise ValueError(
                f"{path} has format {raw['version']}, from a newer version of slaen_sf: upgrade to open it"
            )
        document = schema.Document.model_validate(raw)
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged, or is not JSON: {error}") from None
    except ValidationError as error:
        first = error.errors()[-1]
        raise ValueError(
            f"{path} is damaged at {'.'.join(map(str, first['loc'][:4]))}: {first['msg']}"
        ) from None
    if document.sha256 != _digest(raw["content"]):
        raise ValueError(f"{path} is damaged, or was edited: its checksum does not match")
    unused = set(given)
    model = _decode("model", document.content, given, unused)
    if unused:
        raise ValueError(f"{path} has no parameter named {', '.join(sorted(unused))}")
    return model


def _digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _encode(name: str, value: Any, missing: list[str]) -> Any:
    value = as_tensor(value).numpy() if is_tensor(value) else value
    value = value.item() if isinstance(value, np.generic) else value
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple) and all(isinstance(item, int | float) for item in value):
        return list(value)
    if isinstance(value, np.ndarray | complex):
        return _encode_array(value)
    if _is_plain_engine(value):
        return schema.Object(type="Engine", params={"name": value.backend_name, **value.backend_options})
    if type(value) not in _STORABLE.values():
        missing.append(name)
        return schema.Missing(type=type(value).__name__)
    if isinstance(value, SensorModel):
        params = value.get_params(deep=False)
    else:
        params = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    stored = schema.Object(
        type=type(value).__name__, params={k: _encode(k, v, missing) for k, v in params.items()}
    )
    if isinstance(value, SensorModel) and (progress := value.get_progress()):
        stored.training = schema.Training(
            runs=[_encode_run(run) for run in progress.runs],
            use=_encode_run(progress.use),
            generator=_with_numbers_as(str, progress.generator),
            trained_on=progress.trained_on,
            logbook=_encode_logbook(progress.logbook),
            attributes={key: _encode(key, item, missing) for key, item in progress.attributes.items()},
        )
    return stored


def _is_plain_engine(value: Any) -> bool:
    return (
        isinstance(value, sf.LocalEngine)
        and value.backend_name in _ENGINES
        and all(isinstance(option, bool | int | float | str) for option in value.backend_options.values())
    )


def _decode(name: str, value: Any, given: dict[str, Any], unused: set[str]) -> Any:
    if name in given:
        unused.discard(name)
        return given[name]
    if isinstance(value, schema.Missing):
        message = (
            f"the {name}, a {value.type}, could not be stored: pass it again, as in sl.load(path, {name}=...)"
        )
        if name not in _DISPENSABLE:
            raise ValueError(message)
        warnings.warn(message, stacklevel=2)
        return None
    if isinstance(value, schema.StoredArray):
        return _decode_number_or_array(value)
    if not isinstance(value, schema.Object):
        return tuple(value) if isinstance(value, list) else value
    params = {key: _decode(key, item, given, unused) for key, item in value.params.items()}
    if value.type == "Engine" and (backend := params.pop("name")) in _ENGINES:
        return sf.Engine(
            FastGaussian() if backend == FastGaussian.short_name else backend, backend_options=params
        )
    if value.type not in _STORABLE:
        raise ValueError(f"the file holds a {value.type}, which this version of slaen_sf does not have")
    model = _STORABLE[value.type](**params)
    if training := value.training:
        progress = Progress(
            runs=[_decode_run(run) for run in training.runs],
            use=_decode_run(training.use),
            generator=_with_numbers_as(int, training.generator),
            trained_on=training.trained_on,
            logbook=_decode_logbook(training.logbook) if training.logbook else Logbook(),
            attributes={key: _decode(key, item, given, unused) for key, item in training.attributes.items()},
        )
        model.set_progress(progress)
    return model


def _with_numbers_as(kind: type, state: dict[str, Any]) -> dict[str, Any]:
    """A generator's 128-bit numbers would be rounded by most other programs that read JSON."""
    return state | {"state": {key: kind(number) for key, number in state["state"].items()}}


def _encode_array(value: Any) -> schema.StoredArray:
    array = np.asarray(value)
    if array.dtype.kind == "S":
        values = np.strings.decode(array, "latin-1").ravel().tolist()
    elif array.dtype.kind == "f" and not np.isfinite(array).all():
        values = [number if math.isfinite(number) else str(number) for number in array.ravel().tolist()]
    else:
        values = (array if array.dtype.kind in "biufO" else array.astype(str)).ravel().tolist()
    return schema.StoredArray(dtype=array.dtype.str, shape=list(array.shape), values=values)


def _decode_array(stored: schema.StoredArray) -> np.ndarray:
    values = [text.encode("latin-1") for text in stored.values] if "S" in stored.dtype else stored.values
    return np.array(values, dtype=stored.dtype).reshape(stored.shape)


def _decode_number_or_array(stored: schema.StoredArray) -> Any:
    return _decode_array(stored) if stored.shape else _decode_array(stored).item()


def _encode_run(run: ModelRun) -> schema.StoredRun:
    history: dict[str, Any] = {
        name: [getattr(point, name) for point in run.history] for name in ModelCheckpoint._fields
    }
    history |= {name: _encode_array(history[name]) for name in ("cost", "weights", "intercept")}
    memory = {}
    for attribute, (_, keys) in _MEMORY.items():
        part = getattr(run, attribute)
        for field, key in keys.items():
            if part is not None and getattr(part, field) is not None:
                memory[key] = _encode_array(getattr(part, field))
    return schema.StoredRun(
        budget=run.budget,
        shots=run.shots,
        settings=run.settings,
        step=run.step,
        weights=None if run.weights is None else _encode_array(run.weights),
        intercept=run.intercept,
        gains=run.gains,
        memory=memory,
        history=schema.Checkpoints(**history),
    )


def _decode_run(stored: schema.StoredRun) -> ModelRun:
    columns = [
        _decode_array(column) if isinstance(column, schema.StoredArray) else column
        for _, column in stored.history
    ]
    run = ModelRun(
        budget=stored.budget,
        shots=stored.shots,
        settings=stored.settings,
        step=stored.step,
        weights=None if stored.weights is None else _decode_array(stored.weights),
        intercept=stored.intercept,
        gains=stored.gains,
        history=[ModelCheckpoint(*point) for point in zip(*columns, strict=True)],
    )
    memory = {key: _decode_number_or_array(array) for key, array in stored.memory.items()}
    for attribute, (kind, keys) in _MEMORY.items():
        if fields := {field: memory[key] for field, key in keys.items() if key in memory}:
            setattr(run, attribute, kind(**fields))
    return run


def _encode_logbook(book: Logbook) -> schema.StoredLogbook:
    return schema.StoredLogbook(
        weights=_encode_array(np.concatenate(book.settings or [np.zeros(0)])),
        rows_per_setting=list(map(len, book.settings)),
        setting_of_reading=[number for number, _, _ in book.readings],
        shots_per_reading=[len(samples) for _, samples, _ in book.readings],
        samples=[sample for _, samples, _ in book.readings for sample in samples.tolist()],
        outcomes=[value for _, _, outcomes in book.readings for value in outcomes.ravel().tolist()],
        tally=_encode_array(book.tally),
    )


def _decode_logbook(stored: schema.StoredLogbook) -> Logbook:
    def pieces(values: Any, sizes: list[int]) -> list[Any]:
        return np.split(np.array(values), np.cumsum(sizes, dtype=int))[:-1]

    numbers, shots = stored.setting_of_reading, stored.shots_per_reading
    sizes = [n * stored.rows_per_setting[number] for n, number in zip(shots, numbers, strict=True)]
    outcomes = [flat.reshape(n, -1) for flat, n in zip(pieces(stored.outcomes, sizes), shots, strict=True)]
    readings = list(zip(numbers, pieces(stored.samples, shots), outcomes, strict=True))
    settings = pieces(_decode_array(stored.weights), stored.rows_per_setting)
    return Logbook(settings, readings, _decode_array(stored.tally))
