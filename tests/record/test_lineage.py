import copy
import operator
import re
import tempfile

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import debugtrt
import models
import troubles
from support import (
    PATHS,
    RELEASE,
    InBlock,
    extra_pass,
    line_of,
    lowering,
    on_device,
    torch_tensorrt,
)
from truth import eager_places

aten = torch.ops.aten


def record(folder, *arguments, path="export", **options):
    PATHS[path](*arguments, graph_hooks=debugtrt.Recorder(folder), **options)
    return debugtrt.load(folder)


def final_ops(compile_):
    return [
        node
        for node in compile_.nodes(compile_.stages[-1])
        if node.op == "call_function"
        and not any(
            compile_.node(n).op == "call_module"
            for n in node.inputs[:1]
            if "getitem" in node.target
        )
    ]


# For these ops, the torch functions whose call is the only way for a model to get them.
WITNESSES = {
    "convolution": {"conv2d"},
    "embedding": {"embedding"},
    "native_layer_norm": {"layer_norm"},
    "layer_norm": {"layer_norm"},
    "linear": {"linear", "lstm"},
    "addmm": {"linear", "lstm"},
    "relu": {"relu"},
    "gelu": {"gelu"},
    "sin": {"sin"},
    "cos": {"cos"},
    "neg": {"neg", "__neg__"},
}


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("family", models.FAMILIES)
def test_final_ops_trace_to_the_line_that_eager_execution_shows(
    family, path, stand_in, tmp_path
):
    model, inputs, options = models.compilable(family, path)
    truth = eager_places(*on_device(model, inputs))
    recording = record(tmp_path, model, inputs, path=path, dryrun=True, **options)

    ops = [node for compile_ in recording.compiles for node in final_ops(compile_)]
    traced = [node for node in ops if node.source]
    assert len(traced) >= 0.99 * len(ops) > 0
    for node in traced:
        called = truth[node.module, str(node.source)]
        assert called & WITNESSES.get(node.target.split(".")[-2], called), node


@pytest.mark.parametrize("fast", [True, False], ids=["fast", "global"])
@pytest.mark.parametrize("path", PATHS)
def test_links_alone_lead_each_op_to_its_own_line(path, fast, stand_in, tmp_path):
    """Every line has its own number as a constant, so the op itself says which is right."""
    lines = [f"    x = torch.add(x.flip(0), {n}).digamma()" for n in range(2, 12)]
    (tmp_path / "numbered.py").write_text(
        "\n".join(["def f(x):", *lines, "    return x"])
    )
    names = {"torch": torch}
    exec(
        compile(
            (tmp_path / "numbered.py").read_text(), tmp_path / "numbered.py", "exec"
        ),
        names,
    )
    options = {"path": path, "use_fast_partitioner": fast, "dryrun": True}
    compile_ = record(
        tmp_path / "r", InBlock(names["f"]), [torch.ones(2)], **options
    ).compile()

    adds = [node for node in final_ops(compile_) if "add" in node.target]
    assert len(adds) == 10
    for node in adds:
        first = node.id
        while first in compile_.links:
            (first,) = compile_.links[first].parents
        written = compile_.history[first][0]
        assert written.stage == 0
        assert written.args == node.args == f"\0, {node.source.line}"


def test_a_folded_constant_leads_to_its_ops_and_parameters_and_back(tmp_path):
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.gain = nn.Parameter(torch.ones(3))

        def forward(self, x):
            factor = self.gain.exp().sqrt()
            return x * factor

    recording = record(tmp_path, Scaled(), [torch.ones(3)])
    constant = recording.why("%_frozen_param0").data
    assert (constant["made_by"]["name"], constant["how"]) == ("constant_fold", "folded")
    assert [part["name"] for part in constant["folded"]] == ["sqrt", "exp", "gain"]
    assert constant["source"] == line_of(Scaled, "self.gain.exp")
    assert recording.why("exp").data["became"] == ["_frozen_param0"]


def rewriting(*targets):
    """A pass that rewrites each op as two new nodes with no metadata but a value."""

    def forgetful(gm, settings):
        for node in list(gm.graph.nodes):
            if node.target in targets:
                with gm.graph.inserting_before(node):
                    first = gm.graph.call_function(aten.neg.default, node.args)
                    second = gm.graph.call_function(aten.abs.default, (first,))
                for new in (first, second):
                    new.meta["val"] = node.meta["val"].clone()
                node.replace_all_uses_with(second)
                if settings.min_block_size == 1:  # otherwise leave it as dead code
                    gm.graph.erase_node(node)
        return gm

    return extra_pass(forgetful)


def three_lines(x):
    x = x.sin()
    x = x.cos()
    return x.exp()


@pytest.mark.parametrize("block", [1, 2], ids=["erased", "left dead"])
def test_nodes_that_a_pass_makes_without_metadata(tmp_path, block):
    with rewriting(aten.cos.default):
        recording = record(
            tmp_path, InBlock(three_lines), [torch.ones(2)], min_block_size=block
        )
    made = recording.why("neg_default").data
    assert (made["made_by"]["name"], made["how"]) == ("forgetful", "replaced")
    assert made["source"] == line_of(three_lines, "cos")
    layers = [layer["name"] for layer in recording.why("cos").data["layers"]]
    assert len(layers) == 2 and recording.why(layers[0]).data["name"] == "neg_default"


def test_where_edges_cant_tell_the_line_is_unknown(tmp_path):
    with rewriting(aten.sin.default, aten.cos.default):
        recording = record(tmp_path, InBlock(three_lines), [torch.ones(2)], dryrun=True)
    answer = recording.why("neg_default")
    assert answer.data["source"] is None and "an unknown line" in answer.text
    assert {parent["name"] for parent in answer.data["parents"]} == {"sin", "cos"}


def test_a_slice_assignment_keeps_its_line_whatever_rewrites_it(tmp_path):
    recording = record(tmp_path, *troubles.slice_assignment(), dryrun=True)
    compile_ = recording.compile()
    later = [n for n in final_ops(compile_) if compile_.history[n.id][0].stage > 0]
    line = line_of(troubles.slice_assignment, "x.cos()")
    by_passes = [
        node
        for node in later
        if compile_.stages[compile_.history[node.id][0].stage].phase != "decomposition"
    ]
    assert line in {str(node.source) for node in later}
    assert all(str(node.source) == line for node in by_passes)
    assert bool(by_passes) == (RELEASE >= (2, 14))


def test_cond_branches(tmp_path):
    def upper(x):
        return x.flip(0).sin()

    def choose(x):
        return torch.cond(x.sum() > 0, upper, lambda v: v.cos(), (x,))

    recording = record(tmp_path, InBlock(choose), [torch.ones(3)], dryrun=True)
    sin = recording.why("sin").data
    assert sin["graph_path"].endswith("true_graph_0") and sin["made_by"]["index"] == 0
    # torch.export keeps no line from inside a branch, only that of the call.
    assert sin["source"] in (line_of(upper, "sin"), line_of(choose, "torch.cond"))


@pytest.mark.parametrize("fast", [True, False], ids=["fast", "global"])
def test_partitioning_moves_ops_and_changes_none(tmp_path, fast):
    options = {**troubles.FOUR_FALLBACKS, "use_fast_partitioner": fast}
    recording = record(tmp_path, *troubles.four_fallbacks(), **options)
    delta = recording.diff("partition")
    assert delta["erased"] == []
    assert not [node for node in delta["created"] if "aten" in node["target"]]
    assert "exp_1" not in [edit["name"] for edit in delta["edited"]]
    assert recording.why("digamma").data["reason"] == "no_converter"
    assert recording.why("sqrt").data["runs_in"] == "tensorrt"


def _apply(graph, kind, pick, number):
    ops = [node for node in graph.nodes if node.op == "call_function"]
    node = ops[pick % len(ops)]
    if kind == "rename":
        node.name = f"{node.name}_r{number % 7}x{len(node.name)}"
    elif kind == "argument":
        node.update_arg(1, number)
    elif kind == "target":
        node.target = operator.mul if node.target is operator.add else operator.add
    elif kind == "value":
        node.meta["val"] = torch.empty(number % 5, device="meta")
    elif kind == "insert":
        with graph.inserting_after(node):
            new = graph.call_function(operator.sub, (node, number))
        node.replace_all_uses_with(new, lambda user: user is not new)
    elif kind == "erase" and len(ops) > 1:
        node.replace_all_uses_with(node.args[0])
        graph.erase_node(node)


def _snapshot(gm):
    def text(node):
        value = node.meta.get("val")
        shape = None if value is None else f"{tuple(value.shape)}@float32"
        arguments = [
            f"%{a}" if isinstance(a, torch.fx.Node) else repr(a) for a in node.args
        ]
        return node.name, node.target.__name__, ", ".join(arguments), shape

    return [text(node) for node in gm.graph.nodes if node.op == "call_function"]


KINDS = ["rename", "argument", "target", "value", "insert", "erase", "copy"]
edits = st.tuples(st.sampled_from(KINDS), st.integers(0, 20), st.integers(-3, 3))


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.lists(st.lists(edits, max_size=3), min_size=1, max_size=5))
def test_random_edits_are_recorded_and_read_back_exactly(stages):
    expected = []

    def as_pass(steps):
        def edit(gm, settings):
            for kind, pick, number in steps:
                if kind == "copy":
                    gm = torch.fx.GraphModule(gm, copy.deepcopy(gm.graph))
                _apply(gm.graph, kind, pick, number)
            expected.append(_snapshot(gm))
            return gm

        return edit

    gm = torch.fx.symbolic_trace(lambda x: (x + 1) * 2 + 3)
    stages = [[], *stages]
    manager = lowering.passes.pass_manager.DynamoPassManager([*map(as_pass, stages)])
    with tempfile.TemporaryDirectory() as folder:
        hooks = debugtrt.Recorder(folder)
        manager(gm, torch_tensorrt.dynamo.CompilationSettings(graph_hooks=hooks))
        recording = debugtrt.load(folder)

    for index, steps in enumerate(stages):
        ops = [n for n in recording.show(index)["nodes"] if n["op"] == "call_function"]
        calls = [
            re.fullmatch(r"_operator\.(\w+)\((.*)\)", n["call"]).groups() for n in ops
        ]
        read = [
            (n["name"], *call, n["value"]) for n, call in zip(ops, calls, strict=True)
        ]
        assert read == expected[index]
        if index and {kind for kind, _, _ in steps} <= {"rename"}:
            delta = recording.diff(index)
            assert delta["created"] == delta["erased"] == delta["edited"] == []
