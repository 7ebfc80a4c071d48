"""Engines on the software GPU: upstream's own runtime, on each network's numbers."""

import copy
import gc

import pytest
import torch
from torch import nn

import debugtrt
from debugtrt.network.layers import LAYERS
from debugtrt.nogpu import plans
from network.converters import converting_double, double, squaring
from support import DEVICE, PATHS, RELEASE, InBlock, by_export, export, torch_tensorrt

pytestmark = [pytest.mark.nogpu, pytest.mark.usefixtures("stand_in")]
X = torch.tensor([[1.0, 3.0], [4.0, 5.0]], device=DEVICE)


@pytest.mark.smoke
@pytest.mark.parametrize("path", PATHS)
def test_the_outputs_are_the_networks_and_so_show_a_wrong_converter(path):
    with converting_double(squaring):
        result = PATHS[path](InBlock(lambda x: double(x) + 1), [X])
    if path == "export":
        result = copy.deepcopy(result)(X)
    assert result.tolist() == [[2, 10], [17, 26]] and result.device == X.device


@pytest.mark.smoke
def test_engines_pass_sizes_and_values_to_pytorch_and_back():
    def function(x):
        return torch.lgamma(x.relu() + 1).reshape(x.shape[0] * 2) * 3, x.sum(0)

    rows = torch.export.Dim("rows", min=2, max=4)
    compiled = by_export(InBlock(function), [X], [{0: rows}])
    for count in (3, 4, 3):
        x = torch.rand(count, 2, device=DEVICE)
        torch.testing.assert_close(compiled(x), function(x))
    with pytest.raises(
        RuntimeError, match=r"shape \(5, 2\).* from \(\d, 2\) to \(4, 2\)"
    ):
        compiled._run_on_acc_0(torch.rand(5, 2, device=DEVICE))


def test_a_static_engine_refuses_another_shape_or_dtype():
    engine = by_export(InBlock(torch.relu), [X])._run_on_acc_0
    with pytest.raises(
        RuntimeError, match=r"\(64, 2\): it was built for shape \(2, 2\)"
    ):
        engine(X.repeat(32, 1))
    with pytest.raises(AssertionError, match="Dtype mismatch"):
        engine(X.half())


@pytest.mark.smoke
@pytest.mark.parametrize("how", ["tensors", "specs", "torch_compile"])
def test_a_model_on_the_cpu_stays_there(how):
    def function(x):
        return torch.lgamma(x.abs() + 1) + torch.empty_like(x).fill_(2)

    model, x = nn.Sequential(nn.Linear(2, 2), InBlock(function)).eval(), X.cpu()
    inputs = [torch_tensorrt.Input(x.shape) if how == "specs" else x]
    ir = "torch_compile" if how == "torch_compile" else "dynamo"
    compiled = torch_tensorrt.compile(model, ir, inputs, min_block_size=1)
    torch.testing.assert_close(compiled(x), model(x))


@pytest.mark.cuda
def test_an_engine_for_cuda_tensors_moves_a_cpu_input_as_on_a_gpu():
    engine = by_export(InBlock(torch.relu), [X])._run_on_acc_0
    assert engine(X.cpu()).is_cuda


@pytest.mark.parametrize("lazy", [False, True])
def test_an_engine_has_weights_of_its_own_and_lets_them_go(lazy):
    gc.collect()
    before, model = set(plans._in_memory), nn.Linear(2, 3).eval()
    compiled = torch_tensorrt.compile(
        model, inputs=[X.cpu()], min_block_size=1, lazy_engine_init=lazy
    )
    expected = model(X.cpu()).detach()
    nn.init.zeros_(model.weight)
    torch.testing.assert_close(compiled(X.cpu()), expected)
    assert set(plans._in_memory) - before
    del compiled
    gc.collect()
    assert not set(plans._in_memory) - before


def test_a_node_that_cannot_be_evaluated_takes_pytorchs_value(monkeypatch, capfd):
    # TensorRT-RTX has no plugins, so a type of layer is made unknown instead.
    monkeypatch.delitem(LAYERS, "ELEMENTWISE")
    with converting_double(squaring):
        compiled = by_export(InBlock(lambda x: double(x.neg()).abs()), [X])
    assert compiled(X).tolist() == [[2, 6], [8, 10]]
    said = capfd.readouterr().err
    assert "double (network_tests.double.default) takes PyTorch's value" in said


@pytest.mark.skipif(RELEASE < (2, 14), reason="engines write into inputs from 2.14")
def test_a_cache_is_written_in_place_and_not_returned():
    def write(cache, rows):
        cache[:, :, 1:2] = rows
        return cache.sum(2)

    cache, rows = torch.zeros(1, 2, 4, 8, device=DEVICE), torch.ones(1, 2, 1, 8)
    compiled = by_export(InBlock(write), [cache.clone(), rows])
    assert compiled(cache, rows.to(DEVICE)).unique().tolist() == [1]
    assert cache[0, 0, :, 0].tolist() == [0, 1, 0, 0]


def test_the_engine_cache_refits_a_hit_and_keeps_out_of_a_gpus_way(tmp_path):
    options = {"cache_built_engines": True, "reuse_cached_engines": True}
    options |= {"immutable_weights": False, "engine_cache_dir": str(tmp_path)}
    for model in (nn.Linear(2, 3), nn.Linear(2, 3)):
        torch.testing.assert_close(by_export(model, [X], **options)(X), model(X))
        gc.collect()  # so that the hit comes from the disk
    (entry,) = tmp_path.iterdir()
    assert entry.name.endswith("-software-gpu")


@pytest.mark.cuda
def test_a_program_can_run_a_plan_through_tensorrts_own_classes():
    import tensorrt as trt

    rows = torch.export.Dim("rows", min=2, max=4)
    program = export(InBlock(lambda x: x * 2), [X], [{0: rows}])
    spec = torch_tensorrt.Input(min_shape=(2, 2), opt_shape=(2, 2), max_shape=(4, 2))
    plan = torch_tensorrt.dynamo.convert_exported_program_to_serialized_trt_engine(
        program, arg_inputs=[spec], min_block_size=1
    )
    engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine(plan)
    context, names = (
        engine.create_execution_context(),
        map(engine.get_tensor_name, (0, 1)),
    )
    (source, result), x = names, torch.zeros(3, 2, device="cuda")
    context.set_input_shape(source, x.shape)
    context.set_tensor_address(source, x.data_ptr())
    y = torch.empty(tuple(context.get_tensor_shape(result)), device="cuda")
    x.fill_(4)  # after the shapes were asked for
    context.set_tensor_address(result, y.data_ptr())
    context.execute_async_v3(0)
    assert y.tolist() == [[8, 8]] * 3
    with pytest.raises(debugtrt.NoGpuError, match=r"Engine\.num_layers"):
        _ = engine.num_layers


def test_a_wrong_value_of_the_variable_lists_the_right_ones(monkeypatch):
    monkeypatch.setenv("DEBUGTRT_STAND_IN", "netwrok")
    with pytest.raises(ValueError, match="Set it to 1 or 0"):
        by_export(InBlock(torch.relu), [X])
