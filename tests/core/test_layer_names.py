import json
import re
from contextlib import contextmanager

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils import _pytree as pytree

import debugtrt
import models
import troubles
from debugtrt.format import layer_metadata
from debugtrt.graphs.hook_api import kernels
from networks import networks
from support import (
    PATHS,
    RELEASE,
    Events,
    InBlock,
    by_export,
    by_torch_compile,
    export,
    extra_pass,
    line_of,
    on_device,
    python,
    torch_tensorrt,
)
from truth import eager_places

WEIGHTED = ("CONSTANT", "CONVOLUTION", "DECONVOLUTION", "SCALE")


def layers_of(path, *arguments, refittable=False, **options):
    with networks(refittable) as found:
        PATHS[path](*arguments, immutable_weights=not refittable, **options)
    return [layer for network in found for layer in network]


def origin(layer):
    (found,) = layer_metadata.decode(layer.metadata)
    return found


def assert_named_and_unique(layers):
    names = [layer.name for layer in layers]
    assert names and len(set(names)) == len(names)
    assert not [name for name in names if "Unnamed" in name or "_empty_nn" in name]


@contextmanager
def stock():
    debugtrt.detach()
    try:
        yield
    finally:
        debugtrt.attach()


@pytest.mark.parametrize("fast", [True, False], ids=["fast", "global"])
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("family", models.FAMILIES)
def test_every_layer_has_a_unique_name_and_the_right_module(
    family, path, fast, stand_in, caplog
):
    model, inputs, options = models.compilable(family, path)
    truth = eager_places(*on_device(model, inputs))
    if family == "resnet":  # a split graph is where names repeat and modules go wrong
        options["torch_executed_ops"] = {"torch.ops.aten.add.Tensor"}
    with networks() as built:
        try:
            PATHS[path](model, inputs, use_fast_partitioner=fast, **options)
        except AttributeError as error:
            # The engines are built, but stock deleted a constant that the top graph reads.
            assert (family, path, fast) == ("t5", "torch_compile", False)
            assert "_frozen_param" in str(error)
    layers = [layer for network in built for layer in network]

    assert_named_and_unique(layers)
    assert "setName" not in caplog.text
    for layer in layers:
        found = origin(layer)
        assert (found.module, found.source) in truth, layer
        assert f"{found.module}/{found.node}" in layer.name


@pytest.mark.smoke
def test_a_name_that_a_converter_uses_twice_collides_no_more(caplog):
    events = Events()
    layers = layers_of("export", *troubles.repeated_layer_name(), graph_hooks=events)
    assert_named_and_unique(layers)
    assert "setName" not in caplog.text
    assert layers[0].name == "[UNARY]-[aten_ops.cos.default]-[block/cos]"  # as on stock
    source = line_of(troubles.repeated_layer_name, "alpha")
    assert layers[0].metadata == f"module=block;node=cos;source={source}"

    told = events.of("conversion")[-1].layers
    assert [x.name for found in told.values() for x in found] == [
        x.name for x in layers
    ]
    first = told["cos"][0]
    assert (first.type, first.shapes, first.dtypes) == (
        "UNARY",
        ((3, 4),),
        ("torch.float32",),
    )


class Broken(nn.Module):
    def __init__(self):
        super().__init__()
        self.act = nn.Tanh()

    def forward(self, x):
        x = self.act(x).sin()
        torch._dynamo.graph_break()
        return self.act(x).sin()


def test_graphs_after_a_break_are_told_apart_and_keep_the_whole_path(stand_in):
    model = InBlock(Broken())
    first, second = (
        layers_of("torch_compile", model, [torch.ones(2)]) for _ in range(2)
    )
    assert first == second
    assert_named_and_unique(first)
    assert [origin(x).module for x in first] == [
        "block.function.act",
        "block.function",
    ] * 2


@pytest.mark.parametrize("name", ["模块é", 'a"b;c%d', "n" * 5000])
def test_odd_module_names(name, caplog):
    model = nn.Sequential()
    model.add_module(name, nn.Tanh())
    (layer,) = layers_of("export", model, [torch.ones(2)])
    assert "API Usage Error" not in caplog.text
    assert name[:100] in layer.name and origin(layer).module.startswith(name[:100])
    assert max(len(layer.name.encode()), len(layer.metadata.encode())) < 4096


def test_a_node_with_no_metadata_is_not_given_an_origin():
    def forget(gm, settings):
        node = gm.graph.output_node().all_input_nodes[0]
        node.meta = {"val": node.meta["val"]}
        return gm

    with extra_pass(forget):
        (layer,) = layers_of("export", InBlock(torch.sin), [torch.ones(2)])
    assert (layer.name, layer.metadata) == (
        "[UNARY]-[aten_ops.sin.default]-[sin]",
        "node=sin",
    )


def test_a_weight_that_is_returned_as_it_is_leads_to_its_module():
    class Returning(nn.Linear):
        def forward(self, x):
            return x.sin(), self.weight

    model = nn.Sequential(Returning(2, 2))
    # The routes on which such a weight gets into the engine.
    options = {
        "use_fast_partitioner": False,
        "require_full_compilation": RELEASE >= (2, 15),
    }
    layers = layers_of("export", model, [torch.ones(2)], **options)
    (constant,) = [layer for layer in layers if layer.type == "CONSTANT"]
    assert constant.name.startswith("[CONSTANT]-[get_attr]-[0/")
    assert origin(constant).module == "0"


def test_a_folder_from_windows_stays_out_of_the_metadata():
    def from_windows(gm, settings):
        trace = 'File "C:\\Users\\ann\\net.py", line 7, in forward\n    x.sin()'
        gm.graph.output_node().all_input_nodes[0].meta["stack_trace"] = trace
        return gm

    with extra_pass(from_windows):
        (layer,) = layers_of("export", InBlock(torch.sin), [torch.ones(2)])
    assert layer.metadata == "module=block;node=sin;source=net.py:7"


def test_torchs_internal_module_path_never_shows():
    def by_rows(x):
        return x.reshape(x.shape[0] * 2, -1).sin()

    dynamic = [{0: torch.export.Dim("rows", min=2, max=8)}]
    layers = layers_of("export", InBlock(by_rows), [torch.ones(3, 4)], dynamic)
    assert_named_and_unique(layers)
    assert not [layer for layer in layers if "_empty_nn" in layer.metadata]


@pytest.mark.skipif(
    RELEASE < (2, 15), reason="earlier releases don't convert torch.cond"
)
def test_cond_branches():
    def choose(x):
        return torch.cond(
            x.sum() > 0, lambda v: v.sin() + 1, lambda v: v.sin() - 1, (x,)
        )

    events = Events()
    layers = layers_of("export", InBlock(choose), [torch.ones(3)], graph_hooks=events)
    assert_named_and_unique(layers)
    told = events.of("conversion")[-1].layers
    assert {"true_graph_0/sin", "false_graph_0/sin", "cond"} <= set(told)


def test_naming_has_no_side_effects():
    node = export(*models.shared()).graph.output_node().all_input_nodes[0]
    get_node_name = torch_tensorrt.dynamo.conversion.converter_utils.get_node_name
    assert [get_node_name(node) for _ in range(3)] == ["step.1/tanh_1"] * 3


@pytest.mark.parametrize("fast", [True, False], ids=["fast", "global"])
@pytest.mark.parametrize("path", PATHS)
def test_refittable_weights_keep_exactly_stocks_names(path, fast, stand_in):
    options = {"use_fast_partitioner": fast, "refittable": True}
    options["torch_executed_ops"] = {"torch.ops.aten.relu.default"}
    with stock():
        theirs = layers_of(path, *models.resnet(), **options)
    ours = layers_of(path, *models.resnet(), **options)

    def weighted(layers):
        return [layer.name for layer in layers if layer.type in WEIGHTED]

    assert weighted(ours) == weighted(theirs) != []
    assert_named_and_unique([layer for layer in ours if layer.type not in WEIGHTED])
    convolutions = [
        origin(layer).module for layer in ours if layer.type == "CONVOLUTION"
    ]
    assert all(re.search(r"(conv\d|downsample\.0)$", module) for module in convolutions)


def test_a_weight_that_is_named_after_a_tensor_keeps_stocks_name():
    def convolve(x):
        return torch.conv1d(x, torch.add(x, x, alpha=2))

    def weighted():
        layers = layers_of(
            "export", InBlock(convolve), [torch.ones(2, 1, 4)], refittable=True
        )
        return [layer.name for layer in layers if layer.type in WEIGHTED]

    with stock():
        theirs = weighted()
    assert any("_output_add" in name for name in theirs)
    assert weighted() == theirs


@pytest.mark.parametrize("path", PATHS)
def test_the_switch_gives_stocks_network(path, stand_in):
    with stock():
        theirs = layers_of(path, *models.vit())
    assert layers_of(path, *models.vit(), name_layers=False) == theirs


def test_the_cache_key_is_stocks_under_torch_compile(stand_in):
    from torch_tensorrt.dynamo._engine_cache import BaseEngineCache

    keys = []

    def hash_it(gm, settings):
        keys.append(BaseEngineCache.get_hash(gm, [], settings))
        return gm

    with extra_pass(hash_it):
        with stock():
            by_torch_compile(*models.shared(), dryrun=True)
        by_torch_compile(*models.shared(), dryrun=True)
    assert len(keys) == 2 and keys[0] == keys[1]


texts = st.text(st.characters(codec="utf-8"), max_size=40)


@settings(derandomize=True, database=None, max_examples=100)
@given(st.lists(st.tuples(st.none() | texts, texts, st.none() | texts), unique=True))
def test_metadata_survives_fusion_and_the_inspectors_json(parts):
    origins = [layer_metadata.LayerOrigin(*part) for part in parts]
    fused = "".join(
        layer_metadata.encode(origin) + "\x1e\x1f"[place % 2]
        for place, origin in enumerate(origins)
    )
    inspected = '{"Layers": [{"Name": "k", "Metadata": "%s"}]}' % fused  # noqa: UP031
    (kernel,) = kernels.read_inspector("engine", inspected)
    assert list(kernel.origins) == origins
    assert ("origin unknown" in str(kernel)) == (not origins)


def test_listing_kernels_says_what_it_needs():
    with pytest.raises(ValueError, match="debug=True"):
        kernels.read_inspector("engine", json.dumps({"Layers": ["a name alone"]}))
    with pytest.raises(ValueError, match="no TensorRT engine"):
        debugtrt.list_kernels(nn.Tanh())


@pytest.mark.parametrize("family", ["resnet", "bert"])
def test_outputs_are_stocks_and_kernels_map_to_modules(family):
    model, inputs = on_device(*models.FAMILIES[family]())
    with stock():
        theirs = by_export(model, inputs)
    ours = by_export(model, inputs, debug=True)
    torch.testing.assert_close(ours(*inputs), theirs(*inputs), atol=1e-3, rtol=1e-3)

    found = debugtrt.list_kernels(ours)
    paths = {path for path, _ in model.named_modules()}
    assert any(kernel.modules for kernel in found)
    for kernel in found:
        assert set(kernel.modules) <= paths
        assert kernel.modules or "origin unknown" in str(kernel)


@pytest.mark.cuda
@pytest.mark.parametrize("built_by_stock", [True, False])
def test_refit_works_between_stock_and_patched(built_by_stock):
    model, inputs = on_device(*models.resnet())
    other = models.ResNet18(width=8).eval().cuda()

    def build():
        return by_export(model, inputs, immutable_weights=False)

    def refit(compiled):
        return torch_tensorrt.dynamo.refit_module_weights(
            compiled, export(other, inputs)
        )

    refitted = refit(stock()(build)()) if built_by_stock else stock()(refit)(build())
    torch.testing.assert_close(refitted(*inputs), other(*inputs), atol=1e-2, rtol=1e-2)


@pytest.mark.gpu
def test_a_saved_engine_reloads_without_debugtrt(tmp_path):
    model, inputs = on_device(*models.shared())
    compiled = by_export(model, inputs, graph_hooks=lambda gm, info: None, debug=True)
    torch_tensorrt.save(
        compiled, str(tmp_path / "m.pt2"), arg_inputs=inputs, retrace=False
    )
    code = """if True:
        import sys
        sys.modules["debugtrt"] = None
        import torch, torch_tensorrt
        print(torch.export.load("m.pt2").module()(torch.ones(2, 8).cuda()).shape)
    """
    assert "[2, 8]" in python("-c", code, cwd=tmp_path).stdout


def test_tensorrts_log_quotes_no_control_character_of_a_modules_name(caplog):
    troubles.skip_if_mended(troubles.in_a_lazily_checked_layer)
    model, (block, inputs) = nn.Sequential(), troubles.in_a_lazily_checked_layer()
    model.add_module("red\x1b[31m\nforged", block)
    with pytest.raises(Exception, match="While executing"):
        by_export(model, inputs)
    logged = [r.getMessage() for r in caplog.records if "TensorRT Conv" in r.name]
    assert any(r"red\x1b[31m\nforged" in text for text in logged)
    assert not any("\x1b" in text for text in logged)


@pytest.mark.skipif(RELEASE > (2, 12), reason="later releases have no weak typing")
def test_a_modules_name_does_not_make_an_output_bool(monkeypatch):
    interpreter = torch_tensorrt.dynamo.conversion.TRTInterpreter
    usual, words = interpreter.output, []

    def output(self, target, args, kwargs):
        words.extend(w for t in pytree.tree_leaves(args) for w in t.name.split("_"))
        return usual(self, target, args, kwargs)

    def weakly_typed(self):  # which TensorRT-RTX never is
        self.compilation_settings.use_explicit_typing = False
        construct(self)

    construct = interpreter._construct_trt_network_def
    monkeypatch.setattr(interpreter, "_construct_trt_network_def", weakly_typed)
    monkeypatch.setattr(interpreter, "output", output)
    model = nn.Sequential()
    model.add_module("add_and_norm", nn.Tanh())
    by_export(model, [torch.ones(2)])
    assert "tanh" in " ".join(words) and "and" not in words
