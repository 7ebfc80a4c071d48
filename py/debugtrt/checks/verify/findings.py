"""What Verify says: plain data for the recording, and the text of its error."""

from __future__ import annotations

import math

from torch.fx import Node

from ...format import findings
from ...format.findings import FindingDict as Finding
from ...format.findings import about_remedy, facts_of
from ...format.from_core import layout
from ...format.remedy import Remedy
from ...graphs.hook_api import GraphHookError, GraphHookInfo
from ...graphs.remedies import excluding
from .comparison import Difference


class VerificationError(GraphHookError):
    """The compile changed what the model computes. `finding` holds the facts as plain data."""

    def __init__(self, message: str, finding: Finding | None = None) -> None:
        super().__init__(message)
        self.finding: Finding = finding or {}


def title(info: GraphHookInfo) -> str:
    return f"Stage {info.index} ({info.phase} {info.name})"


def finding(kind: str, info: GraphHookInfo, message: str, *more: Finding) -> Finding:
    found: Finding = {
        "kind": kind,
        "message": message,
        "stage": info.name,
        "index": info.index,
        "phase": str(info.phase),
        "graph_path": info.graph_path,
    }
    for facts in more:
        found.update(facts)
    return found


def is_fault(found: Finding) -> bool:
    return findings.Finding.from_dict(found).level == findings.FAULT


def not_checked(info: GraphHookInfo, reason: str) -> Finding:
    return finding("not_checked", info, f"{title(info)} was not checked: {reason}")


def about_error(found: Difference) -> Finding:
    def finite(error: float | None) -> float | None:  # JSON has no infinity
        return error if error is None or math.isfinite(error) else None

    return {
        "absolute_error": finite(found.absolute),
        "relative_error": finite(found.relative),
        "rtol": found.rtol,
        "atol": found.atol,
    }


def about_excluding(node: Node, info: GraphHookInfo) -> Finding:
    """The workaround for a node that goes wrong in TensorRT."""
    return about_remedy(excluding([node], info.settings))


def about_skipping(info: GraphHookInfo) -> Finding:
    """The workaround for a faulty stage. Only a pass can be done without."""
    return about_remedy(Remedy(skip_passes=[info.name]) if info.is_pass else None)


def error_for(found: Finding) -> VerificationError:
    rows = [("your code", found.get("code")), *facts_of(found)]
    return VerificationError(layout(found["message"], rows), found)
