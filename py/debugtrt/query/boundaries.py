"""Tie each `getitem` that unpacks a submodule's results to the node that computes that result.

The partitioner makes these nodes without any metadata, so only their index says what they are.
"""

from __future__ import annotations

from collections.abc import Iterable

from ..format.records import LinkRow
from .model import Compile, RecordedStage

GETITEM = "_operator.getitem"


def tie_results(
    compile_: Compile, stage: RecordedStage, getitems: Iterable[int]
) -> None:
    """Tie each of `getitems` to its result. `stage` is the latest, and has just written them."""
    for number in getitems:
        if (result := _result_for(compile_, stage, number)) is None:
            continue
        versions, maker = compile_.history[number], compile_.node(result)
        node = versions[-1]._replace(value=versions[-1].value or maker.value)
        if node.source is None and node.module is None:
            node = node._replace(
                module=maker.module, source=maker.source, stack=maker.stack
            )
        versions[-1] = node
        # Link them only if the result is older, since a parent must be older than its child.
        if compile_.history[result][0].stage < versions[0].stage:
            compile_.links.setdefault(number, LinkRow(number, "boundary", [result]))


def _result_for(compile_: Compile, stage: RecordedStage, number: int) -> int | None:
    node = compile_.node(number)
    index = node.args.rpartition(" ")[2]
    call = compile_.node(node.inputs[0]) if len(node.inputs) == 1 else None
    if call is None or call.op != "call_module" or not index.isdecimal():
        return None
    ranges = stage.graphs.get(
        stage.graph_called_by(call, stage.graph_path) or call.target
    )
    output = compile_.node(sum(ranges[-2:]) - 1) if ranges else None
    if output is None or output.op != "output" or int(index) >= len(output.inputs):
        return None
    return output.inputs[int(index)]
