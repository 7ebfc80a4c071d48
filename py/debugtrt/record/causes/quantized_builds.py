"""Why the builder refused a quantized graph, found by having it build one small layer at a time."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch.fx import Graph, GraphModule, Node

from ...format.lists import at_most
from ...format.number_formats import NumberFormat
from ...graphs.frozen import FrozenGraph
from ...graphs.hook_api import Settings, tensorrt_log, value_of
from ...graphs.node_facts import about_node
from ...graphs.quantizers import format_of, is_quantizer
from ...network.hook import build_alone

aten = torch.ops.aten
_EIGHT_BITS = (NumberFormat(8, 4), NumberFormat(8, 0))
_CONVOLUTION, _MATMUL = "convolution", "matmul"
_LISTED = 12


class Unbuildable(NamedTuple):
    nodes: list[Node]
    reason: str
    details: list[tuple[str, str]]


def unbuildable_layers(nodes: Iterable[Node], settings: Settings) -> Unbuildable | None:
    """None if this TensorRT builds each kind of quantized layer that is among `nodes`."""
    layers: defaultdict[tuple[str, NumberFormat], dict[Node, None]] = defaultdict(dict)
    for quantizer in filter(is_quantizer, nodes):
        for user in quantizer.users:
            name = str(user.target)
            if "conv" in name or "linear" in name or "mm" in name or "matmul" in name:
                kind = _CONVOLUTION if "conv" in name else _MATMUL
                layers[kind, format_of(quantizer)][user] = None

    @functools.cache
    def builds(kind: str, form: NumberFormat | None, dtype: torch.dtype) -> bool:
        try:
            with tensorrt_log(quiet=True):
                build_alone(_one_layer(kind, form, dtype), settings)
        except Exception:
            return False
        return True

    for (kind, form), users in layers.items():
        dtype = value_of(next(iter(users))).dtype
        # If the plain layer fails too, the builder is at fault in some other way.
        if (
            form not in _EIGHT_BITS
            or builds(kind, form, dtype)
            or not builds(kind, None, dtype)
        ):
            continue
        working = [
            f"{other_form} {other}s"
            for other in (_CONVOLUTION, _MATMUL)
            for other_form in _EIGHT_BITS
            if builds(other, other_form, dtype)
        ]
        others = [str(other) for other in _EIGHT_BITS if builds(kind, other, dtype)]
        instead = (
            f"quantize them to {others[0]} (mtq.{others[0]}_DEFAULT_CFG), or "
            if others
            else ""
        )
        places = map(about_node, users)
        listed = (
            f"{at} in module {at.module}" if at.module else str(at) for at in places
        )
        return Unbuildable(
            list(users),
            f"this TensorRT builds no {form} {kind}, not even a small one alone, and the engine "
            f"has {len(users)}.",
            [
                *((f"in {form}", text) for text in at_most(listed, _LISTED)),
                ("it builds", ", ".join(working) or "no layer in 8 bits"),
                (
                    "next",
                    f"{instead}switch their quantizers off with mtq.disable_quantizer",
                ),
            ],
        )
    return None


def _one_layer(kind: str, form: NumberFormat | None, dtype: torch.dtype) -> GraphModule:
    shapes = (
        ((1, 32, 8, 8), (32, 32, 3, 3))
        if kind == _CONVOLUTION
        else ((32, 32), (32, 32))
    )
    graph = Graph()
    operands = [graph.placeholder("x"), graph.get_attr("weight")]
    operands[0].meta["val"] = torch.empty(shapes[0], dtype=dtype, device="meta")
    if form is not None:
        rest = (graph.get_attr("amax"), *form, False, False)
        quantize = torch.ops.tensorrt.quantize_op.default
        operands = [graph.call_function(quantize, (each, *rest)) for each in operands]
    if kind == _CONVOLUTION:
        same_size = (None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1)
        result = graph.call_function(aten.convolution.default, (*operands, *same_size))
    else:
        result = graph.call_function(aten.linear.default, tuple(operands))
    result.meta["val"] = torch.empty(shapes[0], dtype=dtype, device="meta")
    graph.output((result,))
    stored = {"weight": torch.ones(shapes[1], dtype=dtype), "amax": torch.ones(())}
    return FrozenGraph(graph, stored).module()
