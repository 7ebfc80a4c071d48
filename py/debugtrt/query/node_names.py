"""Which nodes a name stands for. Tracing numbers nodes afresh, so several can share a name."""

from __future__ import annotations

from ..format.nodes import RecordedNode
from .model import Compile
from .trace import ancestry


class NodeNames:
    def __init__(self, compile_: Compile) -> None:
        self._compile = compile_
        # By name and then by id, the last version that has the name.
        self.bearers: dict[str, dict[int, RecordedNode]] = {}
        for versions in compile_.history:
            for version in versions:
                self.bearers.setdefault(version.name, {})[version.id] = version

    def asked(self, name: str, stage: int | None = None) -> list[RecordedNode]:
        """The nodes called `name`, newest first.

        With `stage`, only the nodes so called after it.
        """
        compile_, found = self._compile, self.bearers.get(name, {})
        if stage is not None:
            at = compile_.stages[stage : stage + 1]
            held = [n for n in found if at and at[0].holds(n) is not None]
            found = {n: found[n] for n in held if compile_.node(n, stage).name == name}
        # A submodule's input has the name of the node outside that it stands for. The
        # `getitem` that unpacks a submodule's result has a name of its own.
        real = {
            n: v
            for n, v in found.items()
            if (other := compile_.across_boundaries(n)) == n
            or (v.op == "call_function" and other not in found)
        }
        ancestors = {older for n in real for older in ancestry(compile_, n)[1:]}
        return [v for n, v in reversed((real or found).items()) if n not in ancestors]

    def in_message(self, name: str) -> list[RecordedNode]:
        """The nodes that `name` can mean in a message, which has names from late in a compile."""
        compile_, found = self._compile, self.asked(name)
        if len(found) < 2:
            return found
        current = [n for n in found if compile_.node(n.id).name == name]
        final = [n for n in current if compile_.stages[-1].holds(n.id) is not None]
        return final or found
