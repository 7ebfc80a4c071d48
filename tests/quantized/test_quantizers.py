"""--precision on a quantized model: which quantizer, why, and what helps."""

import copy
import os

import modelopt.torch.quantization as mtq
import pytest
import torch
import torch_tensorrt
from modelopt.torch.quantization.utils import export_torch_mode

import debugtrt
from quantized.quantizing import checked, compiled, convolutions, perceptron, quantized
from support import PATHS, ROOT, InBlock, python

FAULTS = [
    ("FP8", "2.input_quantizer", 1e6, "too wide"),
    ("FP8", "0.weight_quantizer", 0.1, "too narrow"),
    ("INT8", "4.input_quantizer", 100, "too wide"),
    ("INT8", "2.weight_quantizer", 0.1, "too narrow"),
    pytest.param(
        "NVFP4", "2.input_quantizer", 0.02, "too narrow", marks=pytest.mark.cuda
    ),
]


@pytest.mark.parametrize(("recipe", "name", "factor", "cause"), FAULTS)
def test_a_bad_range_is_named_and_each_remedy_does_what_it_says(
    recipe, name, factor, cause
):
    model, x = quantized(*perceptron(), recipe)
    healthy, faults = checked(model, x)
    assert not faults and 0 < healthy["relative_error"] < 0.3

    model.get_submodule(name).amax *= factor
    table, (fault,) = checked(model, x)
    first = table["quantizers"][0]
    assert (first["module"], first["format"], first["cause"]) == (name, recipe, cause)
    assert first["zeroed" if factor > 1 else "clipped"] > 0.2 and first["snr_db"] < 10
    assert first["calibrated"] / first["seen"] == pytest.approx(factor, rel=0.1)
    assert (fault["module"], fault["cause"], fault["preview"]) == (
        name,
        "quantization",
        False,
    )
    assert cause in fault["message"] and "only the example" in fault["message"]

    assert len(fault["remedies"]) == 2
    for remedy in fault["remedies"]:
        mended = copy.deepcopy(model)
        exec(remedy["code"], {"mtq": mtq, "model": mended})
        after, faults = checked(mended, x)
        assert not faults and remedy["works"]
        assert after["relative_error"] == pytest.approx(
            remedy["relative_error"], rel=0.02
        )


def test_a_quantizer_is_ranked_by_the_outputs_and_not_by_its_own_error():
    class Branches(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.main, self.faint = torch.nn.Linear(64, 64), torch.nn.Linear(64, 64)

        def forward(self, x):
            return self.main(x) + 1e-4 * self.faint(x)

    model, x = quantized(Branches(), perceptron()[1])
    model.faint.input_quantizer.amax *= 1e-3
    table, faults = checked(model, x)
    rows = {row["module"]: row for row in table["quantizers"]}
    assert not faults and rows["faint.input_quantizer"]["snr_db"] < 1
    assert [name.split(".")[0] for name in rows][:2] == ["main", "main"]


def test_a_few_outlying_channels():
    model, x = perceptron()
    x[:, 5] *= 500
    model[0].weight.data[:, 5] = 0
    _, (fault,) = checked(*quantized(model, x, "INT8"))
    assert fault["module"] == "0.input_quantizer"
    assert "outlying channels: 1 of 64" in fault["message"]


@pytest.mark.parametrize("path", PATHS.values())
def test_two_bad_ranges_are_both_switched_off_and_no_third(path):
    model, x = quantized(*convolutions(), dtype=torch.float16)
    for layer in (0, 4):
        model[layer].input_quantizer.amax *= 0.15
    _, (fault,) = checked(model, x, path=path)
    assert sorted(fault["remedies"][0]["modules"]) == [
        "0.input_quantizer",
        "4.input_quantizer",
    ]


def test_a_model_that_returns_labels_is_measured_by_its_scores():
    model, x = quantized(*perceptron())
    labels = torch.nn.Sequential(model, InBlock(lambda scores: scores.argmax(-1)))
    assert (
        checked(labels, x)[0]["relative_error"]
        == checked(model, x)[0]["relative_error"]
    )


def test_invented_inputs_prove_nothing_of_a_range():
    model, x = perceptron()
    model, x = quantized(model, x / 1000, "INT8")
    check, spec = debugtrt.CheckPrecision(), torch_tensorrt.Input(x.shape)
    with export_torch_mode():
        torch_tensorrt.compile(model, inputs=[spec], graph_hooks=[check], dryrun=True)
    (doubt,) = (
        found for found in check.findings if found.get("cause") == "quantization"
    )
    assert doubt["level"] == "unchecked" and "invented" in doubt["message"]


def test_the_check_leaves_the_model_as_it_was():
    model, x = quantized(*perceptron())
    before, states = copy.deepcopy(model.state_dict()), []
    for hooks in ([], [debugtrt.CheckPrecision()]):
        torch.manual_seed(0)
        compiled(model, x, *hooks, dryrun=True)
        states.append(torch.get_rng_state())
    assert all(
        torch.equal(before[key], value) for key, value in model.state_dict().items()
    )
    assert all(weight.grad is None for weight in model.parameters())
    assert torch.equal(*states)


PROGRAM = """
import torch
from quantized.quantizing import compiled, perceptron, quantized

model, x = quantized(*perceptron())
junk = compiled(model, x * 50)
junk(torch.zeros_like(x))
junk(x)
drifting = compiled(model, x)
for scale in (1, 1, 50):
    drifting(x * scale)
"""


def test_real_calls_take_the_place_of_the_example(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    path = os.pathsep.join([str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
    command = ["-m", "debugtrt", "run", "--precision", "-o", "out", "program.py"]
    done = python(*command, cwd=tmp_path, PYTHONPATH=path)
    assert done.returncode == 1, done.stderr
    junk, drifting = debugtrt.load(tmp_path / "out").compiles
    assert not any(found.is_fault for found in junk.findings)
    (table,) = (found for found in junk.findings if found.kind == "quantization")
    assert "The check saw 1 of the program's calls" in table.message
    (fault,) = (found for found in drifting.findings if found.is_fault)
    assert fault.facts["call"] == 3 and "too narrow" in fault.message
    assert fault.message in done.stderr and "call 3 (program.py:11)" in fault.message


@pytest.mark.slow
def test_pretrained_resnet_with_one_bad_scale():
    import timm

    torch.manual_seed(0)
    images = torch.nn.functional.interpolate(
        torch.randn(16, 3, 12, 12), size=96, mode="bicubic"
    )
    model, images = quantized(
        timm.create_model("resnet18.a1_in1k", pretrained=True), images
    )
    assert not checked(model, images[:2])[1]
    model.layer2[0].conv1.input_quantizer.amax *= 100_000
    _, (fault,) = checked(model, images[:2])
    assert fault["module"] == "layer2.0.conv1.input_quantizer"
    assert "far too wide" in fault["message"]
