"""What to change so that a fault goes away."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Remedy:
    """Compile options to set, and lowering passes to skip. It prints as code to paste.

    An option's value is JSON data, in which a list stands for a set.
    """

    options: dict[str, Any] = field(default_factory=dict)
    skip_passes: list[str] = field(default_factory=list)
    for_backend: bool = False  # torch.compile takes the options in a dict

    @classmethod
    def excluding(cls, *ops: str) -> Remedy:
        """Leave `ops` to PyTorch, so that their converters are not used."""
        return cls({"torch_executed_ops": sorted(set(ops))})

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Remedy:
        return cls(data["options"], data["skip_passes"], data.get("for_backend", False))

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        options = ", ".join(f"{k}={_as_code(v)}" for k, v in self.options.items())
        if self.for_backend and options:
            items = (f"{_as_code(k)}: {_as_code(v)}" for k, v in self.options.items())
            options = f"options={{{', '.join(items)}}}"
        if not self.skip_passes:
            return options
        names = ", ".join(map(repr, self.skip_passes))
        compile_ = "torch.compile" if self.for_backend else "torch_tensorrt.compile"
        call = f"{compile_}(..., {options})" if options else "..."
        return f"with debugtrt.skip_passes({names}): {call}"


def _as_code(value: Any) -> str:
    if isinstance(value, list):
        return f"{{{', '.join(map(_as_code, value))}}}" if value else "set()"
    if value in ("torch.float16", "torch.bfloat16"):  # JSON has no dtypes
        return str(value)
    return (
        json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)
    )
