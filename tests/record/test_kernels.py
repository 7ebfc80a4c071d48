"""The kernels in a recording, read from the plans that this release really builds."""

import json
import struct

import pytest
import torch
from torch import nn

import debugtrt
import models
from debugtrt.cli import main
from debugtrt.format.kernels import read_plan
from debugtrt.graphs.hook_api import engines_in
from debugtrt.record.kernels import kernels_of
from support import (
    RELEASE,
    ROOT,
    InBlock,
    by_export,
    by_torch_compile,
    line_of,
    on_device,
    python,
    torch_tensorrt,
)


def record(folder, model, inputs, path=by_export, **options):
    path(model, inputs, graph_hooks=[debugtrt.Recorder(folder)], **options)
    return debugtrt.load(folder).kernels()["engines"]


def modules_of(engines, *ops):
    """For each of `ops` in a kernel, its node's module."""
    nodes = [n for e in engines for kernel in e["kernels"] for n in kernel["nodes"]]
    assert None not in [node["id"] for node in nodes]
    return {n["node"]: n["module"] for n in nodes if any(op in n["op"] for op in ops)}


def assert_convolutions_are_placed(engines, model):
    paths = [p for p, part in model.named_modules() if isinstance(part, nn.Conv2d)]
    assert len(paths) == 20
    assert sorted(modules_of(engines, "convolution").values()) == sorted(paths)


def assert_attention_is_placed(engines, layers):
    """Some releases take attention whole, and others its two products."""
    paths = {f"net.encoder.layer.{n}.attention.self" for n in range(layers)}
    assert set(modules_of(engines, "attention", "bmm", "matmul").values()) == paths


def test_every_convolution_of_resnet_is_in_a_kernel(tmp_path, capsys):
    model, inputs = models.resnet()
    (engine,) = record(tmp_path, model, inputs, debug=torch.cuda.is_available())
    assert_convolutions_are_placed([engine], model)
    # A fusion is one kernel: its unfused parts, which the plan has too, are not listed.
    (first,) = [k for k in engine["kernels"] if "conv1" in k["modules"]]
    assert "bn1" in first["modules"]
    assert not {"signal", "wait"} & {kernel["kind"] for kernel in engine["kernels"]}
    assert not [node for node in engine["in_no_kernel"] if "conv" in node["op"]]
    assert line_of(type(model).forward, "conv1") in first["lines"]

    assert main(["kernels", str(tmp_path), "--json"]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["engines"], printed["time"]) == ([engine], None)
    assert printed["precision"]["shares"]["float32"] > 95
    assert main(["kernels", str(tmp_path)]) == 0
    assert "layer1.0 (conv1, bn1" in capsys.readouterr().out


def test_every_attention_of_bert_is_in_a_kernel(tmp_path):
    assert_attention_is_placed(record(tmp_path, *models.bert(layers=2)), 2)


@pytest.mark.slow
def test_so_they_are_in_the_pretrained_models(tmp_path):
    import huggingface_hub
    import safetensors.torch
    import transformers

    resnet = models.ResNet18()
    file = huggingface_hub.hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    resnet.load_state_dict(safetensors.torch.load_file(file))
    engines = record(tmp_path / "resnet", resnet, [torch.randn(1, 3, 224, 224)])
    assert_convolutions_are_placed(engines, resnet)
    bert = transformers.AutoModel.from_pretrained("google-bert/bert-base-uncased")
    tokens = [torch.arange(128)[None]]
    engines = record(tmp_path / "bert", models.FirstOutput(bert), tokens)
    assert_attention_is_placed(engines, 12)


def test_each_graph_of_torch_compile_has_its_own_kernels(tmp_path, stand_in):
    def broken(x):
        x = x.sin()
        torch._dynamo.graph_break()
        return (x @ x.T).softmax(-1)

    rows = [{0: torch.export.Dim("rows", min=2, max=9)}]
    inputs = [torch.randn(4, 8)]
    first, second = record(
        tmp_path, InBlock(broken), inputs, by_torch_compile, dynamic=rows
    )
    assert (first["compile"], second["compile"]) == (0, 1)
    assert modules_of([first], "sin") and not modules_of([first], "softmax")
    assert modules_of([second], "softmax") and not modules_of([second], "sin")


@pytest.mark.skipif(RELEASE < (2, 15), reason="torch.cond has no converter")
def test_the_branches_of_a_cond_are_listed(tmp_path):
    def choose(x):
        return torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,))

    engines = record(tmp_path, InBlock(choose), [torch.randn(4)])
    assert set(modules_of(engines, "sin", "cos").values()) == {"block"}


def test_an_engine_for_trtexec_has_its_kernels_and_hooks_keep_no_plan(tmp_path):
    code = f"""if True:
        import debugtrt, models, support, torch_tensorrt
        program, kept = support.export(*models.shared()), support.Events()
        plans = []
        def read(gm, info):
            plans.extend([info.plan] if info.is_build else [])
        plan = torch_tensorrt.dynamo.convert_exported_program_to_serialized_trt_engine(
            program, program.example_inputs[0], min_block_size=1,
            graph_hooks=[debugtrt.Recorder({str(tmp_path)!r}), kept, read])
        assert plans == [plan] and not any(info.plan for info in kept)
    """
    done = python("-c", code, DEBUGTRT_NO_GPU="1")
    assert done.returncode == 0, done.stderr
    engines = debugtrt.load(tmp_path).kernels()["engines"]
    assert len(engines) == 1 and set(modules_of(engines, "tanh").values()) == {"step.1"}


def test_an_engine_has_its_kernels_though_a_hook_then_stops_the_compile(tmp_path):
    def stop(gm, info):
        assert not info.is_build

    with pytest.raises(debugtrt.GraphHookError), debugtrt.hooks(stop):
        record(tmp_path, *models.shared())
    assert modules_of(debugtrt.load(tmp_path).kernels()["engines"], "tanh")


def test_what_was_not_built_or_recorded_is_not_available(tmp_path, capsys):
    (engine,) = record(tmp_path, *models.shared(), dryrun=True)
    assert engine["kernels"] == [] and "dry run" in engine["not_available"]
    for sample in ("format_1", "format_2"):
        assert (
            main(["kernels", str(ROOT / "tests/samples" / sample), "--compile", "0"])
            == 0
        )
        assert "not available: not recorded" in capsys.readouterr().out


@pytest.fixture(scope="module")
def compiled():
    return by_export(*models.shared())


@pytest.mark.nogpu
def test_a_plan_of_another_form_is_refused_and_not_guessed_at(compiled):
    plan = bytes(compiled._run_on_acc_0.serialized_engine)
    assert read_plan(plan).read_from == "plan"
    block = plan.index(b"NLYM")
    changed = [
        b"",
        b"ftrt" + plan[4:],
        plan[: block + 6],
        plan[: len(plan) // 2],
        plan.replace(b"version = 5", b"version = 6"),
        plan.replace(b"\nmain {", b"\nbody {"),
        plan.replace(b"={ name=", b"=( name="),
        plan.replace(b"NGNE", b"ENGN"),
        plan.replace(b"NLYM", b"NLYN"),
        plan[: block - 8] + struct.pack("<Q", 8) + plan[block:],
    ]
    for other in changed:
        found = read_plan(other)
        assert found.not_available and not found.rows


@pytest.mark.nogpu
def test_an_engine_that_cannot_be_read_gives_the_reason(compiled):
    def unreadable():
        raise OSError("the plan is gone")

    found = kernels_of(compiled._run_on_acc_0, unreadable)
    assert found.not_available == "reading them raised: the plan is gone"


@pytest.mark.cuda
def test_engines_are_found_in_a_mutable_module():
    model, inputs = on_device(*models.shared())
    mutable = torch_tensorrt.MutableTorchTensorRTModule(model, min_block_size=1)
    with pytest.raises(ValueError, match="until it is called"):
        debugtrt.list_kernels(mutable)
    mutable(*inputs)
    assert engines_in(mutable) == {"_run_on_acc_0": mutable.gm._run_on_acc_0}


@pytest.mark.skipif(RELEASE < (2, 13), reason="saving needs the C++ runtime")
def test_kernels_of_a_reloaded_program(tmp_path):
    model, inputs = on_device(*models.shared())
    file = str(tmp_path / "m.pt2")
    built = by_export(model, inputs, debug=True)
    torch_tensorrt.save(built, file, arg_inputs=inputs, retrace=False)
    program = torch.export.load(file)
    for each in (program, program.module()):
        assert any("step.0" in k.modules for k in debugtrt.list_kernels(each))


@pytest.mark.gpu
def test_kernels_of_a_mutable_module():
    model, inputs = on_device(*models.shared())
    mutable = torch_tensorrt.MutableTorchTensorRTModule(
        model, min_block_size=1, debug=True
    )
    mutable(*inputs)
    assert any("step.0" in k.modules for k in debugtrt.list_kernels(mutable))


@pytest.mark.gpu
def test_a_gpu_gives_the_inspectors_kernels_and_a_lazy_engine_stays_unloaded(tmp_path):
    (engine,) = record(tmp_path, *models.shared(), debug=True)
    assert engine["read_from"] == "inspector" and modules_of([engine], "tanh")
    lazy = by_export(*models.shared(), lazy_engine_init=True)._run_on_acc_0
    lazy.engine = None
    kernels_of(lazy)
    assert lazy.engine is None
