"""Marked values go into a model's inputs, outputs and errors, and are looked for in every file."""

import contextlib
import dataclasses
import json
import random
from pathlib import Path

import pytest
import torch

import debugtrt
import troubles
from debugtrt.format.findings import Finding
from debugtrt.format.remedy import Remedy
from debugtrt.format.sharing import public_finding, without_data
from debugtrt.format.tensor_text import without_python_values
from debugtrt.launch.reduce.literals import TensorOutline, made_up
from debugtrt.render.redact import shareable
from render.reading import blocks
from support import DEVICE, InBlock, by_export, extra_pass, torch_tensorrt
from verifying import COSINE, Named

# Put together here, so that no source line holds them.
WORD, NUMBER = "mark".upper() + "ED", 7700 + 12
MARKS = (WORD, str(NUMBER))


def marked_value(draw):
    words = [WORD, "it's", 'a "b"', "x" * 120, "(2,)@int64", "/data/"]
    text = " ".join([*draw.choices(words, k=draw.randint(0, 3)), WORD])
    plain = [text, NUMBER, -NUMBER * 10**9, NUMBER + 0.5]
    one, two = draw.choices(plain, k=2)
    return draw.choice([one, [one, two], {"first": one, "more": (two,)}])


def compile_with(block, *more, hooks):
    x = torch.ones(4, device=DEVICE)
    program = torch.export.export(InBlock(block), (x, *more))
    options = {"dryrun": True, "min_block_size": 1, "graph_hooks": hooks}
    torch_tensorrt.dynamo.compile(program, [x], **options)


def marks_in(text):
    return [mark for mark in MARKS if mark in text]


def without_times(text):
    """A time or an id may hold any four digits."""
    records = [json.loads(line) for line in text.splitlines()]
    noise = ("elapsed", "started", "run", "process", "compiles")
    return json.dumps([{k: v for k, v in r.items() if k not in noise} for r in records])


@pytest.mark.parametrize("seed", range(8))
def test_no_file_holds_an_input_or_an_output(seed, tmp_path):
    draw = random.Random(seed)
    given, returned = marked_value(draw), marked_value(draw)

    def block(x, extra, gain):
        return x.sin() * gain, extra, returned

    hooks = debugtrt.Recorder(tmp_path), debugtrt.SaveGraphs(tmp_path, dot=True)
    with contextlib.suppress(Exception):  # the compiler refuses some of these
        compile_with(block, given, NUMBER + 0.25, hooks=hooks)

    compile_ = debugtrt.load(tmp_path).compile()
    assert len(compile_.stages) > 1
    assert not marks_in(without_times(compile_.file.read_text()))
    for file in tmp_path.glob("compile_*/*"):
        assert not marks_in(file.read_text()), file


def test_nor_what_dynamo_guards_on(stand_in, tmp_path):
    options = {"dryrun": True, "graph_hooks": debugtrt.Recorder(tmp_path)}
    compiled = torch.compile(
        lambda x, ids: x.sin() if ids[0] > 0 else x,
        backend="tensorrt",
        options=options,
        dynamic=False,
    )
    for ids in ([NUMBER], [NUMBER + 1]):
        compiled(torch.ones(4, device=DEVICE), ids)
    (recompile,) = debugtrt.load(tmp_path).summary()["recompiles"]
    assert recompile["reason"] == "ids[0] == <int>"


def test_a_number_in_an_inputs_name_stays():
    report = (
        debugtrt.load(Path(__file__).parents[1] / "samples/format_4").compile(0).report
    )
    named = dataclasses.replace(report, inputs=["x.size()[0]: s3@SymInt", "ids[1]: 17"])
    assert without_data(named).inputs == ["x.size()[0]: s3@SymInt", "ids[1]: <int>"]


def raising(error):
    def a_pass(gm, settings):
        raise error

    return a_pass


def picky(x):
    if x.shape[0] != 3: raise ValueError(f"customer {WORD} needs three rows")  # fmt: skip  # noqa: E701


def test_no_shared_page_holds_an_errors_text_or_a_findings_values(tmp_path, report_of):
    def noting(gm, info):
        info.findings.append({"kind": "note", "message": WORD, "right": WORD})

    def failing(block, x=None, *hooks):
        inputs = [torch.ones(4) if x is None else x]
        with contextlib.suppress(Exception):
            torch_tensorrt.compile(
                Named(block),
                inputs=[tensor.to(DEVICE) for tensor in inputs],
                min_block_size=1,
                dryrun=True,
                graph_hooks=[*hooks, debugtrt.Recorder(tmp_path)],
            )

    failing(picky)
    failing(lambda x: x * float(WORD))
    failing(lambda x: torch._check(x.dim() == 7, lambda: WORD))
    failing(torch.sin, None, noting, lambda gm, info: {}[WORD])
    for error in (
        KeyError(WORD),
        OSError(NUMBER, WORD),
        type("Mine", (Exception,), {})(WORD),
    ):
        with extra_pass(raising(error)):
            failing(torch.sin)
    with extra_pass(COSINE):
        x = torch.full((4,), NUMBER * 1.0)
        failing(lambda x: x + x.sin() * 1e3, x, debugtrt.Verify())

    recording = debugtrt.load(tmp_path)
    assert [c.status for c in recording.compiles] == ["failed"] * 8
    assert all(WORD in c.raised.message for c in recording.compiles[:7])
    assert WORD in json.dumps(blocks(report_of(recording)))
    assert WORD not in json.dumps(blocks(report_of(recording, "--no-source")))
    said = shareable(recording).why(compile=7)
    assert "differs" in said.headline and "error" not in said.text.replace(
        "VerificationError", ""
    )


def test_the_compilers_own_words_stay(tmp_path):
    with pytest.raises(AssertionError) as raised:
        by_export(*troubles.in_converter(), graph_hooks=debugtrt.Recorder(tmp_path))
    said = str(raised.value).partition("\n")[0]
    assert len(said) > 30 and said in shareable(debugtrt.load(tmp_path)).why().headline


def test_an_older_recording_is_shared_as_safely(tmp_path):
    sample = Path(__file__).parents[1] / "samples/format_3/stopped"
    whole = debugtrt.load(sample)
    assert "187.5" in whole.why().text
    text = shareable(whole).why().text
    assert "187.5" not in text and "749" not in text and "aten.mul.Tensor" in text


def test_a_workaround_keeps_its_pattern():
    remedy = Remedy({"autocast_excluded_nodes": [r"block(\.|$)"]})
    said = {
        "kind": "precision",
        "index": 3,
        "way_round": str(remedy),
        "range": [1, NUMBER],
    }
    shared = public_finding(Finding.from_dict(said)).to_dict()
    assert shared["way_round"] == str(remedy) and "range" not in shared


def test_shapes_stay_where_plain_values_go():
    forms = "((min=2, max=12), Max(1, (s0//2)))@float32, s3 + 1@SymInt, (min=2, max=9)@SymInt"
    assert without_python_values(
        f"{{'ids': [17, -0.5], 'x': 'Ann', 'y': ({forms})}}"
    ) == (f"{{'ids': [<int>, <float>], 'x': <str of 3>, 'y': ({forms})}}")


@pytest.mark.parametrize(
    "values", [[4111222233330444, 4111222233330445], [0, 29], [-77, -70], [0, 0]]
)
def test_a_made_up_tensor_tells_only_the_magnitude_of_the_real_one(values):
    code = made_up(TensorOutline.of(torch.tensor(values * 50)))
    assert not [v for v in values if abs(v) > 1 and str(v) in code]
    drawn = eval(code)
    assert min(*values, 0) <= drawn.min() and drawn.max() <= max(*values, 0)
