"""What `info` and `ctx` say about a stage, so that no tool needs upstream's names."""

import gc
import weakref

import pytest
import torch

import debugtrt  # noqa: F401

# isort: split
import torch_tensorrt
from torch_tensorrt.dynamo.conversion._TRTInterpreter import TRTInterpreter


def compile_linear(ir="dynamo", **options):
    torch._dynamo.reset()
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU()).eval()
    x = torch.rand(2, 4)
    compiled = torch_tensorrt.compile(model, ir, [x], min_block_size=1, **options)
    if ir == "torch_compile":
        with torch.no_grad():
            compiled(x)


@pytest.mark.parametrize("ir", ["dynamo", "torch_compile"])
def test_stages_say_what_they_are(ir, monkeypatch):
    monkeypatch.setenv("DEBUGTRT_STAND_IN", "1")
    seen = []
    compile_linear(ir, graph_hooks=lambda gm, info: seen.append(info))
    assert [i.name for i in seen if i.is_build] == ["_run_on_acc_0"]
    assert not any(i.is_refit or i.changes_precision for i in seen)
    assert {i.is_pass for i in seen if i.name == "constant_fold"} == {True}
    changes = {i.name: i.changes_signature for i in seen if i.changes_signature}
    if ir == "dynamo":
        assert changes["run_decompositions"] == "functionalized"
        assert changes["module"] == "unlifted"
    else:
        assert changes["aot_export_joint_simple"] == "functionalized"


def test_autocast_says_that_it_changes_precision():
    seen = []
    compile_linear(
        dryrun=True,
        enable_autocast=True,
        autocast_low_precision_type=torch.float16,
        graph_hooks=lambda gm, info: seen.append(info),
    )
    assert [i.name for i in seen if i.changes_precision] == ["rule_based_autocast"]


@pytest.mark.parametrize("name_layers", [True, False])
def test_the_context_lasts_for_the_call(name_layers):
    kept, contexts = [], []

    def hook(gm, info):
        if info.is_build:
            ctx = info.context
            assert ctx.cpu_weights_reference_holder
            relu = ctx.converted_nodes["relu"]
            assert relu.converter.__name__ == "aten_ops_relu"
            names = [ctx.net.get_layer(i).name for i in relu.layers]
            assert names == [layer.name for layer in info.layers["relu"]]
            assert tuple(relu.result.shape) == (2, 4)
            assert list(ctx.converted_nodes) == [node.name for node in gm.graph.nodes]
            kept.append(info)
            contexts.append(weakref.ref(ctx))

    compile_linear(graph_hooks=hook, name_layers=name_layers)
    gc.collect()
    assert kept[0].context is None
    assert contexts[0]() is None


def test_an_interpreter_driven_by_hand_notes_its_nodes():
    gm = torch.export.export(torch.nn.ReLU(), (torch.rand(2),)).module()
    for node in gm.graph.find_nodes(op="call_module"):  # the input checks
        gm.graph.erase_node(node)
    interpreter = TRTInterpreter(gm, [torch_tensorrt.Input((2,))])
    interpreter._construct_trt_network_def()
    assert interpreter.ctx.converted_nodes["relu"].layers == [0]


def test_the_network_is_read_once_and_not_kept():
    kept = []

    def hook(gm, info):
        if info.phase == "submodule":
            assert info.network is info.network is not None
            assert info.ignored_options == []
        kept.append(info)

    compile_linear(dryrun=True, graph_hooks=hook)
    assert "submodule" in {info.phase for info in kept}
    assert {(info.ignored_options, info.network) for info in kept} == {(None, None)}
