"""Hooks only observe, and a bad hook is refused or reported."""

import copy
import dataclasses
import functools
import gc
import inspect
import pickle
import weakref

import pytest
import torch
from torch_tensorrt.dynamo._engine_cache import BaseEngineCache

import debugtrt
import models
import troubles
from networks import networks
from support import (
    PATHS,
    Events,
    InBlock,
    by_export,
    export,
    line_of,
    on_device,
    torch_tensorrt,
)

Settings = torch_tensorrt.dynamo.CompilationSettings


@pytest.mark.parametrize("path", PATHS)
def test_tensorrt_gets_the_same_network_with_and_without_hooks(
    path, stand_in, tmp_path
):
    def nosy(gm, info):
        return gm.code, info.inputs, info.report, info.engine

    def compile_with(**options):
        with networks() as found:
            model, inputs = models.resnet()
            excluded = {"torch.ops.aten.add.Tensor"}
            PATHS[path](model, inputs, torch_executed_ops=excluded, **options)
        return found, torch.get_rng_state().tolist()

    hooks = [nosy, debugtrt.Recorder(tmp_path), debugtrt.SaveGraphs(tmp_path, dot=True)]
    plain, watched = compile_with(), compile_with(graph_hooks=hooks)
    assert len(plain[0]) == 9
    assert plain == watched


def test_hooks_leave_no_trace_in_settings_or_cache_keys():
    plain = Settings()
    hooked = Settings(graph_hooks=[lambda gm, info: None], device=plain.device)
    assert pickle.dumps(hooked) == pickle.dumps(plain)
    assert (repr(hooked), hooked) == (repr(plain), plain)
    gm, specs = export(*models.shared()).module(), [torch_tensorrt.Input((2, 8))]
    keys = {
        BaseEngineCache.get_hash(gm, specs, settings) for settings in (plain, hooked)
    }
    assert len(keys) == 1


def test_a_bound_methods_object_is_not_kept():
    class Owner:
        def hook(self, gm, info):
            self.last = gm

    owner = Owner()
    gone = weakref.ref(owner)
    compiled = by_export(*models.shared(), graph_hooks=owner.hook)
    del owner
    gc.collect()
    assert gone() is None and compiled._run_on_acc_0.settings.graph_hooks == ()


@pytest.mark.parametrize("fast", [True, False])
def test_kept_infos_hold_no_graph_weight_or_engine(fast, tmp_path):
    events, refs = Events(), []

    def watch(gm, info):
        refs.extend(map(weakref.ref, (gm, gm.graph, *gm.parameters(), *gm.buffers())))
        refs.extend([weakref.ref(info.engine)] if info.engine is not None else [])

    hooks = [events, watch, debugtrt.Recorder(tmp_path)]
    options = {"torch_executed_ops": {"torch.ops.aten.sin.default"}}
    compiled = by_export(
        *models.shared(), graph_hooks=hooks, use_fast_partitioner=fast, **options
    )
    assert events.of("conversion")[-1].engine in list(compiled.children())
    del compiled
    # torch caches the last trace.
    by_export(InBlock(torch.sin), [torch.ones(1)], dryrun=True)
    gc.collect()
    assert [type(ref()) for ref in refs if ref() is not None] == []
    assert events[-1].report.engines == 2


async def asynchronous(gm, info):
    pass


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ("print", "not callable"),
        ([None], "not callable"),
        ([lambda gm: None], r"take \(gm, info\)"),
        (functools.partial(lambda gm, info: None, 1), r"take \(gm, info\)"),
        ([Events], "Pass an instance"),
        (asynchronous, "plain function"),
    ],
)
def test_a_bad_hook_is_refused_before_the_model_is_traced(hooks, message):
    def never(x):
        raise AssertionError("traced")

    with pytest.raises(TypeError, match=message):
        torch_tensorrt.compile(
            InBlock(never), inputs=[torch.ones(1)], graph_hooks=hooks
        )
    with pytest.raises(TypeError, match=message), debugtrt.hooks(hooks):
        pass
    with pytest.raises(TypeError, match=message):
        by_export(InBlock(torch.sin), [torch.ones(1)], graph_hooks=hooks)


@pytest.mark.parametrize("ir", ["ts", "torchscript", "fx"])
def test_hooks_are_refused_on_the_other_front_ends(ir):
    model, inputs = on_device(*models.shared())
    with pytest.raises(ValueError, match="TorchScript or FX front end"):
        torch_tensorrt.compile(model, ir=ir, inputs=inputs, graph_hooks=[Events()])


@pytest.mark.smoke
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("phase", ["input", "post_lowering", "conversion", "compiled"])
def test_a_hook_that_raises_is_named_with_its_stage(path, phase, stand_in):
    def clumsy(gm, info):
        if info.phase == phase:
            raise RuntimeError("oops")

    events = Events()
    options = {"graph_hooks": [clumsy, events], "pass_through_build_failures": False}
    with pytest.raises(
        debugtrt.GraphHookError, match=rf"clumsy.*\({phase} .*oops"
    ) as raised:
        PATHS[path](InBlock(torch.sin), [torch.ones(2)], **options)
    assert line_of(clumsy, "oops") in str(raised.value)
    assert [info.error is not None for info in events[-2:]] == [False, True]
    assert events[-2].phase == phase  # the hooks after it saw the stage all the same


@pytest.mark.parametrize("path", PATHS)
def test_a_hook_that_edits_the_graph_is_named(path, stand_in):
    def meddler(gm, info):
        if info.name == "constant_fold":
            gm.graph.output_node().all_input_nodes[0].update_arg(1, 3)

    with pytest.raises(
        debugtrt.GraphHookError, match=r"meddler.*constant_fold.*edited"
    ):
        PATHS[path](InBlock(lambda x: x * 2), [torch.ones(2)], graph_hooks=meddler)


def test_a_hook_error_is_not_wrapped_by_convert_to_engine():
    def clumsy(gm, info):
        assert info.phase != "conversion"

    program = export(*models.shared())
    with pytest.raises(debugtrt.GraphHookError, match="clumsy"):
        torch_tensorrt.dynamo.convert_exported_program_to_serialized_trt_engine(
            program, arg_inputs=program.example_inputs[0], graph_hooks=clumsy
        )


def test_a_hook_error_never_hides_the_compilers(caplog):
    def clumsy(gm, info):
        assert info.error is None

    with pytest.raises(AssertionError, match="adaptive_avg_pool"):
        by_export(*troubles.in_converter(), graph_hooks=clumsy)
    assert "Graph hook clumsy" in caplog.text


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, dataclasses.replace])
def test_copies_of_settings_share_their_hooks(duplicate):
    (hook,) = duplicate(Settings(graph_hooks=(events := Events()))).graph_hooks
    assert hook is events


@pytest.mark.parametrize("is_assigned", [False, True])
def test_pickling_settings_drops_only_the_hooks(is_assigned):
    hooks = [lambda gm, info: None]
    settings = Settings(graph_hooks=hooks, debug=True, name_layers=False)
    if is_assigned:
        settings.graph_hooks = hooks
    stored = pickle.dumps(settings)
    twin = pickle.loads(stored)
    assert (twin.graph_hooks, twin.debug, twin.name_layers) == ((), True, False)
    assert b"debugtrt" not in stored


def test_a_hook_is_checked_once_in_a_compile():
    class Counting(Events):
        checks = 0

        @property
        def __signature__(self):
            self.checks += 1
            return inspect.signature(lambda gm, info: None)

    by_export(*models.shared(), graph_hooks=(hook := Counting()))
    assert len(hook) > 10 and hook.checks == 1


class OwnError(debugtrt.GraphHookError):
    pass


def test_a_hooks_own_error_passes_through_torch_compile_and_can_be_copied(stand_in):
    def objecting(gm, info):
        raise OwnError("no")

    with pytest.raises(OwnError) as raised:
        PATHS["torch_compile"](
            InBlock(torch.sin), [torch.ones(2)], graph_hooks=objecting
        )
    twin = copy.deepcopy(raised.value)  # as pickling does
    assert (type(twin), str(twin)) == (OwnError, "no")
    assert not isinstance(twin, RuntimeError)
