"""What Verify says: plain data for the recording, and the text of its error."""

from __future__ import annotations

import math
from typing import Any

from ...format.findings import Facts, Finding, Place
from ...format.from_core import layout
from ...format.remedy import Remedy
from ...graphs.hook_api import GraphHookError, GraphHookInfo
from ...graphs.node_facts import about_stage
from .comparison import Difference


class VerificationError(GraphHookError):
    """The compile changed what the model computes. `finding` holds the facts as plain data."""

    def __init__(self, message: str, finding: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.finding = finding or {}


def title(info: GraphHookInfo) -> str:
    return f"Stage {info.index} ({info.phase} {info.name})"


def finding(
    kind: str,
    info: GraphHookInfo,
    message: str,
    *facts: Facts,
    at: Place | None = None,
    remedy: Remedy | None = None,
    level: str = "",
) -> Finding:
    """Make a finding about the stage `info`. `at` may narrow it down to a node."""
    merged = {key: value for some in facts for key, value in some.items()}
    return Finding(
        kind, message, level, about_stage(info) | (at or Place()), remedy, merged
    )


def not_checked(info: GraphHookInfo, reason: str) -> Finding:
    return finding("not_checked", info, f"{title(info)} was not checked: {reason}")


def about_error(found: Difference) -> Facts:
    def finite(error: float | None) -> float | None:  # JSON has no infinity
        return error if error is None or math.isfinite(error) else None

    facts: Facts = {
        "absolute_error": finite(found.absolute),
        "relative_error": finite(found.relative),
        "rtol": found.rtol,
        "atol": found.atol,
    }
    return {**facts, "difference": found.public} if found.public else facts


def skipping(info: GraphHookInfo) -> Remedy | None:
    """The workaround of skipping a faulty stage, or None if the stage is not a pass."""
    return Remedy(skip_passes=[info.name]) if info.is_pass else None


def error_for(found: Finding) -> VerificationError:
    return VerificationError(layout(found.message, found.rows), found.for_users())
