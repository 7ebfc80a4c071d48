"""What runs in 8 bits, what does not build, and how the page shows it."""

import contextlib

import pytest
import torch
from modelopt.torch.quantization.utils import export_torch_mode

import debugtrt
from quantized.quantizing import compiled, convolutions, perceptron, quantized
from render import conftest
from support import export, python

browser, page, visit = conftest.browser, conftest.page, conftest.visit
recorded, report_of = conftest.recorded, conftest.report_of


def record(folder, model, x, *hooks, **options):
    with contextlib.suppress(RuntimeError):
        compiled(model, x, *hooks, debugtrt.Recorder(folder), **options)
    return debugtrt.load(folder)


@pytest.fixture(scope="module")
def one_in_half(tmp_path_factory):
    model, x = quantized(*perceptron(), dtype=torch.float16)
    model[2].input_quantizer.disable()
    return record(tmp_path_factory.mktemp("half"), model, x, debugtrt.CheckPrecision())


def test_a_layer_that_runs_wider_is_listed_with_the_reason(one_in_half):
    report = one_in_half.kernels()
    work = report["precision"]
    assert work["multiply_adds"] == 16 * 64 * (64 + 64 + 16)
    assert work["shares"] == {"FP8": 55.56, "float16": 44.44}
    (layer,) = work["run_wider"]
    assert (layer["module"], layer["precision"]) == ("2", "float16")
    assert "not in FP8, because its input is not quantized" in report.text
    (engine,) = report["engines"]
    products = [k for k in engine["kernels"] if k["kind"] == "fully_connected"]
    assert [(k["modules"][0], k["precision"]) for k in products] == [
        ("0", "FP8"),
        ("4", "FP8"),
    ]


@pytest.mark.parametrize(
    "recipe", ["INT8", pytest.param("NVFP4", marks=pytest.mark.cuda)]
)
def test_other_formats(recipe, tmp_path):
    recording = record(tmp_path, *quantized(*perceptron(), recipe, torch.float16))
    assert recording.kernels()["precision"]["shares"] == {recipe: 100}


def test_convolutions_in_pytorch_count_by_their_work(tmp_path):
    left = {"torch.ops.aten.convolution.default"}
    recording = record(tmp_path, *quantized(*convolutions()), torch_executed_ops=left)
    work, totals = recording.kernels()["precision"], recording.summary()["totals"]
    assert work["shares"]["in PyTorch"] > 97 and totals["tensorrt_work_share"] < 3
    assert totals["tensorrt_share"] > 50
    assert [layer["reason"] for layer in work["run_wider"][:2]] == [
        "it is left to PyTorch"
    ] * 2


def test_a_build_that_fails_names_the_layers_and_what_does_build(tmp_path):
    answer = record(tmp_path, *quantized(*convolutions(), "INT8")).why()
    assert "builds no INT8 convolution" in answer.headline
    assert [text[-1] for label, text in answer.rows if label == "in INT8"] == ["0", "2"]
    assert ("it builds", "FP8 convolutions, FP8 matmuls, INT8 matmuls") in answer.rows


def test_reduce_names_an_op_that_is_not_registered(tmp_path):
    model, x = quantized(*perceptron())
    with export_torch_mode():
        torch.export.save(export(model, [x]), tmp_path / "model.pt2")
    # That process has no ModelOpt on its path.
    done = python("-m", "debugtrt", "reduce", "model.pt2", "-o", "out", cwd=tmp_path)
    assert done.returncode == 2 and "Write it again" not in done.stderr
    assert "tensorrt.quantize_op" in done.stderr and "--import" in done.stderr


@pytest.mark.browser
def test_the_page_draws_the_quantizers_and_colours_the_kernels(
    one_in_half, page, visit
):
    from playwright.sync_api import expect

    visit(one_in_half, "view=precision")
    (table,) = (f for f in one_in_half.compile().findings if f.kind == "quantization")
    first = page.locator(".precision table").first.locator("tr").nth(1)
    expect(first).to_contain_text(table.facts["quantizers"][0]["module"])
    colours = {
        page.locator(".chip", has_text=name).last.evaluate(
            "e => getComputedStyle(e).color"
        )
        for name in ("FP8", "float16")
    }
    assert len(colours) == 2
    first.get_by_role("button").click()
    expect(page.locator(".precision")).to_have_count(0)
