"""The building blocks of results: a quality flag, and a value for each side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

SIDES = {"left": 1, "right": 2}


@dataclass(frozen=True)
class Flag:
    """A reason to check a result. Create one with `FlagCatalog.create_flag`."""

    code: str
    message: str
    """Rendered from `code` and `parameters`, for display only."""
    parameters: dict[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class FlagCatalog:
    templates: Mapping[str, str | Mapping[str, str]]
    """By flag code: a `str.format` template, or one for each value of the parameter `cause`."""

    def create_flag(self, code: str, **parameters: Any) -> Flag:
        """`parameters` are JSON or NumPy scalars."""
        values = {name: value.item() if isinstance(value, np.generic) else value for name, value in parameters.items()}
        template = self.templates[code]
        template = template if isinstance(template, str) else template[values["cause"]]
        return Flag(code, template.format(**values), values)


class NotReportableError(Exception):
    """A value cannot be measured or trusted. The message is the reason."""


@dataclass(frozen=True)
class SideValues:
    """`reason` says why a value is None."""

    left: float | None = None
    right: float | None = None
    reason: str | None = None

    @classmethod
    def from_function(cls, measure: Callable[[str], float]) -> Self:
        """`measure` takes a side, and may raise `NotReportableError`."""
        values: dict[str, float | NotReportableError] = {}
        for side in SIDES:
            try:
                values[side] = measure(side)
            except NotReportableError as reason:
                values[side] = reason
        return cls.from_values(values)

    @classmethod
    def from_values(cls, values: dict[str, float | NotReportableError]) -> Self:
        reasons = {side: str(value) for side, value in values.items() if isinstance(value, NotReportableError)}
        has_same_reason = len(reasons) == len(SIDES) and len(set(reasons.values())) == 1
        reason = (
            reasons["left"]
            if has_same_reason
            else " ".join(f"{side.title()}: {text}" for side, text in reasons.items())
        )
        left, right = (
            None if isinstance(value, NotReportableError) else float(value) for value in map(values.__getitem__, SIDES)
        )
        return cls(left, right, reason or None)
