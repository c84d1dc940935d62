"""The two libraries that may be absent, and what to tell a user who needs one."""

import importlib
import sys
from typing import Any

_NEWEST_WITH_BUILDS = (3, 14)
"""Neither TensorFlow nor h5py can be installed on a later Python."""


def tensorflow() -> Any:
    """The `tensorflow` module, which is imported on first use, as that takes seconds."""
    return _imported(
        "tensorflow",
        "this needs TensorFlow",
        "To train a circuit by gradient without it, use `Circuit.vjp` and `minimize(..., jac=True)`",
    )


def h5py() -> Any:
    """The `h5py` module."""
    return _imported(
        "h5py",
        "HDF5 and MATLAB v7.3 files need h5py",
        "Or save the data as .npz, as .csv, or by MATLAB's `save -v7`",
    )


def _imported(name: str, need: str, alternative: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:  # it is there, but broken
            raise
    newest = "Python {}.{}".format(*_NEWEST_WITH_BUILDS)
    if sys.version_info[:2] > _NEWEST_WITH_BUILDS:
        remedy = f"which has no build for this Python: use {newest}, and `pip install {name}` there"
    else:
        remedy = f"which runs on {newest}: run `pip install {name}`"
    raise ModuleNotFoundError(f"{need}, {remedy}. {alternative}", name=name)
