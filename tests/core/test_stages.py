"""Which events a compile sends."""

import dataclasses

import pytest
import torch

import models
import troubles
from debugtrt.core.graph_state import GraphState
from events import assert_well_formed, built, by_compile
from resnet import ResNet18
from support import (
    DEVICE,
    PATHS,
    RELEASE,
    Events,
    InBlock,
    by_export,
    by_torch_compile,
    extra_pass,
    lowering,
    on_device,
    torch_tensorrt,
)


@pytest.mark.smoke
def test_resnet18_without_add_gives_upstreams_published_figures():
    model, inputs = on_device(ResNet18(), [torch.randn(1, 3, 224, 224)])
    events, ops = Events(), {}

    def count(gm, info):
        if info.phase == "submodule":
            ops[info.name] = sum(node.op == "call_function" for node in gm.graph.nodes)

    torch_tensorrt.compile(
        model,
        inputs=inputs,
        torch_executed_ops={"torch.ops.aten.add.Tensor"},
        min_block_size=1,
        graph_hooks=[events, count],
    )

    assert_well_formed(events)
    engines = [i.name for i in events.of("submodule") if i.runs_in == "tensorrt"]
    assert len(engines) == 9
    assert (sum(ops[name] for name in engines), sum(ops.values())) == (81, 89)
    assert [info.name for info in built(events)] == engines
    assert all(info.layers and info.runs_in == "tensorrt" for info in built(events))
    report = events[-1].report
    assert (report.total_ops, report.supported_ops, report.coverage) == (89, 81, 91.01)
    sizes = [s.ops for s in report.segments if s.runs_in == "tensorrt"]
    assert (len(sizes), sum(sizes) / 9, max(sizes)) == (9, 9.0, 12)


@pytest.mark.smoke
@pytest.mark.parametrize("path", PATHS)
def test_every_pass_is_a_stage_and_the_code_is_current(path, stand_in):
    def swap_sin_for_cos(gm, settings):  # and leave recompile() undone
        for node in gm.graph.find_nodes(
            op="call_function", target=torch.ops.aten.sin.default
        ):
            node.target = torch.ops.aten.cos.default
        return gm

    events, code = Events(), {}
    hooks = [events, lambda gm, info: code.update({info.name: gm.code})]
    with extra_pass(swap_sin_for_cos):
        passes = [p.__name__ for p in lowering.ATEN_POST_LOWERING_PASSES.passes]
        PATHS[path](*models.shared(), graph_hooks=hooks)

    assert_well_formed(events)
    names = [info.name for info in events.of("post_lowering")]
    start = names.index(passes[0])
    assert names[start : start + len(passes)] == passes
    changed = {info.name: info.changed for info in events}
    assert changed["swap_sin_for_cos"] and not changed["fuse_prims_broadcast"]
    assert "aten.cos" in code["swap_sin_for_cos"] and "aten.cos" not in code[passes[0]]
    assert len(events.of("decomposition")) == 1


def test_a_hook_can_run_the_graph_that_a_pass_left_uncompiled():
    def negate(gm, settings):
        next(
            iter(gm.graph.output_node().all_input_nodes)
        ).target = torch.ops.aten.neg.default
        return gm

    seen = []

    def run(gm, info):
        if info.name == "negate":
            seen.append(gm(torch.ones(2, device=DEVICE)))

    with extra_pass(negate):
        by_export(InBlock(torch.exp), [torch.ones(2)], graph_hooks=run, dryrun=True)
    assert seen[0].tolist() == [-1, -1]


@pytest.mark.parametrize(
    ("edit", "changed"),
    [
        (lambda node: node.update_arg(1, -2), True),  # hash(-1) == hash(-2)
        (lambda node: node.update_arg(1, -1), False),
        (lambda node: setattr(node, "name", "renamed"), False),
        (lambda node: node.meta.update(val=node.meta["val"].clone()), False),
        (lambda node: node.meta.update(val=node.meta["val"].half()), True),
    ],
)
def test_changed_is_about_structure(edit, changed):
    def touch(gm, settings):
        edit(gm.graph.output_node().all_input_nodes[0])
        return gm

    events = Events()
    with extra_pass(touch):
        model = InBlock(lambda x: x.cumsum(-1))
        by_export(model, [torch.ones(2, 2)], graph_hooks=events, dryrun=True)
    assert [info.changed for info in events if info.name == "touch"] == [changed]


@pytest.mark.parametrize("fast", [True, False])
def test_submodules_come_in_execution_order_before_any_conversion(fast):
    events, firsts = Events(), []

    def first_op(gm, info):
        if info.phase == "submodule":
            ops = [node for node in gm.graph.nodes if node.op == "call_function"]
            firsts.append((info.runs_in, ops[0].target.__name__.partition(".")[0]))

    options = {**troubles.FOUR_FALLBACKS, "use_fast_partitioner": fast}
    by_export(*troubles.four_fallbacks(), graph_hooks=[events, first_op], **options)

    assert_well_formed(events)
    between = [("torch", "digamma")] if fast else []
    assert firsts == [("tensorrt", "exp"), *between, ("tensorrt", "cos")]
    partitioner = "fast_partition" if fast else "global_partition"
    assert [info.name for info in events.of("partition")] == [partitioner]
    last = events.of("submodule")[-1]
    assert last.graph_path == last.name
    assert [tuple(spec.shape) for spec in last.inputs] == [(1, 1, 3, 3)]


def test_the_resource_partitioner_is_a_stage():
    events = Events()
    by_export(*models.shared(), graph_hooks=events, enable_resource_partitioning=True)
    names = [info.name for info in events.of("partition")]
    assert names == ["fast_partition", "resource_partition"]


def test_a_graph_too_small_to_split_still_ends_with_compiled():
    events = Events()
    by_export(InBlock(torch.sin), [torch.ones(2)], graph_hooks=events, min_block_size=5)
    assert_well_formed(events)
    assert not events.of("partition") and events[-1].report.engines == 0


def test_require_full_compilation_converts_one_engine():
    events = Events()
    by_export(*models.shared(), graph_hooks=events, require_full_compilation=True)
    assert_well_formed(events)
    assert len(built(events)) == events[-1].report.engines == 1
    assert bool(events.of("partition")) == (RELEASE < (2, 15))


def test_repairing_double_inputs_is_a_step_of_conversion():
    events = Events()
    inputs = [torch.ones(3, dtype=torch.float64)]
    by_export(InBlock(torch.sin), inputs, graph_hooks=events, truncate_double=True)
    (repair,) = [info for info in events if info.name == "repair_double_inputs"]
    assert (repair.phase, repair.changed) == ("conversion", True)


@pytest.mark.skipif(RELEASE < (2, 15), reason="earlier releases don't lower branches")
def test_passes_on_a_cond_branch_name_it():
    def choose(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    events = Events()
    by_export(InBlock(choose), [torch.ones(3)], graph_hooks=events)
    paths = [info.graph_path for info in events if info.name == "constant_fold"]
    assert paths == ["", "true_graph_0", "false_graph_0"]
    assert events.of("partition")[0].graph_path == ""


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("family", ["bert", "llama", "vit"])
def test_transformers_compile(family, path, stand_in):
    events = Events()
    PATHS[path](*models.FAMILIES[family](), graph_hooks=events)
    for compile_ in by_compile(events):
        assert_well_formed(compile_)
    engines = [info for info in events.of("submodule") if info.runs_in == "tensorrt"]
    assert len(built(events)) == len(engines) > 0


@pytest.mark.smoke
@pytest.mark.parametrize(
    ("trouble", "phase"),
    [
        (troubles.in_decomposition, "decomposition"),
        (troubles.in_converter, "conversion"),
        (troubles.in_a_lazily_checked_layer, "conversion"),
        (troubles.at_an_engine_input, "conversion"),
        (troubles.in_the_build, "conversion"),
    ],
)
def test_a_failure_ends_with_one_event_and_goes_on_unchanged(trouble, phase):
    troubles.skip_if_mended(trouble)
    with pytest.raises(Exception) as stock:
        by_export(*trouble())
    events = Events()
    with pytest.raises(stock.type) as raised:
        by_export(*trouble(), graph_hooks=events)
    assert_well_formed(events, last=phase)
    assert events[-1].error is raised.value
    assert str(raised.value) == str(stock.value)


def test_a_failure_that_torch_compile_swallows_is_still_told(stand_in):
    def explode(gm, settings):
        raise RuntimeError("pass broke")

    events = Events()
    with extra_pass(explode):
        options = {"graph_hooks": events, "pass_through_build_failures": False}
        by_torch_compile(InBlock(torch.sin), [torch.ones(2)], **options)
    assert_well_formed(events, last="post_lowering")
    assert (events[-1].name, str(events[-1].error)) == ("explode", "pass broke")


def test_each_graph_after_a_break_is_its_own_compile(stand_in):
    def broken(x):
        y = x.sin()
        torch._dynamo.graph_break()
        return y.cos()

    events = Events()
    result = by_torch_compile(InBlock(broken), [torch.zeros(2)], graph_hooks=events)
    assert result.tolist() == pytest.approx([1, 1])
    assert len(by_compile(events)) == 2
    for compile_ in by_compile(events):
        assert_well_formed(compile_)


@pytest.mark.parametrize("route", ["use_distributed_mode_trace", "vmap"])
def test_the_aot_autograd_routes(route, stand_in):
    if route == "vmap" and RELEASE < (2, 12):
        pytest.skip("2.11 has no route for vmap")
    function = torch.vmap(torch.sin) if route == "vmap" else torch.sin
    options = {} if route == "vmap" else {route: True}
    events = Events()
    model = InBlock(lambda x: function(x) * 2)
    by_torch_compile(model, [torch.ones(2, 3)], graph_hooks=events, **options)
    assert_well_formed(events)
    assert [info.name for info in events.of("decomposition")] == ["aot_autograd"]
    assert built(events)


def test_hooks_run_outside_fake_mode(stand_in):
    sums = set()
    by_torch_compile(
        *models.shared(),
        graph_hooks=lambda gm, info: sums.add(torch.ones(2).sum().item()),
    )
    assert sums == {2.0}


def test_before_stage_pairs_with_each_event():
    calls = []

    class Hook:
        def before_stage(self, gm, info):
            calls.append(("before", info.index, info.name))

        def __call__(self, gm, info):
            calls.append(("after", info.index, info.name))

    by_export(*models.shared(), graph_hooks=Hook())
    assert [call[0] for call in calls] == ["before", "after"] * (len(calls) // 2)
    assert [call[1:] for call in calls[::2]] == [call[1:] for call in calls[1::2]]


def test_info_is_frozen_and_can_run_the_lifted_graph():
    model, inputs = on_device(*models.shared())
    outputs = []

    def run(gm, info):
        with pytest.raises(dataclasses.FrozenInstanceError):
            info.engine = None
        if info.phase in ("input", "decomposition"):
            outputs.append(gm(*info.weights.values(), info.inputs[0].torch_tensor)[0])
        elif info.name == "module":
            assert info.weights == {}

    by_export(model, inputs, graph_hooks=run, dryrun=True)
    torch.testing.assert_close(outputs, [model(*inputs)] * 2)


def test_looking_at_graphs_grows_linearly_with_the_engines(monkeypatch):
    def nodes_looked_at(engines):
        def chain(x):
            for _ in range(engines):
                x = x.sin().digamma()
            return x

        looked.clear()
        options = {"truncate_double": True, "dryrun": True, "debug": True}
        by_export(InBlock(chain), [torch.ones(2)], graph_hooks=Events(), **options)
        return sum(looked)

    looked, look = [], GraphState.__init__
    monkeypatch.setattr(
        GraphState,
        "__init__",
        lambda self, gm: looked.append(len(gm.graph.nodes)) or look(self, gm),
    )
    check = GraphState.holds_for
    monkeypatch.setattr(
        GraphState,
        "holds_for",
        lambda self, gm: looked.append(len(gm.graph.nodes)) or check(self, gm),
    )
    assert nodes_looked_at(40) < 4.4 * nodes_looked_at(10)


@pytest.mark.skipif(RELEASE < (2, 15), reason="earlier releases inline no regions")
def test_inlining_autocast_regions_is_a_stage():
    def in_region(x):
        with torch.autocast(x.device.type, torch.bfloat16):
            return x @ x

    events = Events()
    options = {"enable_autocast": True, "autocast_low_precision_type": torch.float16}
    options |= {"autocast_model_regions": "reclassify", "dryrun": True}
    by_export(InBlock(in_region), [torch.ones(2, 2)], graph_hooks=events, **options)
    (stage,) = [info for info in events if info.name == "inline_autocast_regions"]
    assert stage.phase == "pre_lowering" and stage.changed and stage.changes_precision
