"""What Verify says: plain data for the recording, and the text of its error."""

from __future__ import annotations

import math
from typing import Any

from ..._hook_api import GraphHookError, GraphHookInfo
from ...format.findings import facts_of
from ...format.from_core import code_row, layout
from .comparison import Difference
from .steps import Step

Finding = dict[str, Any]
FAULTS = ("mismatch", "alias", "engine_mismatch")


class VerificationError(GraphHookError):
    """A stage changed what the model computes. `finding` holds the facts as plain data."""

    def __init__(self, message: str, finding: Finding | None = None) -> None:
        super().__init__(message)
        self.finding = finding or {}


def title(info: GraphHookInfo) -> str:
    return f"Stage {info.index} ({info.phase} {info.name})"


def finding(kind: str, info: GraphHookInfo, message: str, **more: Any) -> Finding:
    return {
        "kind": kind,
        "message": message,
        "stage": info.name,
        "index": info.index,
        "phase": str(info.phase),
        "graph_path": info.graph_path,
        **more,
    }


def not_checked(info: GraphHookInfo, reason: str) -> Finding:
    return finding("not_checked", info, f"{title(info)} was not checked: {reason}")


def about_node(step: Step, fallback: Step | None = None) -> Finding:
    """A node that a pass made may have no origin; the one that it replaced has."""
    known = step if step.source or fallback is None else fallback
    return {
        "node": step.name,
        "op": step.op,
        "source": str(known.source) if known.source else None,
        "module": known.module,
        "code": code_row(known.source, known.module),
    }


def about_error(found: Difference) -> Finding:
    """JSON has no infinity, so an error that is not finite is None."""
    errors = {"absolute_error": found.absolute, "relative_error": found.relative}
    finite = {
        key: e if e is None or math.isfinite(e) else None for key, e in errors.items()
    }
    return {**finite, "rtol": found.rtol, "atol": found.atol}


def place(facts: Finding) -> str:
    return f"{facts['node']} ({facts['source'] or 'source unknown'})"


def error_for(found: Finding) -> VerificationError:
    rows = [("your code", found.get("code")), *facts_of(found)]
    return VerificationError(layout(found["message"], rows), found)
