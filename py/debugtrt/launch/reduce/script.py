"""A candidate as a script that needs only torch and Torch-TensorRT."""

from __future__ import annotations

import functools
import keyword
import operator
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node

from ...checks.verify.signature import NoInput, hint
from ...format.findings import Finding
from ...graphs.analysis import is_item
from .literals import (
    TensorOutline,
    Unwritable,
    as_tuple,
    comment,
    function,
    keywords,
    literal,
    made_up,
)
from .model import Candidate, FlatProgram, maker, readers, shortcut
from .outcome import is_wrong_result, public_message, step_of
from .output import TENSORS
from .stand_ins import rounded, roundest, without_messages

_RESERVED = (
    "torch",
    "aten",
    "device",
    "self",
    "copy",
    "operator",
    "math",
    "saved",
    "forward",
)


@dataclass(frozen=True)
class Script:
    text: str
    tensors: Mapping[str, torch.Tensor]  # the user's own values, which it loads
    options: Mapping[str, Any]
    own: Sequence[
        str
    ] = ()  # the ops and values that have the model's numbers or strings
    imports: Sequence[str] = ()


def write_script(
    model: FlatProgram,
    candidate: Candidate,
    options: Mapping[str, Any],
    imports: Sequence[str],
    failure: Finding,
) -> Script:
    """The script defines `program`, and compiles it only when it is run as `__main__`."""
    options = _without_paths(options)
    writer = _Writer(model, candidate)
    forward = writer.forward()
    if not writer.inputs:  # the compiler refuses a model with none
        writer.inputs["unused"] = ("torch.zeros(1)", "None")
    lines = [*writer.functions, "class Repro(torch.nn.Module):"]
    if writer.constants:
        lines += ["    def __init__(self):", "        super().__init__()"]
        lines += [*_indented(writer.constants, 2), ""]
    lines += [
        f"    def forward(self, {', '.join(writer.inputs)}):",
        *_indented(forward, 2),
    ]
    lines += [
        "",
        "",
        "torch.manual_seed(0)",
        "model = Repro().eval().to(device)",
        "inputs = (",
    ]
    lines += [f"    {value}.to(device)," for value, _ in writer.inputs.values()]
    lines.append(")")
    shapes = [dynamic for _, dynamic in writer.inputs.values()]
    dynamic = any(shape != "None" for shape in shapes)
    lines += [f"shapes = {as_tuple(shapes)}"] if dynamic else []
    lines.append(
        f"program = torch.export.export(model, inputs{', dynamic_shapes=shapes' * dynamic})"
    )
    lines += [
        "",
        'if __name__ == "__main__":',
        *_indented(_main(options, failure, list(writer.inputs)), 1),
    ]
    body = "\n".join(lines)
    tensors = writer.tensors()
    head = _head(body, bool(tensors), imports, failure)
    return Script(f"{head}\n\n\n{body}\n", tensors, options, [*writer.own], imports)


def _without_paths(options: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the paths from the options, since they are private to the user."""
    kept = {k: v for k, v in options.items() if not k.endswith(("_path", "_dir"))}
    return kept | ({"dryrun": True} if kept.get("dryrun") else {})


def _head(body: str, saved: bool, imports: Sequence[str], failure: Finding) -> str:
    modules = [name for name in ("copy", "math", "operator") if f" {name}." in body]
    modules += ["pathlib"] * saved + ["runpy"] * bool(imports)
    lines = ['"""Reproduces a failure of Torch-TensorRT."""', ""]
    said = f"Fails in {step_of(failure)}: {public_message(failure)}"
    lines += [*map(comment, textwrap.wrap(said, 86)), ""]
    lines += [*(f"import {name}" for name in sorted(modules)), ""] if modules else []
    lines += ["import torch", "import torch_tensorrt", ""]
    lines += [f"runpy.run_path({path!r})" for path in imports]
    lines += [
        "aten = torch.ops.aten",
        'device = "cuda:0" if torch.cuda.is_available() else "cpu"',
    ]
    if saved:
        lines.append(
            f"saved = torch.load(pathlib.Path(__file__).with_name({TENSORS!r}))"
        )
    return "\n".join(lines)


def _main(options: Mapping[str, Any], failure: Finding, inputs: list[str]) -> list[str]:
    call = f"torch_tensorrt.dynamo.compile({', '.join(['program', 'inputs', *keywords(options)])})"
    if not is_wrong_result(failure):
        return [call]
    if failure.facts.get("not_random"):
        return [
            f"compiled = {call}",
            "first, second = compiled(*inputs), compiled(*inputs)",
            'assert not all(map(torch.equal, first, second)), "the same random numbers twice"',
        ]
    lines = [f"compiled = {call}"]
    if shapes := failure.facts.get("shapes"):  # it is wrong at these sizes only
        lines.append("inputs = list(inputs)")
        for at, name in enumerate(inputs):
            for dim, size in enumerate(shapes.get(name, ())):
                positions = (
                    f"torch.arange({size}, device=device) % inputs[{at}].shape[{dim}]"
                )
                lines.append(
                    f"inputs[{at}] = inputs[{at}].index_select({dim}, {positions})"
                )
    lines.insert(0, "reference = copy.deepcopy(model)")
    lines += [
        "torch.backends.cudnn.allow_tf32 = False  # so that the reference is exact",
        "torch.backends.cuda.matmul.allow_tf32 = False",
        "expected = reference(*copy.deepcopy(inputs))",
    ]
    if failure.kind == "alias":
        lines += [
            "for result in compiled(*inputs):",
            "    result.copy_(result == 0)  # a caller edits what it was given",
        ]
    bounds = {key: failure.facts.get(key) for key in ("rtol", "atol")}
    given = keywords(
        {**(bounds if None not in bounds.values() else {}), "equal_nan": True}
    )
    return [
        *lines,
        f"torch.testing.assert_close(compiled(*inputs), expected, {', '.join(given)})",
    ]


def _indented(lines: Sequence[str], depth: int) -> list[str]:
    return ["    " * depth + line for line in lines]


def _identifier(node: Node) -> str:
    name = re.sub(r"\W", "_", node.name, flags=re.ASCII)
    taken = (
        name in _RESERVED or keyword.iskeyword(name) or hasattr(torch.nn.Module(), name)
    )
    return f"{name}_value" if taken else name


def _is_size(node: Node) -> bool:
    return node.target is torch.ops.aten.sym_size.int


class _Writer:
    def __init__(self, model: FlatProgram, candidate: Candidate) -> None:
        self._model, self._candidate = model, candidate
        self._ops = set(candidate.ops)
        self._read: set[Node] = set()
        self._outside: dict[Node, str] = {}
        # By name: (value, dynamic dimensions).
        self.inputs: dict[str, tuple[str, str]] = {}
        self.constants: list[str] = []
        self.functions: list[str] = []
        self.own: dict[str, None] = {}
        self._saved: dict[str, tuple[Node, tuple[int, ...]]] = {}

    def tensors(self) -> dict[str, torch.Tensor]:
        """The user's own values that `forward` has asked for."""
        values = self._model.true_values({node for node, _ in self._saved.values()})
        return {
            name: functools.reduce(operator.getitem, at, values[node])
            for name, (node, at) in self._saved.items()
        }

    def forward(self) -> list[str]:
        lines = []
        for op in self._candidate.ops:
            # Reading a tensor's size, or asserting on it, does not keep it alive, so such reads
            # don't count.
            uncounted = op.meta.get("val") is None or _is_size(op)
            read = set(self._read) if uncounted else self._read
            lines.append(self._statement(op, self._spell))
            self._read = read
        returned = {self._resolved(node) for node in self._model.outputs}
        results = [
            node
            for node in self._model.gm.graph.nodes
            if (node in returned and self._is_inside(node)) or self._is_loose_end(node)
        ]
        return [*lines, f"return {as_tuple([self._spell(node) for node in results])}"]

    def _is_real(self, name: str) -> bool:
        return self._candidate.real is None or name in self._candidate.real

    def _statement(self, node: Node, spell: Callable[[Node], str]) -> str:
        name, own = _identifier(node), without_messages(node)
        given = own if self._is_real(name) else self._model.stand_ins(node)
        if given == own != roundest(node):
            self.own[name] = None
        texts = [literal(v, spell) for key, v in given.items() if isinstance(key, int)]
        texts += keywords({k: v for k, v in given.items() if isinstance(k, str)}, spell)
        call = f"{function(node.target)}({', '.join(texts)})"
        nothing = not node.users and node.meta.get("val") is None
        return call if nothing else f"{name} = {call}"

    def _is_inside(self, node: Node) -> bool:
        return maker(node) in self._ops

    def _is_loose_end(self, node: Node) -> bool:
        """A tensor that only dropped ops read. Unless it is returned, it is dead code."""
        tensor = isinstance(node.meta.get("val"), torch.Tensor)
        return (
            tensor
            and self._is_inside(node)
            and node not in self._read
            and bool(readers(node))
        )

    def _resolved(self, node: Node) -> Node:
        while node in self._candidate.bypassed:
            node = shortcut(node) or node
        return node

    def _spell(self, node: Node) -> str:
        node = self._resolved(node)
        if not self._is_inside(node):
            if node not in self._outside:
                self._outside[node] = self._supply(node)
            return self._outside[node]
        self._read.add(node)
        if is_item(node):
            return f"{self._spell(node.all_input_nodes[0])}[{literal(node.args[1])}]"
        return _identifier(node)

    def _supply(self, node: Node) -> str:
        """Spell a value that the candidate does not compute."""
        name, body = _identifier(node), self._model.body(node)
        if body is not None:
            return self._define(name, body)
        outline = self._model.outlines.get(node)
        return self._example(node, (), name, node.meta.get("val"), outline)

    def _example(
        self, node: Node, at: tuple[int, ...], name: str, traced: Any, real: Any
    ) -> str:
        """`at` is the value's position among the node's results; `real` is its outline."""
        traced = real if traced is None else traced
        if isinstance(traced, (list, tuple)):
            pairs = enumerate(zip(traced, real or [None] * len(traced), strict=True))
            return as_tuple(
                [self._example(node, (*at, i), f"{name}_item{i}", *p) for i, p in pairs]
            )
        if not isinstance(traced, (torch.Tensor, TensorOutline)):
            number = hint(traced) if real is None else real
            is_size = isinstance(traced, torch.SymInt) and hint(traced) is not NoInput
            if not is_size and rounded(number) != number:
                if not self._is_real(name):
                    return literal(rounded(number))
                self.own[name] = None
            return literal(number)
        outline = real or TensorOutline(tuple(map(hint, traced.shape)), traced.dtype)
        if NoInput in outline.shape:
            raise Unwritable(f"the shape of {node.name}")
        if real is not None and self._is_real(name):
            self._saved[name] = node, at
            value = f"saved[{name!r}]"
        else:
            value = made_up(outline, self._candidate.bound)
        if node in self._model.varying:
            self.inputs[name] = value, _dynamic_dimensions(traced)
            return name
        if outline.is_parameter:
            self.constants.append(f"self.{name} = torch.nn.Parameter({value})")
        else:
            self.constants.append(f"self.register_buffer({name!r}, {value})")
        return f"self.{name}"

    def _define(self, name: str, body: GraphModule) -> str:
        """The body of a `cond` or its like, as a function."""

        def spell(node: Node) -> str:
            if node.op != "get_attr":
                return _identifier(node)
            inner = getattr(body, str(node.target))
            if not isinstance(inner, GraphModule):
                raise Unwritable(f"the constant {node.target} inside {name}")
            return self._define(f"{name}_{_identifier(node)}", inner)

        nodes = list(body.graph.nodes)
        lines = [
            self._statement(node, spell) for node in nodes if node.op == "call_function"
        ]
        lines.append(f"return {literal(nodes[-1].args[0], spell)}")
        parameters = ", ".join(_identifier(n) for n in nodes if n.op == "placeholder")
        self.functions += [f"def {name}({parameters}):", *_indented(lines, 1), "", ""]
        return name


def _dynamic_dimensions(traced: torch.Tensor | TensorOutline) -> str:
    """`Dim.AUTO` lets export work out again how the sizes depend on each other."""
    dimensions: list[str] = []
    for axis, size in enumerate(traced.shape):
        if isinstance(size, torch.SymInt) and not size.node.expr.is_number:
            span = size.node.shape_env.bound_sympy(size.node.expr)
            ends = {"min": str(span.lower), "max": str(span.upper)}
            known = [f"{key}={end}" for key, end in ends.items() if end.isdigit()]
            dimensions.append(f"{axis}: torch.export.Dim.AUTO({', '.join(known)})")
    return f"{{{', '.join(dimensions)}}}" if dimensions else "None"
