"""The graph hook."""

from __future__ import annotations

from numbers import Real

from torch.fx import GraphModule

from ..._hook_api import GraphHookInfo, Phase, first_line
from .comparison import Tolerance
from .findings import (
    FAULTS,
    Finding,
    VerificationError,
    error_for,
    finding,
    not_checked,
)
from .follower import Follower


class Verify:
    """A graph hook that finds the stage which changed what the model computes.

    ::

        torch_tensorrt.compile(model, inputs=[x], graph_hooks=[debugtrt.Verify()])

    It runs each changed graph on the example inputs and, on a GPU, each engine. The first
    whose results differ raises `VerificationError`.

    Args:
        rtol: The relative tolerance for floats. By default it follows the dtype.
        atol: The absolute one. By default it follows the dtype and the tensor's scale.
        collect: Raise nothing, and go on to find every difference.

    Attributes:
        findings: What it has found in all its compiles, and what it could not check.
    """

    def __init__(
        self,
        *,
        rtol: float | None = None,
        atol: float | None = None,
        collect: bool = False,
    ) -> None:
        for name, value in (("rtol", rtol), ("atol", atol)):
            if value is not None and not (isinstance(value, Real) and value >= 0):
                raise ValueError(f"{name} is {value!r}. Give a number, 0 or more.")
        self.findings: list[Finding] = []
        self._tolerance = Tolerance(rtol, atol)
        self._collect = collect
        self._followers: dict[int, Follower] = {}

    def before_stage(self, gm: GraphModule, info: GraphHookInfo) -> None:
        if info.compile_id in self._followers:
            self._followers[info.compile_id].before_stage(gm, info)

    def __call__(self, gm: GraphModule, info: GraphHookInfo) -> None:
        if info.phase is Phase.INPUT and info.error is None:
            self._followers[info.compile_id] = Follower(gm, self._tolerance)
        if info.error is not None or info.phase is Phase.COMPILED:
            follower = self._followers.pop(info.compile_id, None)
        else:
            follower = self._followers.get(info.compile_id)
        if info.error is not None:
            return
        if follower is None:
            if info.changed:
                self._note(
                    not_checked(info, "there is nothing to compare it with."), info
                )
            return
        try:
            for found in follower.after_stage(gm, info):
                self._note(found, info)
        except VerificationError:
            raise
        except Exception as error:  # such as memory running out; the compile can go on
            self._followers.pop(info.compile_id, None)
            reason = f"Verify gave up on this compile after {first_line(error)}"
            self._note(not_checked(info, reason), info)
            return
        if info.phase is Phase.COMPILED:
            self._note(_summary(follower, info), info)

    def _note(self, found: Finding, info: GraphHookInfo) -> None:
        self.findings.append(found)
        info.findings.append(found)
        if found["kind"] in FAULTS and not self._collect:
            raise error_for(found)


def _summary(follower: Follower, info: GraphHookInfo) -> Finding:
    graphs, engines = follower.graphs_passed, follower.engines_passed
    faults = sum(found.get("kind") in FAULTS for found in info.findings)
    message = (
        f"Verify: {graphs} changed graph(s) and {engines} engine(s) gave the expected "
        f"values; {faults} fault(s) found."
    )
    return finding(
        "summary", info, message, graphs=graphs, engines=engines, faults=faults
    )
