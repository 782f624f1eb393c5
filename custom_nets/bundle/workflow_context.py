"""The MONAI workflow call that is running a config.

MONAI tells a config neither its directory nor its overrides, so `get_current_call` alone reads them from the stack.
"""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monai.bundle import ConfigWorkflow, scripts


@dataclass(frozen=True)
class WorkflowCall:
    workflow: ConfigWorkflow
    explicit_keys: set[str] | None
    """The keys passed as arguments, or None if they cannot be determined."""
    is_run: bool
    """Whether the caller is `monai.bundle.run`. Only then may the weights check be skipped."""


def get_current_call() -> WorkflowCall:
    frames = [entry.frame for entry in inspect.stack(0)]
    workflows = [instance for frame in frames if isinstance(instance := frame.f_locals.get("self"), ConfigWorkflow)]
    if not workflows:
        raise RuntimeError("This step runs only inside a MONAI workflow, such as `python -m monai.bundle run`.")
    argument_names = [
        set(frame.f_locals["_args"]) for frame in frames if frame.f_code is scripts.create_workflow.__code__
    ]
    is_run = any(frame.f_code is inspect.unwrap(scripts.run).__code__ for frame in frames)
    return WorkflowCall(workflows[0], argument_names[0] if argument_names else None, is_run)


@dataclass(frozen=True)
class Invocation:
    """The effective config, which `initialize` stores under `invocation` for the steps that save or rebuild it."""

    config: dict[str, Any]
    config_directory: Path

    @staticmethod
    def require(invocation: Invocation | None) -> Invocation:
        if invocation is None:
            raise RuntimeError("The config's `initialize` step has not run. Use `python -m monai.bundle run`.")
        return invocation
