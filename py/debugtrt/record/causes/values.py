"""Follow a bad value back from the node that tripped over it to what made it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch.fx import Node

from ...graphs.analysis import is_item, tensors_in
from ...graphs.code_places import place_of_function
from ...graphs.forms import form_problem, form_text
from ...graphs.hook_api import brief, is_itensor, tensorrt_log, tensorrt_type, value_of

MAX_RANK = 8  # of a tensor in TensorRT
_KEEP_THE_SHAPE = {"ACTIVATION", "CAST", "IDENTITY", "UNARY"}  # types of layers
_INDICES = {torch.int32, torch.int64}
# How torch, NumPy and TensorRT's log spell each dtype.
_SPELLINGS = {
    torch.float64: "float64|double",
    torch.float32: "float32|float",
    torch.float16: "float16|half",
    torch.bfloat16: "bfloat16|bf16",
    torch.int64: "int64|long",
    torch.int32: "int32|int",
}


# The parts of a message that are not complaints: the dtypes that would be accepted, and positions.
_ASIDES = re.compile(
    r"must have type [^.]*|following scalar types: [\w, ]*"
    r"|\b(?:axis|index|rank|dim|dimension|input|output|profile|code) 0\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class BadValue:
    node: Node  # the node that made the value
    what: str  # what is wrong with it, as the start of a reason
    converter: str | None = None  # file.py:LINE, if a converter is at fault
    by_pass: str | None = None
    next_step: str | None = None


def complaint_in(text: str) -> str:
    return _ASIDES.sub("", text)


def mentions(text: str, dtype: torch.dtype) -> bool:
    names = _SPELLINGS.get(dtype, str(dtype).removeprefix("torch."))
    return re.search(rf"\b({names})\b", text, re.IGNORECASE) is not None


def from_a_converter(
    victim: Node, converted: Mapping[Node, Any], text: str, truncate_double: bool
) -> BadValue | None:
    """An input that a converter gave the wrong dtype or shape, which `text` complains of."""

    def first_wrong(node: Node) -> tuple[Node, str] | None:
        for used in node.all_input_nodes:
            if used.op == "call_function" and used in converted:
                form = _wrong_form(used, converted[used].result, text, truncate_double)
                if form is not None:
                    return used, form
        return None

    found = None
    with tensorrt_log(quiet=True):  # asking a broken network for shapes logs errors
        while earlier := first_wrong(found[0] if found else victim):
            found = earlier
    if found is None:
        return None
    node, form = found
    maker = node.all_input_nodes[0] if is_item(node) else node
    what = f"its converter gave {form} where the graph has {brief(value_of(node))}."
    return BadValue(
        maker, what, converter=place_of_function(converted[maker].converter)
    )


def _wrong_form(
    node: Node, result: Any, text: str, truncate_double: bool
) -> str | None:
    expected = value_of(node)
    if is_itensor(result):
        shape, name = tensorrt_type(result)
    elif isinstance(result, (np.ndarray, torch.Tensor)):
        shape, name = tuple(result.shape), str(result.dtype)
    else:
        return None
    dtype = getattr(torch, name.removeprefix("torch."), None)
    if shape is None or dtype is None or not isinstance(expected, torch.Tensor):
        return None
    if form_problem(expected, shape, expected.dtype, truncate_double):
        complained = re.search(r"dimension|shape|broadcast|rank", text, re.IGNORECASE)
        return form_text(shape, dtype) if complained else None
    if dtype is not expected.dtype and {dtype, expected.dtype} == _INDICES:
        # Either dtype works for indices, unless one layer is given both.
        clash = all(re.search(f"int{bits}", text, re.IGNORECASE) for bits in (32, 64))
        return form_text(shape, dtype) if clash else None
    wrong_dtype = form_problem(expected, shape, dtype, truncate_double)
    return form_text(shape, dtype) if wrong_dtype and mentions(text, dtype) else None


def without_a_shape(
    victim: Node, converted: Mapping[Node, Any], net: Any, asked: Sequence[object]
) -> BadValue | None:
    """The input for which TensorRT had no shape, of the tensors that were `asked` for one.

    TensorRT works a shape out when it is first asked, and may fail only that first time.
    """

    def inputs_of(node: Node) -> list[Node]:
        used = node.all_input_nodes
        return [n for n in used if n.op == "call_function" and n in converted]

    def is_shapeless(node: Node) -> bool:
        result = converted[node].result
        return is_itensor(result) and tensorrt_type(result)[0] is None

    def only_passes_it_on(node: Node) -> bool:
        kinds = {net.get_layer(index).type.name for index in converted[node].layers}
        return len(node.all_input_nodes) == 1 and kinds <= _KEEP_THE_SHAPE

    maker = victim
    with tensorrt_log(quiet=True):
        found = [n for n in inputs_of(victim) if is_shapeless(n)]
        if not found and len(asked) == 1:
            found = [n for n in inputs_of(victim) if converted[n].result is asked[0]]
        while found:
            maker = found[0]
            found = [
                n
                for n in inputs_of(maker)
                if is_shapeless(n) or only_passes_it_on(maker)
            ]
    if maker is victim:
        return None
    what = "TensorRT can't work out the shape of its converter's result."
    place = place_of_function(converted[maker].converter)
    return BadValue(maker, what, converter=place)


def refused_dtype(victim: Node, text: str) -> torch.dtype | None:
    """An unusual dtype of the node's, if `text` complains of it."""
    unusual = (
        t.dtype for t in _tensors_at(victim) if t.dtype not in (*_SPELLINGS, torch.bool)
    )
    return next((dtype for dtype in unusual if mentions(text, dtype)), None)


def at_the_output(victim: Node, text: str) -> BadValue | None:
    """A result that is no tensor and no integer, if `text` finds an output's dtype missing."""
    if victim.op != "output" or "output dtypes" not in text:
        return None
    for node in victim.all_input_nodes:
        value = value_of(node)
        if isinstance(value, (torch.SymFloat, torch.SymBool)):
            kind = "float" if isinstance(value, torch.SymFloat) else "bool"
            what = (
                f"its value is a Python {kind}, which can't be an output of an engine."
            )
            return BadValue(node, what)
    return None


def from_a_pass(
    victim: Node, made_by: Mapping[Node, str], text: str
) -> BadValue | None:
    """A cast that a pass put before the node, to a dtype that `text` complains of."""
    casts = []
    for used in victim.all_input_nodes:
        arguments = (*used.args, *used.kwargs.values())
        dtype = next((a for a in arguments if isinstance(a, torch.dtype)), None)
        if used in made_by and used.all_input_nodes and dtype and mentions(text, dtype):
            was = getattr(value_of(used.all_input_nodes[0]), "dtype", None)
            if was is not None and was is not dtype:
                casts.append(
                    (was.is_floating_point == dtype.is_floating_point, used, was, dtype)
                )
    if not casts:
        return None
    # If there are several casts, prefer one that converts between floats and integers.
    _, cast, was, dtype = min(casts, key=lambda found: found[0])
    what = f"the pass {made_by[cast]} cast {cast.all_input_nodes[0].name} from {was} to {dtype}."
    return BadValue(cast, what.replace("torch.", ""), by_pass=made_by[cast])


def from_data(
    victim: Node, everything: Mapping[str, Node], text: str
) -> BadValue | None:
    """A size of the node's that depends on data and may be 0, if `text` complains of a 0."""
    if not re.search(r"\bzero\b|\bempty\b|(?<![\w.\[(-])0(?![\w.\])])|\b0-", text):
        return None
    for node in (victim, *victim.all_input_nodes):
        for size in _sizes(node):
            env, expression = cast(Any, size.node.shape_env), size.node.expr
            if env.bound_sympy(expression).lower > 0:
                continue
            for maker in everything.values():
                made = maker.meta.get("unbacked_bindings") or {}
                if maker is not victim and expression.free_symbols & made.keys():
                    what = (
                        f"it gives the size {size}, which depends on data and may be 0."
                    )
                    step = "if it is never 0, say so after this line with torch._check(size >= 1)"
                    return BadValue(maker, what, next_step=step)
    return None


def _sizes(node: Node) -> Iterator[torch.SymInt]:
    value = value_of(node)
    sizes = (size for tensor in tensors_in(value) for size in tensor.shape)
    return (size for size in (value, *sizes) if isinstance(size, torch.SymInt))


def has_dtype(node: Node, dtype: torch.dtype) -> bool:
    """Whether any of the node's inputs or results has this dtype."""
    return any(tensor.dtype is dtype for tensor in _tensors_at(node))


def _tensors_at(node: Node) -> Iterable[torch.Tensor]:
    return tensors_in([value_of(each) for each in (node, *node.all_input_nodes)])


def rank_of(node: Node) -> int:
    """The most dimensions among its inputs and results."""
    return max((tensor.dim() for tensor in _tensors_at(node)), default=0)
