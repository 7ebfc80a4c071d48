"""In which precision the multiply-adds run, and which quantized layers run wider."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from ...format.from_core import percent
from ...format.nodes import RecordedNode
from ...format.number_formats import BITS, QUANTIZE_OPS, NumberFormat
from ..model import Compile
from ..overview.graphs import CompiledGraph, place_of
from ..trace import short_op
from .engines import RecordedEngine

IN_PYTORCH, UNKNOWN = "in PyTorch", "unknown"
# TensorRT moves quantization through these ops, since they only rearrange values.
_MOVES = re.compile(
    r"\.(_?view|reshape|_reshape_copy|permute|transpose|t|(un)?squeeze|expand|clone)\."
)
_LOOKS_BACK = 8


def precision_of_work(engines: Sequence[RecordedEngine]) -> dict[str, Any] | None:
    """The share of the multiply-adds in each precision, or None if no precision is known."""
    runs_in: dict[tuple[int, int | None], str] = {}
    for engine in engines:
        for row in engine.kernels.rows:
            for part in engine.parts(row) if row.multiplies and row.precision else ():
                key = engine.compile.number, part.id
                runs_in[key] = max(
                    runs_in.get(key, ""),
                    row.precision or "",
                    key=lambda p: BITS.get(p, 0),
                )
    counts: Counter[str] = Counter()
    wider: list[dict[str, Any]] = []
    for compile_ in {e.compile.number: e.compile for e in engines}.values():
        graph = CompiledGraph(compile_, None)
        left = {item["node"] for item in graph.fallbacks}
        for node in graph.ops if compile_.status == "compiled" else ():
            if node.id in (compile_.work or {}):
                known = runs_in.get((compile_.number, node.id), UNKNOWN)
                precision = IN_PYTORCH if node.name in left else known
                counts[precision] += graph.work_of(node.name)
                wider += _if_wider(compile_, node, precision, graph.lowering[-1].index)
    if not counts.keys() - {UNKNOWN, IN_PYTORCH} and not wider:
        return None
    total = sum(counts.values())
    shares = {name: percent(count, total) for name, count in counts.most_common()}
    return {"multiply_adds": total, "shares": shares, "run_wider": wider}


def _if_wider(
    compile_: Compile, node: RecordedNode, precision: str, stage: int
) -> Iterator[dict[str, Any]]:
    if precision == UNKNOWN or "attention" in node.target:
        return
    # The first argument of addmm, addbmm and addmv is the addend, and not a factor.
    skipped = bool(re.search(r"add(b?mm|mv)", node.target))
    operands = [
        compile_.node(used, stage) for used in node.inputs[skipped : skipped + 2]
    ]
    formats = [_quantized_to(compile_, operand, stage) for operand in operands]
    asked = min(filter(None, formats), key=lambda name: BITS.get(name, 8), default=None)
    if asked is None or BITS.get(precision, 64) <= BITS.get(asked, 8):
        return
    has_weight = "conv" in node.target or "linear" in node.target
    roles = ("input", "weight") if has_weight else ("first operand", "second operand")
    plain = [role for role, name in zip(roles, formats, strict=False) if name is None]
    reason = None
    if precision == IN_PYTORCH:
        reason = "it is left to PyTorch"
    elif plain:
        reason = f"its {plain[0]} is not quantized"
    elif len(set(formats)) > 1:
        reason = f"its {roles[0]} is {formats[0]}, and its {roles[1]} {formats[1]}"
    yield {
        "compile": compile_.number,
        "id": node.id,
        "node": node.name,
        "op": short_op(node),
        **place_of(node),
        "quantized_to": asked,
        "precision": precision,
        "reason": reason,
        "operands": [operand.value for operand in operands],
    }


def _quantized_to(compile_: Compile, node: RecordedNode, stage: int) -> str | None:
    for _ in range(_LOOKS_BACK):
        if not (node.inputs and _MOVES.search(node.target)):
            break
        node = compile_.node(node.inputs[0], stage)
    known = QUANTIZE_OPS.get(node.target.removeprefix("torch.ops."))
    counts = node.args.split(", ")[known[1] : known[1] + 2] if known else []
    if len(counts) != 2 or not all(
        re.fullmatch(r"[0-9]{1,2}", count) for count in counts
    ):
        return None
    return str(NumberFormat(*map(int, counts)))
