import contextlib
import io
import logging
import random

import pytest
import torch
from torch.export import Dim

import models
import troubles
from debugtrt.core import partition_notes
from debugtrt.format.migrations import Migration
from debugtrt.format.partition_report import PartitionReport
from support import (
    RELEASE,
    Events,
    InBlock,
    by_export,
    by_torch_compile,
    export,
    line_of,
    torch_tensorrt,
)

both_partitioners = pytest.mark.parametrize(
    "fast", [True, False], ids=["fast", "global"]
)


def report_of(*arguments, **options):
    events = Events()
    by_export(*arguments, graph_hooks=events, **{"dryrun": True, **options})
    return events[-1].report


def reasons(report):
    return {f.op.split(".")[-2]: f.reason for f in report.fallbacks}


@pytest.mark.smoke
@both_partitioners
def test_each_fallback_has_its_reason_and_place(fast, capsys):
    options = {**troubles.FOUR_FALLBACKS, "use_fast_partitioner": fast}
    report = report_of(*troubles.four_fallbacks(), **options)

    assert reasons(report) == {
        "digamma": "no_converter",
        "tanh": "block_too_small",
        "floor": "excluded_by_user",
        "max_pool2d": "converter_rejected",
    }
    pool = report.fallbacks[-1]
    assert "validator" in pool.detail and pool.module == "block"
    assert pool.source == line_of(troubles.four_fallbacks, "max_pool2d")
    layout = [(s.runs_in, s.ops) for s in report.segments]
    assert layout == [("tensorrt", 3), ("torch", 4), ("tensorrt", 3)]
    assert report.segments[1].inputs[0].endswith("(1, 1, 12, 12)@float32")
    assert report.segments[1].outputs[0].endswith("(1, 1, 3, 3)@float32")
    assert PartitionReport.from_dict(report.to_dict()) == report

    text = capsys.readouterr().out
    assert (
        "The graph consists of 10 Total Operators, of which 7 operators are supported, "
        "70.0% coverage\n"
    ) in text
    assert text.index("60.0% of the operators run in TensorRT: 6 of 10") < text.index(
        "The graph consists"
    )
    assert "\n  min_block_size  " in text and "workspace_size" not in text
    assert "workspace_size" in [setting.name for setting in report.settings]
    assert [s.bytes_in for s in report.segments] == [0, 12 * 12 * 4, 3 * 3 * 4]
    assert "split: 576 bytes cross" in text
    assert max(map(len, text.splitlines())) < 160


def test_causes_are_ranked_by_the_splits_that_they_make():
    def mixed(x):
        x = x.digamma().digamma().digamma().sin()
        return x.lgamma().cos().lgamma().exp()

    causes = report_of(InBlock(mixed), [torch.ones(2)]).causes
    ranked = [(c.op.split(".")[-2], c.nodes, c.splits) for c in causes]
    assert ranked == [("lgamma", 2, 2), ("digamma", 3, 0)]


def test_a_converter_for_static_shapes_only():
    registry = torch_tensorrt.dynamo.conversion._ConverterRegistry
    op = torch.ops.aten.digamma.default
    registry.dynamo_tensorrt_converter(op)(lambda *args: None)
    try:
        report = report_of(
            InBlock(torch.digamma), [torch.ones(3)], [{0: Dim("n", max=9)}]
        )
    finally:
        del registry.DYNAMO_ATEN_CONVERTERS[op]
    assert reasons(report) == {"digamma": "dynamic_shape"}


@pytest.mark.skipif(RELEASE < (2, 13), reason="the option came with 2.13")
def test_data_dependent_outputs():
    model = InBlock(lambda x: x.sin().nonzero())
    report = report_of(model, [torch.ones(3)], fallback_data_dependent_ops=True)
    assert reasons(report)["nonzero"] in ("data_dependent_output", "converter_rejected")


@both_partitioners
def test_a_getitem_counts_with_the_op_that_it_unpacks(fast, capsys):
    model = InBlock(lambda x: torch.frexp(x.sin())[0])
    report = report_of(model, [torch.ones(3)], use_fast_partitioner=fast)
    assert [(f.node, f.reason) for f in report.fallbacks] == [
        ("frexp", "no_converter"),
        ("getitem", "no_converter"),
    ]
    assert [(c.op, c.nodes, c.getitems) for c in report.causes] == [
        ("torch.ops.aten.frexp.Tensor", 1, 1)
    ]
    text = capsys.readouterr().out
    assert "frexp.Tensor: 1 (with 1 getitem)" in text and "_operator" not in text

    older = report.to_dict()
    del older["tensorrt_share"], older["fallbacks"][1]["unpacks"]
    record = {"type": "stage", "name": "x", "report": {**older, "causes": []}}
    Migration(2)(record)
    assert record["report"] == report.to_dict()


def blocks(*sizes):
    """Runs of supported ops with these sizes, and an unsupported op between them."""

    def function(x):
        for size in sizes:
            x = x.lgamma()
            for _ in range(size):
                x = x.sin()
        return x

    return InBlock(function), [torch.ones(3)]


@pytest.mark.parametrize(
    ("sizes", "advice"),
    [
        ([9], [(3, 1, True)]),  # 9 would change nothing
        ([4, 4, 5], [(3, 3, True)]),  # 5 would hand most of the work back
        ([9, 4, 1], [(9, 1, False), (3, 2, True), (1, 3, False)]),
    ],
)
def test_advice_marks_the_present_value_and_gains_something(sizes, advice, capsys):
    report = report_of(*blocks(*sizes), min_block_size=3)
    assert [(a.min_block_size, a.engines, a.present) for a in report.advice] == advice
    text = capsys.readouterr().out
    assert "min_block_size=3 (present)" in text
    assert ("Recommendations" in text) == (len(advice) > 1)


@both_partitioners
def test_the_bytes_of_a_split_are_those_of_the_largest_size(fast, capsys):
    model = InBlock(lambda x, y: x.sin().half().lgamma() * y)
    inputs, size = [torch.ones(3, 4), torch.ones(4)], [{0: Dim("n", max=9)}, {}]
    report = report_of(model, inputs, size, use_fast_partitioner=fast)
    # The model's own input `y` does not cross a split.
    crossing = [(s.bytes_in, s.bytes_vary) for s in report.segments]
    assert crossing == [(0, False), (72, True), (72, True)]
    assert "up to 72 bytes cross" in capsys.readouterr().out


def test_the_bytes_of_a_size_that_depends_on_data_are_a_bound():
    model = InBlock(lambda x: x.sin().nonzero().float().lgamma())
    last = report_of(model, [torch.ones(3)]).segments[-1]
    assert (last.bytes_in, last.bytes_vary) == (12, True)


@pytest.mark.parametrize("autograd", [False, True])
def test_torch_compile_inputs_have_the_users_names_and_no_weights(autograd, stand_in):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.mix = torch.nn.Linear(4, 4)
            self.register_buffer("shift", torch.ones(4))

        def forward(self, image, extras):
            return (self.mix(image) + self.shift).lgamma() * extras[1]

    events, size = Events(), [{0: Dim("n", min=2, max=9)}]
    by_torch_compile(
        Model(),
        [torch.ones(3, 4), torch.ones(2, 4)],
        size,
        graph_hooks=events,
        dryrun=True,
        use_distributed_mode_trace=autograd,
    )
    report = events.of("partition")[0].report

    def tensors(values):
        return [text.partition(":")[0] for text in values if "@float32" in text]

    assert tensors(report.inputs) == ["image", "extras"]
    assert set(tensors(report.segments[0].inputs)) <= {"image", "extras"}
    assert "image" in tensors(report.segments[0].inputs)


def test_there_is_a_report_when_nothing_is_supported(capsys):
    report = report_of(InBlock(torch.digamma), [torch.ones(3)])
    assert (report.engines, reasons(report)) == (0, {"digamma": "no_converter"})
    assert "no operator is supported" in capsys.readouterr().out


def test_full_coverage_with_no_engine_is_explained():
    report = report_of(
        InBlock(lambda x: x.sin().cos()), [torch.ones(3)], min_block_size=5
    )
    assert (report.coverage, report.tensorrt_share, report.engines) == (100.0, 0, 0)
    assert "min_block_size=5" in report.notes[0]
    assert [(a.min_block_size, a.engines) for a in report.advice] == [(2, 1)]


def test_an_exclusion_that_matches_nothing_is_pointed_out():
    report = report_of(
        InBlock(torch.sin), [torch.ones(3)], torch_executed_ops={"aten.sin"}
    )
    assert "Did you mean 'torch.ops.aten.sin.default'" in report.notes[0]


def test_scalar_dict_and_none_outputs():
    model = InBlock(lambda x: {"total": x.sum(), "nothing": None})
    report = report_of(model, [torch.ones(3)])
    assert report.outputs == "{'total': ()@float32, 'nothing': None}"


def test_ranges_are_the_ones_that_the_engine_gets():
    program = export(
        InBlock(torch.sin), [torch.ones(3, 4)], [{0: Dim("n", min=1, max=16)}]
    )
    spec = torch_tensorrt.Input(min_shape=(2, 4), opt_shape=(3, 4), max_shape=(8, 4))
    events = Events()
    torch_tensorrt.dynamo.compile(program, [spec], min_block_size=1, graph_hooks=events)
    used = events.of("conversion")[-1].inputs[0].shape
    shown = f"((min={used['min_shape'][0]}, max={used['max_shape'][0]}), 4)@float32"
    assert events.of("partition")[0].report.segments[0].inputs == [f"inputs_0: {shown}"]


def test_a_bool_output_no_longer_kills_the_compile():
    assert "@SymBool" in report_of(*troubles.bool_output(), dryrun=False).outputs


def test_a_report_that_breaks_never_fails_the_compile(monkeypatch, caplog):
    monkeypatch.setattr(partition_notes, "build_report", lambda *args: 1 / 0)
    assert report_of(*models.shared()) is None
    assert "the compile goes on" in caplog.text


def test_the_report_is_built_only_when_asked_for(monkeypatch, caplog):
    build, calls = partition_notes.build_report, []
    monkeypatch.setattr(
        partition_notes, "build_report", lambda *a: calls.append(1) or build(*a)
    )
    events = Events()
    by_export(*models.shared())
    by_export(*models.shared(), graph_hooks=events)
    assert calls == []
    assert events[-1].report is events.of("partition")[0].report and calls == [1]

    with caplog.at_level(logging.DEBUG, "torch_tensorrt.dynamo"):
        by_export(*models.shared())
    assert "The graph consists of" in caplog.text


def test_files_are_never_overwritten_and_always_named(tmp_path, capsys, stand_in):
    def broken(x):
        y = x.sin()
        torch._dynamo.graph_break()
        return y.cos()

    path = tmp_path / "new" / "report.txt"
    by_export(*models.shared(), dryrun=path)
    first = path.read_text()
    by_torch_compile(InBlock(broken), [torch.ones(2)], dryrun=str(path))

    assert "The graph consists of" in first and path.read_text() == first
    saved = sorted(path.parent.iterdir())
    assert [file.name for file in saved] == [
        "report.1.txt",
        "report.2.txt",
        "report.txt",
    ]
    output = capsys.readouterr().out
    assert all(f"saved to {file}" in output for file in saved)


def test_a_file_that_cant_be_written_is_a_warning(tmp_path, caplog):
    (tmp_path / "file").touch()
    by_export(*models.shared(), dryrun=tmp_path / "file" / "report.txt")
    assert "printed, not saved" in caplog.text


def random_model(rng):
    unary = [torch.sin, torch.cos, torch.tanh, torch.abs, torch.digamma, torch.exp]
    steps = []
    for known in range(1, rng.randint(8, 24)):
        pick = [rng.randrange(max(0, known - 3), known) for _ in range(2)]
        op = rng.choice([*unary, torch.add, torch.mul, "sort"])
        steps.append((op, pick if op in (torch.add, torch.mul) else pick[:1]))

    def function(x):
        values = [x]
        for op, picks in steps:
            operands = [values[index] for index in picks]
            values.append(operands[0].sort(0)[0] if op == "sort" else op(*operands))
        used = {index for _, picks in steps for index in picks}
        return tuple(value for index, value in enumerate(values) if index not in used)

    names = ["sin.default", "cos.default", "add.Tensor", "abs.default"]
    return InBlock(function), {f"torch.ops.aten.{n}" for n in rng.sample(names, 2)}


@both_partitioners
@pytest.mark.parametrize("seed", range(6))
def test_advice_matches_a_real_recompile(seed, fast):
    model, excluded = random_model(random.Random(seed))
    arguments = (model, [torch.rand(2, 3)])
    options = {"torch_executed_ops": excluded, "use_fast_partitioner": fast}
    with contextlib.redirect_stdout(io.StringIO()):
        report = report_of(*arguments, min_block_size=1 + seed % 3, **options)

    assert report.advice and not [f for f in report.fallbacks if f.reason == "unknown"]
    assert sum(segment.ops for segment in report.segments) == report.total_ops
    for advice in report.advice:
        sizes = []

        def count(gm, info, sizes=sizes):
            if info.engine is not None:
                sizes.append(sum(node.op == "call_function" for node in gm.graph.nodes))

        by_export(
            *arguments,
            min_block_size=advice.min_block_size,
            graph_hooks=count,
            **options,
        )
        assert len(sizes) == advice.engines
        assert round(100 * sum(sizes) / report.total_ops, 2) == advice.coverage


def test_the_least_block_size_that_saves_an_engine_is_advised():
    def blocks(x):
        for size in (1, 4, 4, 4, 10):
            for _ in range(size):
                x = x.sin()
            x = x.lgamma()
        return x

    events = Events()
    by_export(InBlock(blocks), [torch.ones(2)], dryrun=True, graph_hooks=[events])
    assert (4, 4) in [(a.min_block_size, a.engines) for a in events[-1].report.advice]
