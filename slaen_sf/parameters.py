"""Lets scikit-learn reach into networks and trainers, as in `network__photons`, without importing it."""

import copy
import dataclasses
from typing import Any, ClassVar, Self

from slaen_sf.checks import Check
from slaen_sf.display import described


class Parameters:
    """Base of dataclasses whose fields are checked whenever they are set."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _checks: ClassVar[dict[str, Check]] = {}

    def _checked(self, name: str, value: Any) -> Any:
        return self._checks[name](name, value) if name in self._checks else value

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self.__dataclass_fields__ and not hasattr(type(self), name):
            raise ValueError(
                f"{type(self).__name__} has no parameter {name!r}: see {list(self.get_params())}"
            )
        super().__setattr__(name, self._checked(name, value))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def set_params(self, **params: Any) -> Self:
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def replace(self, **params: Any) -> Self:
        """A copy with some parameters changed. A backend or a callback is shared, never copied."""
        return copy.copy(self).set_params(**params)

    def __sklearn_clone__(self) -> Self:
        return self.replace()

    def __repr__(self) -> str:
        changed = (
            f"{field.name}={described(value)}"
            for field in dataclasses.fields(self)
            if repr(value := getattr(self, field.name)) != repr(field.default)
        )
        return f"{type(self).__name__}({', '.join(changed)})"
