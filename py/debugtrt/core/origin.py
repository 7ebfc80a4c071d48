"""The module and the source line that a node came from. None means unknown."""

from __future__ import annotations

import functools
import re

import torch

from .source_lines import SourceLine, lines_in

# Dynamo spells a path as the expression that reached it: L['self']._modules['fc'].
_DYNAMO_ROOT = re.compile(r"[LG]\['\w+'\]")
_DYNAMO_STEP = re.compile(r"""\[(['"])(.*?)\1\]|\[(\d+)\]|\.([^.\[,)]+)|, '(.*?)'\)""")


def module_path(node: torch.fx.Node) -> str | None:
    """The path of the innermost module that ran `node`; "" for the model itself.

    After a graph break, Dynamo's paths start at the frame that it resumes in.
    """
    stack = node.meta.get("nn_module_stack")
    return plain_path(str(stack[next(reversed(stack))][0])) if stack else None


@functools.lru_cache(maxsize=4096)
def plain_path(expression: str) -> str | None:
    root = _DYNAMO_ROOT.search(expression)
    if root is None:
        return None if expression.startswith("_empty_nn_module_stack") else expression
    steps = [root[0][3:-2]] if root[0] not in ("L['self']", "L['fn']") else []
    for found in _DYNAMO_STEP.finditer(expression, root.end()):
        steps += filter(None, found.groups()[1:])
    return ".".join(step for step in steps if step not in ("_modules", "__dict__"))


def source_of(node: torch.fx.Node) -> SourceLine | None:
    """The innermost line outside torch that was running for `node`."""
    lines = lines_in(node.meta.get("stack_trace") or "")
    return lines[-1] if lines else None
