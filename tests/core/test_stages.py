"""Which events a compile sends, by every way in."""

import copy
import dataclasses
import threading

import pytest
import torch
from torch.utils import _pytree as pytree

import debugtrt
import models
import troubles
from resnet import ResNet18
from support import (
    DEVICE,
    PATHS,
    RELEASE,
    Events,
    InBlock,
    by_export,
    by_torch_compile,
    export,
    extra_pass,
    lowering,
    on_device,
    python,
    torch_tensorrt,
)

ORDER = [phase.value for phase in debugtrt.Phase]


def assert_well_formed(events, last="compiled"):
    assert len({info.compile_id for info in events}) == 1
    assert [info.index for info in events] == list(range(len(events)))
    assert (events[0].phase, events[-1].phase) == ("input", last)
    places = [ORDER.index(info.phase) for info in events]
    assert places == sorted(places)
    assert not any(info.error for info in events[:-1])


def built(events):
    return [info for info in events.of("conversion") if info.layers is not None]


def by_compile(events):
    ids = dict.fromkeys(info.compile_id for info in events)
    return [Events(info for info in events if info.compile_id == i) for i in ids]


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


def test_convert_to_a_serialized_engine():
    code = """if True:
        from support import *
        import models
        program, events = export(*models.shared()), Events()
        plan = torch_tensorrt.dynamo.convert_exported_program_to_serialized_trt_engine(
            program, arg_inputs=program.example_inputs[0], graph_hooks=events)
        print(len(plan) > 1000, *[info.phase for info in events[-2:]], bool(events[-2].layers))
    """
    asked = {} if DEVICE == "cuda" else {"DEBUGTRT_NO_GPU": "1"}
    done = python("-c", code, **asked)
    assert done.stdout.split()[-4:] == ["True", "conversion", "compiled", "True"], (
        done.stderr
    )


def test_compile_module_with_settings():
    program, events = export(*models.shared()), Events()
    settings = torch_tensorrt.dynamo.CompilationSettings(
        min_block_size=1, graph_hooks=events
    )
    gm = lowering.post_lowering(program.run_decompositions({}).module(), settings)
    assert {info.phase.value for info in events} == {"post_lowering"}

    events.clear()
    specs = [torch_tensorrt.Input((2, 8))]
    torch_tensorrt.dynamo._compiler.compile_module(gm, specs, settings=settings)
    assert_well_formed(events)
    assert events[0].settings is settings and list(events[0].inputs) == specs


def test_hooks_block_and_debugger_cover_the_compiles_inside(tmp_path):
    in_block, in_debugger = Events(), Events()
    options = {"logging_dir": str(tmp_path), "engine_builder_monitor": False}
    with debugtrt.hooks(in_block):
        by_export(*models.shared(), graph_hooks=in_block)  # given twice, called once
        with torch_tensorrt.dynamo.Debugger(
            "error", graph_hooks=[in_debugger], **options
        ):
            by_export(*models.shared())
    by_export(*models.shared(), dryrun=True)

    assert len(by_compile(in_block)) == 2
    assert_well_formed(by_compile(in_block)[0])
    assert_well_formed(in_debugger)


def test_events_never_cross_between_threads_or_nested_compiles():
    outer, nested, elsewhere = Events(), Events(), Events()

    def compile_too(gm, info):
        if info.phase == "partition":
            excluded = {"torch_executed_ops": {"torch.ops.aten.sin.default"}}
            by_export(*models.shared(), graph_hooks=nested, dryrun=True, **excluded)
            options = {"graph_hooks": elsewhere, "dryrun": True}
            thread = threading.Thread(
                target=by_export, args=models.shared(), kwargs=options
            )
            thread.start()
            thread.join()

    with debugtrt.hooks(outer, compile_too):
        by_export(*models.shared())
    for events in (outer, nested, elsewhere):
        assert_well_formed(events)
    assert "sin" in built(outer)[0].layers  # the nested settings did not stick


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


def test_cross_compile_for_windows():
    if not torch_tensorrt.ENABLED_FEATURES.windows_cross_compile or DEVICE == "cpu":
        pytest.skip("needs classic TensorRT with its Windows builder, and a GPU")
    program, events = export(*models.shared()), Events()
    torch_tensorrt.dynamo.cross_compile_for_windows(
        program, program.example_inputs[0], min_block_size=1, graph_hooks=events
    )
    assert_well_formed(events)
    assert built(events)


@pytest.mark.gpu
def test_refit_inside_a_hooks_block():
    model, inputs = on_device(*models.shared())
    compiled = by_export(model, inputs, immutable_weights=False)
    other = copy.deepcopy(model)
    torch.nn.init.normal_(other.step[0].weight)
    events = Events()
    with debugtrt.hooks(events):
        refitted = torch_tensorrt.dynamo.refit_module_weights(
            compiled, export(other, inputs)
        )
    assert_well_formed(events)
    assert events.of("conversion") and not built(events)
    (result,) = pytree.tree_leaves(refitted(*inputs))
    torch.testing.assert_close(result, other(*inputs), atol=1e-2, rtol=1e-2)


@pytest.mark.gpu
def test_a_cache_hit_has_an_engine_and_no_layers(tmp_path):
    options = {"cache_built_engines": True, "reuse_cached_engines": True}
    options |= {"immutable_weights": False, "engine_cache_dir": str(tmp_path)}
    by_export(*models.shared(), **options)
    events = Events()
    compiled = by_export(*models.shared(), graph_hooks=events, **options)
    hit = events.of("conversion")[-1]
    assert hit.layers is None and hit.engine is compiled._run_on_acc_0


@pytest.mark.gpu
def test_the_mutable_module_compiles_refits_and_saves_with_a_lambda(tmp_path):
    model, inputs = on_device(*models.shared())
    phases = []
    module = torch_tensorrt.MutableTorchTensorRTModule(
        model,
        min_block_size=1,
        graph_hooks=[lambda gm, info: phases.append(info.phase)],
    )
    module(*inputs)
    module.load_state_dict({k: v + 1 for k, v in model.state_dict().items()})
    module(*inputs)
    assert phases.count("compiled") == 2
    torch_tensorrt.MutableTorchTensorRTModule.save(module, tmp_path / "module.pkl")
    assert module.additional_settings["graph_hooks"]


@pytest.mark.nogpu
def test_the_mutable_module_passes_its_hooks_on_and_saves_without_them(tmp_path):
    model, inputs = models.shared()
    phases = []
    hooks = [lambda gm, info: phases.append(info.phase)]
    module = torch_tensorrt.MutableTorchTensorRTModule(
        model, graph_hooks=hooks, dryrun=True
    )
    torch_tensorrt.MutableTorchTensorRTModule.save(module, tmp_path / "module.pkl")
    module(*inputs)
    assert (phases[0], phases[-1]) == ("input", "compiled")
