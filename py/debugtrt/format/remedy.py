"""What to change so that a fault goes away."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Remedy:
    """Compile options to set, and lowering passes to skip. It prints as code to paste.

    An option's value is JSON data, in which a list stands for a set.
    """

    options: dict[str, Any] = field(default_factory=dict)
    skip_passes: list[str] = field(default_factory=list)

    @classmethod
    def excluding(cls, *ops: str) -> Remedy:
        """Leave `ops` to PyTorch, so that their converters are not used."""
        return cls({"torch_executed_ops": sorted(set(ops))})

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Remedy:
        return cls(data["options"], data["skip_passes"])

    def to_dict(self) -> dict[str, Any]:
        return {"options": dict(self.options), "skip_passes": list(self.skip_passes)}

    def __str__(self) -> str:
        options = ", ".join(f"{k}={_as_code(v)}" for k, v in self.options.items())
        if not self.skip_passes:
            return options
        names = ", ".join(map(repr, self.skip_passes))
        call = f"torch_tensorrt.compile(..., {options})" if options else "..."
        return f"with debugtrt.skip_passes({names}): {call}"


def _as_code(value: Any) -> str:
    if isinstance(value, list):
        return f"{{{', '.join(map(_as_code, value))}}}" if value else "set()"
    return (
        json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
    )
