import dataclasses
import inspect

import pytest
import torch

from debugtrt.launch.errors import LaunchError
from debugtrt.launch.option_types import option_types
from debugtrt.launch.options import read_options
from support import torch_tensorrt

TOPK, SIN = "torch.ops.aten.topk.default", "torch.ops.aten.sin.default"


def read(text):
    name, _, value = text.partition("=")
    return read_options([(name, value)])[name]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("require_full_compilation=no", False),
        ("require_full_compilation=OFF", False),
        ("require_full_compilation='False'", False),
        ("truncate_double=1", True),
        ("debug=yes", True),
        ("strict=on", True),
        ("dryrun=no", False),
        ("dryrun=True", True),
        ("dryrun=null", False),
        ("dryrun=disabled", False),
        ("dryrun=report", "report"),
        ("dryrun=table", "table"),
        ("dryrun=./no", "./no"),
        ("timing_cache_path=123", "123"),
        ('timing_cache_path="C:\\temp\\new"', "C:\\temp\\new"),
        ("optimization_level='3'", 3),
        ("optimization_level=None", None),
        ("workspace_size=1<<30", 2**30),
        ("workspace_size=2e9", 2 * 10**9),
        ("l2_limit_for_tiling=-1", -1),
        ("autocast_max_output_threshold=512", 512.0),
        ("autocast_low_precision_type=bf16", torch.bfloat16),
        ("autocast_low_precision_type=torch.half", torch.float16),
        ("enabled_precisions=fp16", {torch.float16}),
        ("enabled_precisions={torch.float, dtype.f16}", {torch.float32, torch.float16}),
        (f"torch_executed_ops={TOPK}", {TOPK}),
        (f'torch_executed_ops={{"{TOPK}", "{SIN}"}}', {TOPK, SIN}),
        ("torch_executed_ops=[aten.topk.default, aten::sin.default]", {TOPK, SIN}),
        ("torch_executed_ops=topk", {TOPK, "torch.ops.aten.topk.values"}),
        ("torch_executed_ops=mine.op", {"torch.ops.mine.op.default"}),
        ("torch_executed_ops=operator.getitem", {"_operator.getitem"}),
        ("torch_executed_ops=topk.default", {TOPK}),
        ("torch_executed_ops=add.Tensor", {"torch.ops.aten.add.Tensor"}),
        ("torch_executed_ops=F.relu6", {"torch.ops.aten.relu6.default"}),
        ("torch_executed_ops=math.ceil,torch.sym_max", {"math.ceil", "torch.sym_max"}),
        ("torch_executed_ops={}", set()),
        ("autocast_excluded_nodes=^a{1,2}$,b", {"^a{1,2}$", "b"}),
        ("autocast_excluded_nodes={'^a{1,2}$'}", {"^a{1,2}$"}),
        ("tiling_optimization_level=none", "none"),
        ("device=1", "cuda:1"),
        ("ir=torch_compile", "torch_compile"),
        ("engine_capability=safety", torch_tensorrt.EngineCapability.SAFETY),
    ],
)
def test_the_usual_spellings(text, expected):
    assert read(text) == expected and type(read(text)) is type(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("require_full_compilation=flase", "takes true or false, and got 'flase'"),
        ("require_full_compilation=", "takes true or false"),
        ("dryrun=ture", "takes true, false or a file"),
        ("optimization_level=three", "takes a whole number"),
        ("optimization_level=9", "takes one of 0, 1, 2, 3, 4, 5"),
        ("min_block_size=1.5", "takes a whole number"),
        ("min_block_size=None", "takes a whole number"),
        ("autocast_low_precision_type=tensor", "takes a dtype"),
        ("torch_executed_ops=aten.topkk", "Did you mean 'topk'?"),
        ("torch_executed_ops=aten.add.tensor", "It has Tensor"),
        ("torch_executed_ops=torch.topkk", "Did you mean 'topk'?"),
        ("torch_executed_ops=operator.getitm", "Did you mean 'getitem'?"),
        ("torch_executed_ops=torch.nn.Conv2d", "takes ops, such as"),
        ("torch_executed_ops=1+2", "takes ops, such as"),
        ("device=cpu", "takes a GPU"),
        ("custom_engine_cache=x", "only a script can give"),
        ("inputs=1", "no compile option named"),
    ],
)
def test_the_rest_is_refused(text, message):
    with pytest.raises(LaunchError) as refusal:
        read(text)
    assert message in str(refusal.value)


def test_every_option_is_known_and_takes_its_own_default():
    settings = torch_tensorrt.dynamo.CompilationSettings()
    defaults = {f.name: getattr(settings, f.name) for f in dataclasses.fields(settings)}
    for function in (torch_tensorrt.compile, torch_tensorrt.dynamo.compile):
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.default is not parameter.empty and "inputs" not in name:
                defaults[name] = parameter.default
    for ours in ("graph_hooks", "name_layers"):
        defaults.pop(ours, None)
    assert set(defaults) <= set(option_types())
    for name, default in defaults.items():
        if type(default) in (bool, int, float, str, type(None)):
            assert read(f"{name}={default}") == default, name
