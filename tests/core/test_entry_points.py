"""The ways into the compiler, refit included, and how each takes hooks."""

import copy
import threading

import pytest
import torch
from torch.utils import _pytree as pytree

import debugtrt
import models
from debugtrt.nogpu.machine import torch_has_gpu
from events import assert_well_formed, built, by_compile
from support import (
    DEVICE,
    Events,
    by_export,
    export,
    lowering,
    on_device,
    python,
    torch_tensorrt,
)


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


def test_cross_compile_for_windows():
    if not torch_tensorrt.ENABLED_FEATURES.windows_cross_compile or DEVICE == "cpu":
        pytest.skip("needs classic TensorRT with its Windows builder, and a GPU")
    program, events = export(*models.shared()), Events()
    torch_tensorrt.dynamo.cross_compile_for_windows(
        program, program.example_inputs[0], min_block_size=1, graph_hooks=events
    )
    assert_well_formed(events)
    assert built(events)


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
    assert [info.is_refit for info in events if info.is_build] == [True]
    (result,) = pytree.tree_leaves(refitted(*inputs))
    torch.testing.assert_close(result, other(*inputs), atol=1e-2, rtol=1e-2)


def test_a_cache_hit_has_an_engine_and_no_layers(tmp_path):
    options = {"cache_built_engines": True, "reuse_cached_engines": True}
    options |= {"immutable_weights": False, "engine_cache_dir": str(tmp_path)}
    by_export(*models.shared(), **options)
    events = Events()
    compiled = by_export(*models.shared(), graph_hooks=events, **options)
    hit = events.of("conversion")[-1]
    assert hit.layers is None and hit.engine is compiled._run_on_acc_0


@pytest.mark.cuda
def test_the_mutable_module_compiles_refits_and_saves_with_a_lambda(tmp_path):
    model, inputs = on_device(*models.shared())
    events = Events()
    module = torch_tensorrt.MutableTorchTensorRTModule(
        model,
        min_block_size=1,
        graph_hooks=[lambda gm, info: events.append(info)],
    )
    module(*inputs)
    module.load_state_dict({k: v + 1 for k, v in model.state_dict().items()})
    module(*inputs)
    # Upstream answers a failed refit by compiling again, so look at what really happened.
    assert [info.is_refit for info in events if info.is_build] == [False, True]
    assert len(events.of("compiled")) == 2 and not any(info.error for info in events)
    if torch_has_gpu():  # only a GPU builds a refittable plan
        torch_tensorrt.MutableTorchTensorRTModule.save(module, tmp_path / "module.pkl")
    assert module.additional_settings["graph_hooks"]


@pytest.mark.nogpu
def test_the_mutable_module_passes_its_hooks_on_and_saves_without_them(tmp_path):
    model, inputs = on_device(*models.shared())
    phases = []
    hooks = [lambda gm, info: phases.append(info.phase)]
    module = torch_tensorrt.MutableTorchTensorRTModule(
        model, graph_hooks=hooks, dryrun=True
    )
    torch_tensorrt.MutableTorchTensorRTModule.save(module, tmp_path / "module.pkl")
    module(*inputs)
    assert (phases[0], phases[-1]) == ("input", "compiled")
