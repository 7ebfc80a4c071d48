"""Which of an op's arguments may be the user's data.

Tracing works out all Python arithmetic, and writes only the results into the graph, where `gain +
1` looks like any number in the code. So if a model is given a number or a string, every argument is
treated as an input's value, except those that describe the op's layout.
"""

from __future__ import annotations

import operator
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from ..format.from_core import SLOT
from ..format.python_values import without_python_values
from ..graphs.hook_api import describe, origin, value_of, without_tensor_literals
from .attempts import TraceAttempt, current_attempt
from .titles import function_of

# The parameters of torch's own ops that hold no private data. They hold axes and sizes, which the
# recorded shapes show anyway, or one of a few words that torch defines.
_LAYOUT = frozenset(
    """
    dim dims dim0 dim1 dim2 dimension start_dim end_dim axis
    size sizes shape normalized_shape output_size split_size split_sizes chunks repeats k length
    kernel_size stride padding output_padding dilation pad groups num_groups N C HxW group
    approximate rounding_mode mode reduce indexing side equation
    """.split()  # noqa: SIM905
)
# Dynamo's graphs call functions and methods that have no schema. These take only axes and sizes.
_RESHAPING = frozenset(
    "view reshape expand repeat permute transpose squeeze unsqueeze flatten unflatten".split()  # noqa: SIM905
)
_PLAIN = (int, float, complex, str, bytes)
# Argument types that give Dynamo no number or string, or that are part of the model.
_NO_DATA = (
    *(bool, type(None), torch.Tensor, np.ndarray, torch.dtype, torch.device),
    *(torch.nn.Module, type, types.ModuleType, types.FunctionType, types.MethodType),
)


def takes_plain_values(gm: GraphModule) -> bool:
    """Whether the model behind a compile's input graph was given a number or a string."""
    if hasattr(gm, "compile_subgraph_reason"):  # Dynamo leaves no placeholder for one
        attempt = current_attempt()
        return attempt is None or not all(
            isinstance(leaf, _NO_DATA) for leaf in tree_leaves(_arguments_of(attempt))
        )
    values = map(value_of, gm.graph.find_nodes(op="placeholder"))
    return any(isinstance(v, _PLAIN) and not isinstance(v, bool) for v in values)


def _arguments_of(attempt: TraceAttempt) -> list[Any]:
    """The traced function's arguments. After a graph break, its closure may hold some too."""
    is_resumed = function_of(attempt)[2]
    others = {"self", *(() if is_resumed else attempt.code.co_freevars)}
    return [value for name, value in attempt.variables.items() if name not in others]


def arguments_of(node: Node) -> Iterator[tuple[int | str, Any, bool]]:
    """Each position or keyword, its value, and whether that only says how the op is laid out."""
    is_torchs = node.op == "call_method" or _is_torchs(node.target)
    schema = getattr(node.target, "_schema", None)
    names: Sequence[str] = [given.name for given in schema.arguments] if schema else ()
    reshapes = getattr(node.target, "__name__", node.target) in _RESHAPING
    for place, value in enumerate(node.args):
        is_layout = reshapes or (place < len(names) and names[place] in _LAYOUT)
        yield place, value, (is_torchs and is_layout) or _unpacks(node)
    kwargs: Mapping[str, Any] = node.kwargs
    for key, value in kwargs.items():
        yield key, value, is_torchs and key in _LAYOUT


def _is_torchs(target: Any) -> bool:
    name = origin.op_name(target)
    if name.startswith("torch.ops."):
        return name.startswith(("torch.ops.aten.", "torch.ops.prims."))
    return name.startswith("torch.")


def _unpacks(node: Node) -> bool:
    """Whether it picks one of another node's results. Under Dynamo, it may index a tensor."""
    first = node.args[0] if node.target is operator.getitem else None
    return isinstance(first, Node) and not isinstance(value_of(first), torch.Tensor)


def public_arguments(node: Node) -> str:
    """The node's arguments as recorded, with a type in place of each one that may be data."""
    texts = []
    for key, value, is_layout in arguments_of(node):
        text = without_tensor_literals(node, describe(value, node=lambda _: SLOT))
        text = text if is_layout else without_python_values(text)
        texts.append(text if isinstance(key, int) else f"{key}={text}")
    return ", ".join(texts)
