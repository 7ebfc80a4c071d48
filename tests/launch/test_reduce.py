import os
import re
import signal
import subprocess
import sys

import pytest
import torch
from torch import nn

import troubles
from debugtrt.cli import main
from debugtrt.launch.reduce.outcome import ReduceError
from debugtrt.launch.reduce.reduction import Job, reduce
from support import RELEASE, InBlock, export, line_of, python

SMALL_BLOCKS = {"min_block_size": 1}
# debugtrt stays only to let Torch-TensorRT be imported where there is no GPU.
ON_STOCK = """
import debugtrt, runpy
debugtrt.detach()
runpy.run_path("repro.py", run_name="__main__")
"""

CONVERTERS = """
import os, time, torch
from torch_tensorrt.dynamo.conversion._ConverterRegistry import (
    ConverterPriority, dynamo_tensorrt_converter)

def converter(op):
    return dynamo_tensorrt_converter(op, priority=ConverterPriority.HIGH)

converter(torch.ops.aten.cosh.default)(lambda *_: os.abort())
converter(torch.ops.aten.sinh.default)(lambda *_: time.sleep(3600))

@converter(torch.ops.aten.atan.default)
def refuse(ctx, target, args, kwargs, name):
    fed = "an input" if args[0].is_network_input else "a layer"
    raise ValueError(f"fed by {fed}")
"""

PASS = """
import torch
from torch_tensorrt.dynamo.lowering.passes._aten_lowering_pass import _aten_lowering_pass

@_aten_lowering_pass
def cap_constants(gm, settings):
    for constant in gm.parameters():
        constant.data.clamp_(max=100)
    return gm
"""


def saved(folder, *case):
    torch.manual_seed(0)
    torch.export.save(export(*case), folder / "model.pt2")
    return folder / "model.pt2"


def job(folder, case, plugin=None, **more):
    imports = []
    if plugin:
        (folder / "plugin.py").write_text(plugin)
        imports = [str(folder / "plugin.py")]
    return Job(saved(folder, *case), folder / "out", SMALL_BLOCKS, imports, **more)


def command(folder, case, plugin, *arguments):
    """In a process of its own, which the plugin may spoil."""
    job(folder, case, plugin)
    options = "-o", "out", "--import", "plugin.py", *arguments
    return [sys.executable, "-m", "debugtrt", "reduce", "model.pt2", *options]


def run(folder, *arguments):
    return subprocess.run(
        command(folder, *arguments), cwd=folder, capture_output=True, text=True
    )


def ops_in(folder):
    return re.findall(r"aten\.(\w+)\.\w+\(", (folder / "out/repro.py").read_text())


def chain(*ops):
    def apply(x):
        for op in ops:
            x = op(x)
        return x

    return InBlock(apply), [torch.rand(2, 3)]


class Buried(nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner
        self.rest = nn.Sequential(
            *(m for _ in range(15) for m in (nn.Softsign(), nn.Tanh()))
        )

    def forward(self, *inputs):
        before = self.rest(inputs[-1])
        return self.inner(*inputs[:-1]), self.rest(-before)


@pytest.mark.parametrize(
    ("trouble", "op"),
    [
        (troubles.in_decomposition, "scatter_add"),
        (troubles.in_converter, "adaptive_avg_pool2d"),
        (troubles.in_a_lazily_checked_layer, "topk"),
        (troubles.at_an_engine_input, "to"),
    ],
)
def test_buried_failure_reduces_to_a_few_ops(trouble, op, tmp_path):
    troubles.skip_if_mended(trouble)
    model, inputs, *dynamic = trouble()
    dynamic = [[*shapes, {}] for shapes in dynamic]
    result = reduce(
        job(tmp_path, (Buried(model), [*inputs, torch.ones(1, 4)], *dynamic))
    )

    assert result.original_ops > 60 and result.ops == len(ops_in(tmp_path)) <= 5
    assert op in ops_in(tmp_path)
    assert sorted(os.listdir(tmp_path / "out")) == ["report.md", "repro.py"]


@pytest.mark.slow
def test_build_failure_that_names_no_layer(tmp_path, capsys):
    program = saved(tmp_path, *troubles.in_the_build())
    assert main(["reduce", str(program), "-o", str(tmp_path / "out")]) == 0
    said = capsys.readouterr()

    message = re.search(r"It fails in conversion: TensorRT says: (.*)", said.err)[1]
    assert "trial 2" in said.err and "none of the model's weights" in said.out
    assert len(ops_in(tmp_path)) <= 15
    assert "debugtrt" not in (tmp_path / "out/repro.py").read_text()
    again = python("-c", ON_STOCK, cwd=tmp_path / "out")
    assert again.returncode == 1 and message in again.stderr
    report = (tmp_path / "out/report.md").read_text()
    for fact in (
        message,
        f"torch {torch.__version__}",
        "min_block_size=1",
        "class Repro",
    ):
        assert fact in report


def test_does_not_drift_to_another_failure(tmp_path):
    done = run(
        tmp_path,
        chain(torch.sin, torch.cos, torch.exp, torch.atan, torch.neg),
        CONVERTERS,
    )
    assert "fails another way" in done.stderr and "fed by a layer" in done.stdout
    assert ops_in(tmp_path) == ["exp", "atan"]


def test_survives_crashes(tmp_path):
    case = chain(torch.sin, torch.cosh, torch.exp)
    done = run(tmp_path, case, CONVERTERS, "--set", "min_block_size=1")
    assert done.returncode == 0 and "killed by SIGABRT" in done.stdout
    assert ops_in(tmp_path) == ["cosh"]


def test_survives_hangs(tmp_path):
    arguments = "--set", "min_block_size=1", "--hang-after", "6"
    done = run(tmp_path, chain(torch.sinh, torch.exp), CONVERTERS, *arguments)
    assert done.returncode == 0 and "in conversion: a hang" in done.stdout
    assert ops_in(tmp_path) == ["sinh"]


def test_interrupt_keeps_the_best_so_far_and_resume_goes_on(tmp_path):
    case = chain(*[torch.sin] * 2, torch.cosh, *[torch.cos] * 2)
    arguments = command(tmp_path, case, CONVERTERS)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, cwd=tmp_path, **pipes) as process:
        next(line for line in process.stderr if "fails the same way" in line)
        process.send_signal(signal.SIGTERM)
        said, _ = process.communicate()
    assert process.returncode == 130 and "Stopped early: interrupted" in said
    assert "cosh" in ops_in(tmp_path) and (tmp_path / "out/report.md").exists()

    best = len(ops_in(tmp_path))
    resumed = subprocess.run([*arguments, "--resume"], cwd=tmp_path, **pipes)
    assert f"trial 2: {best} op(s), fails the same way" in resumed.stderr
    assert "cosh" in ops_in(tmp_path) and len(ops_in(tmp_path)) <= best
    assert sorted(os.listdir(tmp_path / "out")) == ["report.md", "repro.py"]
    report = (tmp_path / "out/report.md").read_text()
    assert (
        "plugin.py:9 in <lambda>" in report
        and str(tmp_path) not in report.partition("## To")[0]
    )
    assert f"cosh   {line_of(chain, 'op(x)')}   in module block" in report


def test_spent_budget_says_so(tmp_path):
    with pytest.raises(ReduceError, match="Give a larger --budget"):
        reduce(job(tmp_path, chain(torch.sin), budget=1e-9))
    assert os.listdir(tmp_path / "out") == []


def test_wrong_result_that_depends_on_a_weight(tmp_path):
    model = nn.Sequential(
        nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Hardtanh(-500, 500)
    )
    model[2].bias.data[1] = 300
    done = run(tmp_path, (model, [torch.ones(2, 4)]), PASS)

    assert "post_lowering cap_constants" in done.stdout
    assert ops_in(tmp_path) == ["linear"]
    (kept,) = torch.load(tmp_path / "out/tensors.pt").values()
    assert torch.equal(kept, model[2].bias.cpu())
    for text in (done.stdout, (tmp_path / "out/report.md").read_text()):
        assert "Check that you may share them" in text
    again = python("-c", ON_STOCK, cwd=tmp_path / "out", DEBUGTRT_STAND_IN="1")
    assert "Tensor-likes are not close" in again.stderr


@pytest.mark.skipif(RELEASE >= (2, 15), reason="copies the constant")
def test_aliased_output(tmp_path):
    case = (
        InBlock(lambda x: (x.sin().cos(), torch.zeros(4, device=x.device))),
        [torch.ones(2)],
    )
    assert reduce(job(tmp_path, case)).failure.place.stage == "constant_fold"
    assert ops_in(tmp_path) == ["zeros"]
    again = python("-c", ON_STOCK, cwd=tmp_path / "out", DEBUGTRT_STAND_IN="1")
    assert "Tensor-likes are not close" in again.stderr


WRONG_CONVERTERS = """
import torch
from torch_tensorrt.dynamo.conversion import impl
from torch_tensorrt.dynamo.conversion._ConverterRegistry import (
    ConverterPriority, dynamo_tensorrt_converter)

@dynamo_tensorrt_converter(
    torch.ops.aten.tan.default, priority=ConverterPriority.HIGH, supports_dynamic_shapes=True)
def wrong_from_six_rows_on(ctx, target, args, kwargs, name):
    size = impl.shape.shape(ctx, target, None, name, args[0], 0)
    excess = impl.elementwise.floor_divide(ctx, target, None, name, size, 6)
    tangent = impl.unary.tan(ctx, target, None, name, args[0])
    return impl.elementwise.add(ctx, target, None, name, tangent, excess)
"""


def test_a_network_that_is_wrong_at_the_largest_size(tmp_path):
    dynamic = [{0: torch.export.Dim("rows", min=2, max=7)}]
    case = (
        *chain(torch.sin, torch.exp, torch.sqrt, torch.tan, torch.cos, torch.neg),
        dynamic,
    )
    done = run(tmp_path, case, WRONG_CONVERTERS)

    assert "is converted wrongly at the largest size" in done.stdout
    assert ops_in(tmp_path) == ["tan"]
    assert "allow_tf32 = False" in (tmp_path / "out/repro.py").read_text()
    again = python("-c", ON_STOCK, cwd=tmp_path / "out", DEBUGTRT_STAND_IN="network")
    assert "Tensor-likes are not close" in again.stderr


def test_model_that_does_not_fail(tmp_path, capsys):
    program = saved(tmp_path, *chain(torch.sin))
    assert main(["reduce", str(program), "-o", str(tmp_path / "out")]) == 2
    assert "nothing to reduce" in capsys.readouterr().err.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.pt2"], "missing.pt2 is not a file"),
        (["repro.py"], "is no .pt2 archive"),
        (["model.pt2", "-o", "."], "repro.py exists"),
        (["model.pt2", "-o", "repro.py"], "it is a file"),
        (["model.pt2", "--import", "missing.py"], "missing.py is not a file"),
        (["model.pt2", "--set", "min_blok_size=1"], "min_block_size"),
    ],
)
def test_bad_input_gets_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    saved(tmp_path, *chain(torch.sin))
    (tmp_path / "repro.py").write_text("mine")
    assert main(["reduce", *arguments]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and (tmp_path / "repro.py").read_text() == "mine"


def test_the_command_gives_a_cuda_model_the_software_gpu(tmp_path, monkeypatch):
    if not torch.cuda.is_available():
        pytest.skip("needs a build of torch for CUDA")
    monkeypatch.delenv("DEBUGTRT_STAND_IN")
    plugin = CONVERTERS + "assert torch.ones(1).cuda().is_cuda\n"
    done = run(tmp_path, chain(torch.atan), plugin, "--set", "min_block_size=1")
    assert done.returncode == 0 and ops_in(tmp_path) == ["atan"], done.stderr


@pytest.mark.slow
def test_the_script_has_the_roundest_values_that_still_fail(tmp_path):
    def sign_of(card):
        return torch.where(card > 7712, card, -card)

    cards = torch.tensor([4111222233330444, 4111222233330445] * 8)
    script = reduce(job(tmp_path, (InBlock(sign_of), [cards]))).script
    assert f"torch.randint(1, {2**40}, (16,))" in script.text
    assert not script.tensors and not script.own and "7712" not in script.text
